"""Whether inputs lie in the same place, as far as their extents tell."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scenescore.errors import InputError
from scenescore.geometry.crs import crs_name
from scenescore.geometry.grid import Georef, Grid, outline
from scenescore.geometry.polygons import Bounds
from scenescore.geometry.reproject import metres_per_unit, reproject
from scenescore.io.vector import VectorHeader, after_shift, read_header
from scenescore.io.vector.vector import Vector
from scenescore.scenes.scene import Scene

FAR_METRES = 100_000


class Extent(NamedTuple):
    """An upright box in some georef."""

    bounds: Bounds
    georef: Georef

    @property
    def middle(self) -> np.ndarray:
        left, low, right, high = self.bounds
        return np.array([[(left + right) / 2, (low + high) / 2]])

    def ring_in(self, georef: Georef, near: Bounds | None = None) -> np.ndarray:
        return reproject(outline(self.bounds, steps=8), self.georef, georef, near)

    def bounds_in(self, georef: Georef, near: Bounds | None = None) -> Bounds | None:
        """The bounds, in another georef, of the part that it can reach. None if it reaches no part."""
        ring = self.ring_in(georef, near)
        ring = ring[np.isfinite(ring).all(axis=1)]
        return (*ring.min(axis=0).tolist(), *ring.max(axis=0).tolist()) if len(ring) else None

    def intersects(self, other: "Extent") -> bool:
        """Tested in both georefs, since a continent has no true outline in one town's projection."""
        if self == other:
            return True
        return self._holds_middle_of(other) or self._intersects_here(other) or other._intersects_here(self)

    def is_near(self, other: "Extent") -> bool:
        """Whether they are close enough to be of one place."""
        if self.intersects(other):
            return True
        left, low, right, high = self.bounds
        metres = np.hypot(*metres_per_unit(self.georef, self.middle)[0])
        across, up = np.nan_to_num(FAR_METRES / metres).tolist()
        return Extent((left - across, low - up, right + across, high + up), self.georef).intersects(other)

    def _holds_middle_of(self, other: "Extent") -> bool:
        x, y = reproject(other.middle, other.georef, self.georef)[0]
        return bool(self.bounds[0] <= x <= self.bounds[2] and self.bounds[1] <= y <= self.bounds[3])

    def _intersects_here(self, other: "Extent") -> bool:
        left, low, right, high = self.bounds
        box = other.bounds_in(self.georef, self.bounds)
        return box is not None and box[0] <= right and box[2] >= left and box[1] <= high and box[3] >= low

    def __str__(self) -> str:
        plain = Georef(self.georef.crs)
        spans = "x {0:.9g} to {2:.9g} and y {1:.9g} to {3:.9g}".format(*self.bounds_in(plain) or self.bounds)
        return f"{spans} ({crs_name(plain.crs)})"


def grid_extent(grid: Grid) -> Extent:
    return Extent(grid.window.bounds, grid.georef)


def extent_of(vector: Vector, header: VectorHeader) -> Extent | None:
    """The extent of the scene's shapes. For a file of many scenes in pixels, that of them all.

    None too for a layer whose extent is not known until all of it is read.
    """
    name = None if header.in_pixels else vector.scene
    extent = header.extent if name is None else header.scene_extents.get(name)
    if extent is None or header.estimated:
        return None
    if header.relative and vector.image:
        return grid_extent(vector.image)
    georef = vector.image.georef if vector.image else Georef(header.crs)
    return Extent(after_shift(extent, vector, georef), georef)


def truth_off_scene_error(vector: Vector, scenes: Sequence[Scene]) -> InputError:
    """The error for a truth file that has shapes and touches none of its scenes."""
    return off_scene_error("truth", vector.source.path, extent_of(vector, read_header(vector.source)), scenes)


def off_scene_error(role: str, path: str, area: Extent | None, scenes: Sequence[Scene]) -> InputError:
    first = scenes[0]
    valid_area = grid_extent(first.grid) if first.grid else None
    for vector in (first.aoi, first.prediction, first.truth):
        if valid_area is None and isinstance(vector, Vector) and vector is not getattr(first, role, None):
            valid_area = extent_of(vector, read_header(vector.source))
    which = "does not touch its scene" if len(scenes) == 1 else f"touches none of its {len(scenes):,} scenes"
    fix = "check that it is the right file and that x comes first, or set `crs` if it states the wrong one"
    if role == "truth":
        fix += "; a scene without buildings takes `background: true` in place of `truth`"
    elif role in ("ignore", "regions"):
        role = f"`{role}` file"
    covers = f"it covers {area or 'other land'}, and {first.id} covers {valid_area or 'nothing'}"
    return InputError(path, f"the {role} {which}: {covers}", fix)


def far_apart(truth: Vector, header: VectorHeader, detections: Extent) -> InputError | None:
    """Without a grid a scene has no edge, but shapes this far from each other can't be of one place."""
    return extents_far_apart(truth.source.path, extent_of(truth, header), detections)


def extents_far_apart(truth_path: str, area: Extent | None, detections: Extent) -> InputError | None:
    if area is None or area.georef.crs is None or area.is_near(detections):
        return None
    apart = f"over {FAR_METRES // 1000} km from the prediction"
    cause = f"the truth is {apart}: it covers {area}, and the prediction covers {detections}"
    fix = "check that x comes first in both, or set `crs` on the one that states the wrong one"
    return InputError(truth_path, cause, fix)
