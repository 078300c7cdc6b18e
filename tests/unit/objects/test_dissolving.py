import numpy as np
import shapely

from scenescore.geometry.geos import from_geos
from scenescore.objects.dissolving import _unions


def test_unions_are_right_where_a_patch_overlaps_or_repeats_itself():
    terrace = [shapely.box(x, 0, x + 1, 1) for x in range(3)]
    runs = [
        terrace,
        [*terrace, terrace[1]],
        [*terrace, shapely.box(0.5, 0.5, 2, 3)],
        [*terrace[:2], shapely.box(0.5, 1, 1.5, 2)],
    ]
    counts = np.array([len(run) for run in runs])
    found = _unions(from_geos(np.concatenate(runs)), counts, np.repeat(np.arange(len(runs)), counts))
    assert shapely.equals(found, [shapely.union_all(run) for run in runs]).all()
