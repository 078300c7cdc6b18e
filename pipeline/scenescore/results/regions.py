"""A stored run's regions."""

from dataclasses import dataclass

import numpy as np

from scenescore.geometry.features import Features
from scenescore.geometry.geoparquet import table_crs
from scenescore.geometry.grid import Georef
from scenescore.geometry.polygons import Bounds, Shapes
from scenescore.io.vector.arrow import binary_shapes
from scenescore.io.vector.reprojection import place_within, search_boxes
from scenescore.objects.regions import around, holding
from scenescore.objects.sets import Members
from scenescore.results.run_data import RunData


@dataclass(frozen=True)
class Level:
    """The scored regions of one column of `regions.by`."""

    names: list[str]
    shapes: Shapes
    crs: str | None

    def near(self, georef: Georef, bounds: Bounds) -> Features:
        """The outlines that may reach the bounds, in their georef. Their ids are positions in `names`."""
        features = Features(self.shapes, np.arange(len(self.shapes)), np.zeros(len(self.shapes), bool))
        boxes = search_boxes(bounds, georef, Georef(self.crs), self.shapes.extent)
        return place_within(features, Georef(self.crs), georef, bounds, boxes)

    def holding(self, points: np.ndarray, georef: Georef) -> Members:
        """Each point with the position in `names` of each region that holds it. A point may be NaN."""
        if not len(rows := np.flatnonzero(np.isfinite(points).all(axis=1))):
            return Members(rows, rows)
        points = points[rows]
        near = self.near(georef, around(points, georef))
        held = holding(near.shapes, points, georef)
        return Members(rows[held.rows], near.ids[held.sets])


def region_names(run: RunData) -> dict[str, list[str]]:
    """The scored regions' names by level, with the widest level first."""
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
