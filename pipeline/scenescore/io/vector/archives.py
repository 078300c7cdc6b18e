"""A zipped or gzipped file of shapes, read from an unpacked copy that lasts as long as it is in use."""

import gzip
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, Any
from urllib.parse import quote, urlsplit
from zipfile import BadZipFile, ZipFile

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.io.paths import is_http, suffix
from scenescore.io.vector.endings import RASTER_ENDINGS, datasets_among, format_by_name, main_files
from scenescore.io.vector.header import Layer
from scenescore.io.vector.indexed import is_large, pick_layer
from scenescore.io.vector.limits import MAX_UNPACKED_BYTES, check_size, open_buffered
from scenescore.io.vector.read_errors import reading
from scenescore.io.vector.rows import Rows
from scenescore.io.vector.streamed import load_or_stream
from scenescore.io.vector.table import Table
from scenescore.io.vector.where import hive_keys

OpenTable = Callable[[Source], Table | None]
OpenLayer = Callable[[Source], Layer]


def open_table(source: Source, open_plain_table: OpenTable) -> Table | None:
    copy = _Copy(source)
    with copy.as_original():
        table = open_plain_table(copy.source)
    return table and _Table(copy, table)


def open_layer(source: Source, open_plain_table: OpenTable, open_plain_layer: OpenLayer) -> Layer:
    copy = _Copy(source)
    with copy.as_original():
        table = open_plain_table(copy.source)
        if table is None or not is_large(table.header, table.columns):
            return open_plain_layer(copy.source)
    return load_or_stream(source, _Table(copy, table))


class _Copy:
    def __init__(self, source: Source) -> None:
        self._path, self._folder = source.path, TemporaryDirectory(ignore_cleanup_errors=True)
        hive_folders = (
            f"{quote(key, '')}={quote(value, '')}" for key, value in hive_keys(source.path).items()
        )
        folder = Path(self._folder.name, *hive_folders)
        with reading(source.path, BadZipFile, zlib.error, EOFError, NotImplementedError):
            unpack = _gunzip if suffix(source.path) == ".gz" else _unzip
            self.source = source.model_copy(update=unpack(source, folder))

    def __del__(self) -> None:
        self._folder.cleanup()

    @contextmanager
    def as_original(self) -> Iterator[None]:
        """Errors name the file that the user knows."""
        try:
            yield
        except InputError as error:
            raise InputError(
                self._path, error.cause.replace(self.source.path, self._path), error.fix
            ) from None


class _Table:
    """It is one part, because each task that reads it unpacks all of it."""

    def __init__(self, copy: _Copy, table: Table) -> None:
        self._copy, self._table, self.header, self.columns = copy, table, table.header, table.columns

    def spans(self, boxes: np.ndarray | None) -> list[None]:
        return [None]

    def rows(self, span: Any, boxes: np.ndarray | None) -> Iterator[Rows]:
        with self._copy.as_original():
            yield from self._table.rows(None, boxes)


def _gunzip(source: Source, folder: Path) -> dict[str, Any]:
    name = PurePosixPath(urlsplit(source.path).path if is_http(source.path) else source.path).stem
    if suffix(name) in (".shp", ".tab"):
        cause = "it is gzipped alone, and can only be read with the other files of its name"
        raise InputError(source.path, cause, "unpack them all, and give them so or in one .zip file")
    with open_buffered(source.path) as file, gzip.open(file) as packed:
        _write(source.path, packed, folder / name)  # type: ignore[arg-type]
    return {"path": str(folder / name)}


def _unzip(source: Source, folder: Path) -> dict[str, Any]:
    with open_buffered(source.path) as file, ZipFile(file) as archive:
        # macOS adds a hidden twin of each file.
        members = {member.filename: member for member in archive.infolist() if not member.is_dir()}
        names = datasets_among(name for name in members if "/._" not in f"/{name}")
        wanted = None if source.format == "zip" else source.format
        found = [name for name in names if wanted and format_by_name(name) == wanted] or main_files(names)
        if not (found := found or (names if wanted else [])):
            rasters = any(suffix(name) in RASTER_ENDINGS for name in names)
            cause = f"the archive holds no {'shapes, but rasters' if rasters else 'file of shapes'}"
            raise InputError(source.path, cause, "unpack it, and name the file")
        if shapefiles := [name for name in found if suffix(name) == ".shp"]:
            found = shapefiles
        chosen, layer = found[0], source.layer
        if len(found) > 1 or shapefiles:
            stems = [PurePosixPath(name).stem for name in found]
            layers = stems if len(set(stems)) == len(stems) else found
            chosen, layer = found[layers.index(pick_layer(source, layers))], None
        stem, ending = os.path.splitext(chosen)
        for name, member in members.items():
            if name.startswith(f"{chosen}/"):  # a geodatabase is a folder
                target = folder / f"shapes{ending.lower()}" / PurePosixPath(name).name
            elif os.path.splitext(name)[0] == stem:
                target = folder / f"shapes{suffix(name)}"
            else:
                continue
            check_size(source.path, member.file_size, MAX_UNPACKED_BYTES)
            if member.flag_bits & 1:
                raise InputError(source.path, "the archive is encrypted", "unpack it, and name the file")
            with archive.open(member) as packed:
                _write(source.path, packed, target)
    copy = str(folder / f"shapes{ending.lower()}")
    return {"path": copy, "layer": layer, "format": wanted or format_by_name(chosen)}


def _write(path: str, packed: IO[bytes], target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("wb") as plain:
        while block := packed.read(1 << 20):
            plain.write(block)
            check_size(path, plain.tell(), MAX_UNPACKED_BYTES)
