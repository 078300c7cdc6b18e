"""Shapefiles, loose or zipped."""

import os
import shutil
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

import numpy as np
import pyogrio

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.io import storage
from scenescore.io.companions import sidecars
from scenescore.io.crs import chosen_crs
from scenescore.io.paths import is_url, suffix
from scenescore.io.vector.columns import pick_columns
from scenescore.io.vector.header import Layer, VectorHeader
from scenescore.io.vector.indexed import pick_layer
from scenescore.io.vector.limits import MAX_UNPACKED_BYTES, check_size, open_buffered
from scenescore.io.vector.loaded import load
from scenescore.io.vector.ogr import GDAL_ERRORS, first_row, read_rows
from scenescore.io.vector.read_errors import reading

_PIECES = ".shp", ".shx", ".dbf", ".prj", ".cpg"


def open_layer(source: Source) -> Layer:
    path = source.path
    zipped = suffix(path) == ".zip"
    with reading(path, BadZipFile, zlib.error, EOFError, *GDAL_ERRORS):
        if not zipped and not is_url(path):
            pick_layer(source, [Path(path).stem])
            return _load(source, Path(path))
        # GDAL would go on without a remote piece that fails to load, and lose the CRS or the columns.
        with TemporaryDirectory() as folder:
            copy = Path(folder, "shapes.shp")
            if zipped:
                _unpack(source, copy)
            else:
                for piece in (path, *sidecars(path)):
                    copy.with_suffix(suffix(piece)).write_bytes(storage.read_bytes(piece))
            return _load(source, copy)


def _unpack(source: Source, copy: Path) -> None:
    with open_buffered(source.path) as file, ZipFile(file) as archive:
        # macOS adds a hidden twin of each file.
        members = [
            name for name in archive.namelist() if name.lower().endswith(".shp") and "/._" not in f"/{name}"
        ]
        if not members:
            raise InputError(source.path, "the archive holds no Shapefile", "unpack it, and name the file")
        stems = [Path(member).stem for member in members]
        layers = stems if len(set(stems)) == len(stems) else members
        chosen = members[layers.index(pick_layer(source, layers))][: -len(".shp")]
        for member in archive.infolist():
            stem, ending = os.path.splitext(member.filename)
            if stem == chosen and ending.lower() in _PIECES:
                check_size(source.path, member.file_size, MAX_UNPACKED_BYTES)
                if member.flag_bits & 1:
                    raise InputError(source.path, "the archive is encrypted", "unpack it, and name the file")
                with archive.open(member) as packed, copy.with_suffix(ending.lower()).open("wb") as plain:
                    shutil.copyfileobj(packed, plain)


def _load(source: Source, file: Path) -> Layer:
    _check_whole(source.path, file)
    info = pyogrio.read_info(str(file))
    crs = chosen_crs(source, info["crs"])
    columns = pick_columns(source, list(info["fields"]), sample=None if crs else first_row(str(file)))
    rows = read_rows(source.path, str(file), columns=columns.names)
    return load(source, VectorHeader(crs), columns, [rows])


def _check_whole(path: str, shapes: Path) -> None:
    """Refuse a truncated Shapefile. GDAL would read the lost shapes as null, and leave out the columns."""
    found = {}
    for ending in _PIECES[:3]:
        pieces = [shapes.with_suffix(spelling) for spelling in (ending, ending.upper())]
        piece = shapes if ending == ".shp" else next(filter(Path.exists, pieces), None)
        if piece is None:
            raise InputError(
                path, f"its {ending} file is missing", "keep all of a Shapefile's files together"
            )
        with piece.open("rb") as file:
            head = file.read(28)
        if ending == ".dbf":
            rows, start, width = (
                int.from_bytes(part, "little") for part in (head[4:8], head[8:10], head[10:12])
            )
            stated = start + rows * width
        else:
            stated = 2 * int.from_bytes(head[24:], "big")
        if (size := piece.stat().st_size) < max(stated, 32):
            raise OSError(f"its {ending} file is cut short, at {size:,} bytes")
        found[ending] = piece
    _check_in_step(path, shapes, found[".shx"], rows)


def _check_in_step(path: str, shapes: Path, index: Path, rows: int) -> None:
    """Refuse pieces that disagree. GDAL reads only as many shapes as both the .shx and the .dbf file list."""
    fix = "export the Shapefile again, or bring together its files from one export"
    records = np.fromfile(index, ">u4", offset=100)  # each shape's offset and length, in words of two bytes
    count = len(records) // 2
    if count != rows:
        raise InputError(
            path, f"its .shx file lists {count:,} shapes, but its .dbf file has {rows:,} rows", fix
        )
    ends = records[: 2 * count].reshape(-1, 2).sum(axis=1, dtype=np.int64) + 4
    with shapes.open("rb") as file:
        file.seek(2 * int(ends.max(initial=50)))
        if file.read(4) == (count + 1).to_bytes(4, "big"):  # each shape starts with its number
            raise InputError(path, f"it holds more shapes than the {count:,} that its .shx file lists", fix)
