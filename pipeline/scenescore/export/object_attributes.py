"""Columns of the input files, joined to the objects that came from their rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
import pyarrow as pa

from scenescore.config.schema import Config, Source
from scenescore.errors import InputError, listing
from scenescore.export.lookup import Lookup
from scenescore.io.vector import Vector, native_georef, read_batches, source_to_compare
from scenescore.io.vector.columns import WithAttributes
from scenescore.io.vector.points import PointSource
from scenescore.scenes.scene import Plan

_ENCODER = msgspec.json.Encoder(enc_hook=str)


class _PointsWithAttributes(WithAttributes, PointSource): ...


class ObjectAttributes:
    """The files are read by the run's own readers, so each row gets the id that it had in the run."""

    def __init__(self, names: Sequence[str], config: Config, plan: Plan, lookup: Lookup) -> None:
        self.names, self._lookup = tuple(dict.fromkeys(names)), lookup
        self._kinds: dict[str, set[type]] = defaultdict(set)
        self._files: dict[tuple[str, str], int] = {}  # by scene and role
        numbers: dict[Source, int] = {}
        for scene in plan.scenes:
            for role, file in (("truth", scene.truth), ("detection", scene.prediction)):
                if isinstance(file, Vector):
                    if file.source not in numbers:
                        numbers[file.source] = len(numbers)
                        self._read(file, source_to_compare(file.source, config.object), len(numbers) - 1)
                    self._files[scene.id, role] = numbers[file.source]
        if absent := [name for name in self.names if name not in self._kinds]:
            cause = f"no shape of the truth or the prediction has a column {listing(map(repr, absent))}"
            raise InputError("attributes", cause, "spell it as the file does, or leave it out")
        self.types = [_column_type(self._kinds[name]) for name in self.names]

    def columns(self, batch: pa.Table) -> list[pa.Array]:
        pairs = zip(batch["scene"].to_pylist(), batch["role"].to_pylist(), strict=True)
        found = self._lookup.get((self._files.get(pair, -1) for pair in pairs), batch["id"].to_pylist())
        rows = msgspec.json.decode(f"[{','.join(text or '{}' for text in found)}]")
        return [
            _column([row.get(name) for row in rows], kind)
            for name, kind in zip(self.names, self.types, strict=True)
        ]

    def _read(self, file: Vector, source: Source, number: int) -> None:
        kind = _PointsWithAttributes if isinstance(source, PointSource) else WithAttributes
        asking = kind.model_construct(source.model_fields_set, **dict(source), attributes=self.names)
        whole = replace(file, source=asking, scene=None)
        for features in read_batches(whole, native_georef(whole)):
            if features.attributes is not None:
                texts = [_ENCODER.encode(row).decode() for row in features.attributes]
                self._lookup.put(number, features.ids.tolist(), texts)
                for row in map(msgspec.json.decode, texts):
                    for name, value in row.items():
                        is_huge = isinstance(value, int) and abs(value) >= 2**63
                        self._kinds[name].add(str if is_huge else type(value))


def _column_type(kinds: set[type]) -> pa.DataType:
    """Text, unless every file has numbers or booleans there."""
    types: list[tuple[set[type], pa.DataType]]
    types = [({bool}, pa.bool_()), ({int}, pa.int64()), ({int, float}, pa.float64())]
    present = kinds - {type(None)}
    return next((kind for allowed, kind in types if present and present <= allowed), pa.string())


def _column(values: list[Any], kind: pa.DataType) -> pa.Array:
    if kind == pa.string():
        values = [v if v is None or isinstance(v, str) else _ENCODER.encode(v).decode() for v in values]
    elif kind == pa.float64():
        values = [value if value is None else float(value) for value in values]
    return pa.array(values, kind)
