"""A stored run's regions."""

from dataclasses import dataclass

import numpy as np

from scenescore.geometry.geoparquet import table_crs
from scenescore.geometry.polygons import Shapes
from scenescore.io.vector.arrow import binary_shapes
from scenescore.results.run_data import RunData


@dataclass(frozen=True)
class Level:
    """The scored regions of one column of `regions.by`."""

    names: list[str]
    shapes: Shapes
    crs: str | None


def region_names(run: RunData) -> dict[str, list[str]]:
    """By level, the widest first."""
    by = (run.config.get("regions") or {}).get("by", [])
    levels = [by] if isinstance(by, str) else by
    return {level: list(groups) for level in levels if (groups := run.summary["groups"].get(level))}


def region_levels(run: RunData) -> dict[str, Level]:
    """The outlines by level. A run of format 1 has none."""
    if "regions" not in run.tables:
        return {}
    table = run.tables["regions"]
    shapes = binary_shapes("regions.parquet", table["geometry"].combine_chunks(), np.arange(len(table)))
    levels, names = (np.array(table[key].to_pylist(), object) for key in ("level", "name"))
    return {
        level: Level(names[levels == level].tolist(), shapes.take(levels == level), table_crs(table))
        for level in dict.fromkeys(levels)
    }
