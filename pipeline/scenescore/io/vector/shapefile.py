"""Shapefiles."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from weakref import finalize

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
from scenescore.io.vector.indexed import pick_layer, with_columns
from scenescore.io.vector.ogr import GDAL_ERRORS, first_row, read_rows
from scenescore.io.vector.read_errors import reading
from scenescore.io.vector.rows import BATCH_ROWS, Rows
from scenescore.io.vector.streamed import load_or_stream
from scenescore.io.vector.table import Span, Table, even_spans

_PIECES = ".shp", ".shx", ".dbf"


def open_table(source: Source) -> Table:
    with reading(source.path, *GDAL_ERRORS):
        return _File(source)


def open_layer(source: Source) -> Layer:
    return load_or_stream(source, open_table(source))


class _File:
    def __init__(self, source: Source) -> None:
        self._path, file = source.path, Path(source.path)
        if is_url(source.path):
            # GDAL would go on without a remote piece that fails to load, and lose the CRS or the columns.
            folder = TemporaryDirectory()
            finalize(self, folder.cleanup)
            file = Path(folder.name, "shapes.shp")
            for piece in (source.path, *sidecars(source.path)):
                file.with_suffix(suffix(piece)).write_bytes(storage.read_bytes(piece))
        else:
            pick_layer(source, [file.stem])
        _check_whole(source.path, file)
        self._file, info = str(file), pyogrio.read_info(str(file))
        crs = chosen_crs(source, info["crs"])
        self.columns = pick_columns(
            source, list(info["fields"]), sample=None if crs else first_row(self._file)
        )
        extent = info["total_bounds"]
        is_stated = extent is not None and np.isfinite(extent).all() and extent[0] < extent[2]
        header = VectorHeader(crs, extent if is_stated else None, info["features"], estimated=not is_stated)
        self.header = with_columns(header, self.columns)

    def spans(self, boxes: np.ndarray | None) -> list[Span]:
        """A remote file is one part, because each task that reads it fetches all of it."""
        count = self.header.count
        return [(0, count)] if is_url(self._path) else even_spans(0, count, count)

    def rows(self, span: Span | None, boxes: np.ndarray | None) -> Iterator[Rows]:
        start, end = span or (0, self.header.count)
        for first in range(start, max(end, 1), BATCH_ROWS):
            count = min(BATCH_ROWS, end - first)
            with reading(self._path, *GDAL_ERRORS):
                options = {
                    "skip_features": first,
                    "max_features": count or None,
                    "columns": self.columns.names,
                }
                rows = read_rows(self._path, self._file, **options)
            yield rows.keep(rows.ids < first + count)  # GDAL reads on past deleted records to fill the count


def _check_whole(path: str, shapes: Path) -> None:
    """Refuse a truncated Shapefile. GDAL would read the lost shapes as null, and leave out the columns."""
    found = {}
    for ending in _PIECES:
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
