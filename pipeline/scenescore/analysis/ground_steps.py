"""Steps in each scene's frame as steps on the ground."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from scenescore.grid.frame import Frame, metres_per_unit
from scenescore.objects.places import Place

_ROWS_RUN_DOWN = np.diag([1.0, -1.0])


def ground_steps(places: Sequence[Place], points: np.ndarray) -> np.ndarray:
    """At a point of each place, the matrix that turns a step into metres east and north.

    Without a CRS it gives pixels to the right and up.
    """
    transforms = np.array([place.frame.transform for place in places]).reshape(-1, 2, 3)
    linear = transforms[..., :2]
    on_map = np.einsum("nij,nj->ni", linear, points) + transforms[..., 2]
    steps = np.sqrt([place.pixels_per_unit for place in places])[:, None, None] * _ROWS_RUN_DOWN
    by_crs = defaultdict(list)
    for row, place in enumerate(places):
        by_crs[place.frame.crs].append(row)
    for crs, rows in by_crs.items():
        if crs is not None:
            steps[rows] = metres_per_unit(Frame(crs), on_map[rows]) @ linear[rows]
    return steps
