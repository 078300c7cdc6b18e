"""Whether inputs lie on the same ground, as far as their extents tell."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scenescore.errors import InputError
from scenescore.grid.frame import Frame, Grid, crs_name, metres_per_unit, move, outline
from scenescore.grid.shapes import Bounds
from scenescore.inputs.scene import Scene, Vector
from scenescore.inputs.vectors import VectorHeader, describe

FAR_METRES = 100_000


class Area(NamedTuple):
    """An upright box in a frame."""

    bounds: Bounds
    frame: Frame

    @property
    def middle(self) -> np.ndarray:
        left, low, right, high = self.bounds
        return np.array([[(left + right) / 2, (low + high) / 2]])

    def ring_in(self, frame: Frame, near: Bounds | None = None) -> np.ndarray:
        return move(outline(self.bounds, steps=8), self.frame, frame, near)

    def bounds_in(self, frame: Frame, near: Bounds | None = None) -> Bounds | None:
        """Of the part that the frame can reach, if there is one."""
        ring = self.ring_in(frame, near)
        ring = ring[np.isfinite(ring).all(axis=1)]
        return (*ring.min(axis=0).tolist(), *ring.max(axis=0).tolist()) if len(ring) else None

    def meets(self, other: "Area") -> bool:
        """Each is tried in the other's frame, as a continent has no true outline in one town's projection."""
        if self == other:
            return True
        return self._holds_middle_of(other) or self._meets_here(other) or other._meets_here(self)

    def is_near(self, other: "Area") -> bool:
        """Whether they are close enough to be of one place."""
        if self.meets(other):
            return True
        left, low, right, high = self.bounds
        metres = np.hypot(*metres_per_unit(self.frame, self.middle)[0])
        across, up = np.nan_to_num(FAR_METRES / metres).tolist()
        return Area((left - across, low - up, right + across, high + up), self.frame).meets(other)

    def _holds_middle_of(self, other: "Area") -> bool:
        x, y = move(other.middle, other.frame, self.frame)[0]
        return bool(self.bounds[0] <= x <= self.bounds[2] and self.bounds[1] <= y <= self.bounds[3])

    def _meets_here(self, other: "Area") -> bool:
        left, low, right, high = self.bounds
        box = other.bounds_in(self.frame, self.bounds)
        return box is not None and box[0] <= right and box[2] >= left and box[1] <= high and box[3] >= low

    def __str__(self) -> str:
        plain = Frame(self.frame.crs)
        spans = "x {0:.9g} to {2:.9g} and y {1:.9g} to {3:.9g}".format(*self.bounds_in(plain) or self.bounds)
        return f"{spans} ({crs_name(plain.crs)})"


def grid_area(grid: Grid) -> Area:
    return Area(grid.window.bounds, grid.frame)


def area_of(vector: Vector, header: VectorHeader) -> Area | None:
    """The extent of the scene's shapes. For a file of many scenes in pixels, that of them all."""
    name = None if header.in_pixels else vector.scene
    extent = header.extent if name is None else header.scene_extents.get(name)
    if extent is None:
        return None
    if header.relative and vector.image:
        return grid_area(vector.image)
    return Area(extent, vector.image.frame if vector.image else Frame(header.crs))


def truth_misses(vector: Vector, scenes: Sequence[Scene]) -> InputError:
    """The error for a truth file that has shapes and touches none of its scenes."""
    return misses("truth", vector.source.path, area_of(vector, describe(vector.source)), scenes)


def misses(role: str, path: str, area: Area | None, scenes: Sequence[Scene]) -> InputError:
    first = scenes[0]
    ground = grid_area(first.grid) if first.grid else None
    for vector in (first.aoi, first.prediction, first.truth):
        if ground is None and isinstance(vector, Vector) and vector is not getattr(first, role, None):
            ground = area_of(vector, describe(vector.source))
    which = "does not touch its scene" if len(scenes) == 1 else f"touches none of its {len(scenes):,} scenes"
    fix = "check that it is the right file and that x comes first, or set `crs` if it states the wrong one"
    if role == "truth":
        fix += "; a scene without buildings takes `background: true` in place of `truth`"
    elif role in ("ignore", "regions"):
        role = f"`{role}` file"
    cause = f"the {role} {which}: it covers {area or 'nothing'}, and {first.id} covers {ground or 'nothing'}"
    return InputError(path, cause, fix)


def far_apart(truth: Vector, header: VectorHeader, detections: Area) -> InputError | None:
    """Without a grid a scene has no edge, but shapes this far from each other can't be of one place."""
    area = area_of(truth, header)
    if area is None or area.frame.crs is None or area.is_near(detections):
        return None
    apart = f"over {FAR_METRES // 1000} km from the prediction"
    cause = f"the truth is {apart}: it covers {area}, and the prediction covers {detections}"
    fix = "check that x comes first in both, or set `crs` on the one that states the wrong one"
    return InputError(truth.source.path, cause, fix)
