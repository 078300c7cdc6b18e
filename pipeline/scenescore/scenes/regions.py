"""The named polygons by which results are counted: the regions of each level, or the cells of a sample."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from scenescore.config.schema import Regions
from scenescore.errors import InputError, listing
from scenescore.geometry.features import Features
from scenescore.geometry.geos import from_geos
from scenescore.geometry.grid import Georef
from scenescore.geometry.polygons import Bounds, Shapes, concat_shapes
from scenescore.geometry.valid_area import union
from scenescore.io.vector import native_georef, read_features
from scenescore.io.vector.areas import read_area
from scenescore.io.vector.vector import Vector
from scenescore.scenes.role_files import single_source

BETWEEN_LEVELS = " / "


@dataclass(frozen=True)
class RegionMap:
    """A region's number is its position in `names`. It may have several features, and regions may overlap."""

    file: Vector
    names: tuple[tuple[str, str], ...]  # each region's level and name, level by level
    numbers: dict[int, tuple[int, ...]]  # by a feature's id, its region at each level

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def levels(self) -> list[str]:
        return list(dict.fromkeys(level for level, _ in self.names))

    def near(self, georef: Georef, bounds: Bounds | None) -> tuple[Shapes, np.ndarray]:
        """The features as `read_area` gives them, and their regions as (features, levels)."""
        features = read_area(self.file, georef, bounds)
        numbers = [self.numbers[feature] for feature in features.ids.tolist()]
        return features.shapes, np.array(numbers, np.int64).reshape(-1, len(self.levels))

    def outlines(self, georef: Georef, bounds: Bounds | None = None) -> tuple[list[int], Shapes]:
        """The numbers of the regions near `bounds`, or of all, and one shape for each."""
        shapes, numbers = self.near(georef, bounds)
        rows = features_by_region(numbers)
        parts = (shapes.take(np.array(of_region)) for of_region in rows.values())
        joined = [part if len(part) == 1 else from_geos(np.array([union(part)])) for part in parts]
        return list(rows), concat_shapes(joined) if joined else shapes


def features_by_region(numbers: np.ndarray) -> dict[int, list[int]]:
    """The rows of (features, levels) that hold each number, by rising number."""
    rows = defaultdict(list)
    for row, of_feature in enumerate(numbers.tolist()):
        for number in of_feature:
            rows[number].append(row)
    return dict(sorted(rows.items()))


def level_files(role: str, regions: Regions) -> list[Vector]:
    """The file once for each level, with that level's names as its labels."""
    keys: dict[str, Any] = {
        key: getattr(regions, key) for key in regions.model_fields_set & Regions.model_fields.keys()
    }
    return [
        Vector(single_source(role, Regions.model_construct(None, **keys | {"by": level})))
        for level in regions.levels
    ]


def read_whole(file: Vector) -> tuple[Features, list[str]]:
    """All the features in the file's coordinates, and their names."""
    features = read_features(file, native_georef(file))
    if features.labels is None or not len(features):
        raise InputError(file.source.path, "holds no polygons", "check `layer` and `where`")
    return features, features.labels.tolist()


def read_regions(regions: Regions) -> tuple[RegionMap, list[str]]:
    """The config's regions, and notes on their names."""
    files = level_files("regions", regions)
    read = [read_whole(file) for file in files]
    paths = list(zip(*(labels for _, labels in read), strict=True))
    names: list[tuple[str, str]] = []
    columns, notes = [], []
    for depth, level in enumerate(regions.levels, 1):
        name_of = _names(regions, sorted({path[:depth] for path in paths}))
        number = {name: len(names) + at for at, name in enumerate(sorted(name_of.values()))}
        names += [(level, name) for name in number]
        columns.append([number[name_of[path[:depth]]] for path in paths])
        if longer := [name for path, name in name_of.items() if name != path[-1]]:
            notes.append(
                f"Some names of `{level}` occur in more than one `{regions.levels[depth - 2]}`, so each is "
                f"a separate region: {listing(longer, 4)}. `regions.by` lists the widest level first"
            )
    numbers = dict(zip(read[0][0].ids.tolist(), zip(*columns, strict=True), strict=True))
    return RegionMap(files[0], tuple(names), numbers), [*notes, *_shared_names(names, columns[-1])]


def _names(regions: Regions, paths: Sequence[tuple[str, ...]]) -> dict[tuple[str, ...], str]:
    """Each path's last name, or all its names where that one alone would not tell it from another."""
    uses = Counter(path[-1] for path in paths)
    names = {path: path[-1] if uses[path[-1]] == 1 else BETWEEN_LEVELS.join(path) for path in paths}
    if alike := [name for name, count in Counter(names.values()).items() if count > 1]:
        cause = f"different regions would both be called {listing(alike, 3)}"
        raise InputError(regions.path, cause, "rename one of them, or set `by` to columns of codes")
    return names


def _shared_names(names: Sequence[tuple[str, str]], finest: Sequence[int]) -> Iterator[str]:
    if shared := {names[number]: count for number, count in Counter(finest).items() if count > 1}:
        each = listing((f"{name} ({count})" for (_, name), count in sorted(shared.items())), 3)
        yield (
            f"Separate features share a `{names[finest[0]][0]}` and are pooled as one region: {each}. If "
            "they are different places, put a column that tells them apart before it in `regions.by`"
        )
