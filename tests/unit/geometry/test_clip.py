"""Clipping to intricate and scattered valid areas, against GEOS on the whole area."""

import numpy as np
import pytest
import shapely

from scenescore.geometry.clip import clip
from scenescore.geometry.geos import from_geos
from scenescore.geometry.valid_area import ValidArea, narrowed


def scattered_cells() -> np.ndarray:
    corners = np.argwhere(np.random.default_rng(0).random((50, 50)) < 0.3) * 20.0
    return shapely.box(*corners.T, *(corners + 20).T)


def ragged_border() -> np.ndarray:
    angle = np.linspace(0, 2 * np.pi, 3000, endpoint=False)
    reach = 380 + 70 * np.sin(11 * angle) + 9 * np.sin(301 * angle)
    return shapely.polygons([500 + reach[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])])


@pytest.mark.parametrize("make", [scattered_cells, ragged_border])
@pytest.mark.parametrize("role", ["aoi", "ignore"])
def test_shares_are_those_of_geos_in_batches_of_any_extent(make, role):
    corners = np.random.default_rng(1).uniform(5, 980, (600, 1, 2))
    houses = shapely.polygons(corners[corners[:, 0, 0].argsort()] + [[0, 0], [12, 3], [9, 15], [-3, 12]])
    limits = from_geos(make())
    valid_area = narrowed(
        ValidArea((0, 0, 1000, 1000)), *((limits, None) if role == "aoi" else (None, limits))
    )
    covered = shapely.area(shapely.intersection(houses, shapely.union_all(make()))) / shapely.area(houses)

    def shares(batch: np.ndarray) -> np.ndarray:
        clipped = clip(from_geos(batch), np.array([0, len(batch)]), [valid_area])
        return np.bincount(clipped.kept, clipped.share, len(batch))

    together, apart = shares(houses), np.concatenate([shares(batch) for batch in np.array_split(houses, 12)])
    assert together == pytest.approx(covered if role == "aoi" else 1 - covered, abs=2e-6)
    assert apart == pytest.approx(together, abs=1e-12)
