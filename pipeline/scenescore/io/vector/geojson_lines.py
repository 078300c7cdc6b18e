"""GeoJSON with a feature on each line, as Microsoft's footprints are, a block of lines at a time."""

import codecs
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.geometry.crs import LON_LAT
from scenescore.io.crs import chosen_crs
from scenescore.io.vector import indexed
from scenescore.io.vector.arrow import attribute_values
from scenescore.io.vector.columns import Columns, may_be_picked, pick_columns
from scenescore.io.vector.geojson import feature_rows, load_features, without_unknown_confidence
from scenescore.io.vector.header import Layer, VectorHeader
from scenescore.io.vector.json_files import read_json, without_nan
from scenescore.io.vector.rows import Rows
from scenescore.io.vector.streamed import load_or_stream
from scenescore.io.vector.table import Table
from scenescore.io.vector.text_files import estimated_lines, line_blocks, open_text
from scenescore.io.vector.text_shapes import geojson_shapes
from scenescore.tables import column_values

_RECORD_SEPARATOR = b"\x1e"
_SAMPLED_LINES = 1024
_DEPTHS = {"Polygon": 3, "MultiPolygon": 4}
_KNOWN_FIELDS = pa.schema(
    {"geometry": pa.struct({"type": pa.string(), "coordinates": pa.int8()}), "type": pa.string()}
)


def open_table(source: Source) -> Table | None:
    """None for a small file, and for one in which features may span lines or be in the pixels of images."""
    crs, count = chosen_crs(source, LON_LAT), estimated_lines(source.path)
    if crs is None or count <= indexed.MOST_LOADED:
        return None
    with open_text(source.path) as file:
        start = b"".join(islice(file, _SAMPLED_LINES)).removeprefix(codecs.BOM_UTF8)
    if start.startswith(_RECORD_SEPARATOR) or b"\0" in start[:4] or not start.strip():
        return None
    return _Lines(source, VectorHeader(crs, count=count, estimated=True), start)


def open_layer(source: Source) -> Layer:
    if table := open_table(source):
        return load_or_stream(source, table)
    data = read_json(source.path)
    texts = data.split(_RECORD_SEPARATOR) if data.startswith(_RECORD_SEPARATOR) else data.splitlines()
    return load_features(source, [text for text in texts if text.strip()], None)


class _Lines:
    """The columns are those of the first lines. All lines are searched only for one that the config names."""

    def __init__(self, source: Source, header: VectorHeader, start: bytes) -> None:
        self._source = source
        sample = list(self._decoded(start, 0))
        self._names = set().union(*(names for _, names in sample))
        try:
            columns = pick_columns(source, sorted(self._names))
        except InputError:
            self._names = self._names.union(*(names for _, names in self._batches()))
            columns = pick_columns(source, sorted(self._names))
        self.columns: Columns = without_unknown_confidence(source, columns, [rows for rows, _ in sample])
        self.header = indexed.with_columns(header, self.columns)

    def spans(self, boxes: np.ndarray | None) -> list[None]:
        return [None]

    def rows(self, span: Any, boxes: np.ndarray | None) -> Iterator[Rows]:
        for rows, names in self._batches():
            if any(may_be_picked(self._source, name) for name in names - self._names):
                self._check_late_columns(names)
            absent = {name: np.full(len(rows.ids), None) for name in self.columns.names - rows.values.keys()}
            yield replace(rows, values=rows.values | absent)

    def _check_late_columns(self, names: set[str]) -> None:
        before, now = (pick_columns(self._source, sorted(all)) for all in (self._names, self._names | names))
        scores = {now.score, *now.possible_scores} - {before.score, *before.possible_scores, None}
        for key, late in (("score_column", scores), ("class_column", {now.label} - {before.label})):
            for name in sorted(map(str, late)):
                cause = f"the column {name!r} is missing from its first {_SAMPLED_LINES:,} features"
                raise InputError(
                    self._source.path, cause, f"set `{key}` to `{name}` to read it, or to `none`"
                )

    def _batches(self) -> Iterator[tuple[Rows, set[str]]]:
        """Rows, with the names of all the properties that they have."""
        first = 0
        with open_text(self._source.path) as file:
            for block in line_blocks(file, self._source.path):
                block = block.removeprefix(codecs.BOM_UTF8)
                plain = self._decoded_plain(block, first)
                for rows, names in [plain] if plain else self._decoded(block, first):
                    first += len(rows.ids)
                    yield rows, names

    def _decoded(self, block: bytes, first: int) -> Iterator[tuple[Rows, set[str]]]:
        lines = [line for line in without_nan(block).splitlines() if line.strip()]
        for rows, properties in feature_rows(self._source, lines, first, may_name_scenes=False):
            yield rows, set().union(*properties)

    def _decoded_plain(self, block: bytes, first: int) -> tuple[Rows, set[str]] | None:
        """Several times as fast, for a block of only polygons whose properties each keep to one type."""
        from pyarrow import json

        if (found := geojson_shapes(np.frombuffer(block, np.uint8))) is None:
            return None
        shapes, rest = found
        options = json.ReadOptions(use_threads=False, block_size=len(rest) + 1)
        try:
            table = json.read_json(pa.BufferReader(rest.data), options, json.ParseOptions(_KNOWN_FIELDS))
            table.validate(full=True)
        except pa.ArrowInvalid:
            return None
        kinds, depths = table["geometry"].combine_chunks().flatten()[:2]
        if len(table) != len(shapes) or depths.null_count or kinds.null_count:
            return None
        kinds = kinds.dictionary_encode()
        expected = np.array([_DEPTHS.get(kind, 0) for kind in kinds.dictionary.to_pylist()])
        if (expected[column_values(kinds.indices)] != column_values(depths)).any():
            return None
        arrays = {}
        if "properties" in table.column_names and not pa.types.is_null(table["properties"].type):
            if not pa.types.is_struct((properties := table["properties"].combine_chunks()).type):
                return None
            arrays = {
                field.name: array for field, array in zip(properties.type, properties.flatten(), strict=True)
            }
        kept = {name: array for name, array in arrays.items() if may_be_picked(self._source, name)}
        if any(pa.types.is_temporal(array.type) or pa.types.is_nested(array.type) for array in kept.values()):
            return None  # Arrow would rewrite dates, and fill in the keys that an object lacks
        values = {name: attribute_values(array) for name, array in kept.items()}
        return Rows(shapes, np.arange(first, first + len(shapes)), values), set(arrays)
