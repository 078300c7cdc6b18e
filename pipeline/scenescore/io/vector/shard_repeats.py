"""Features that two files of one layer both hold, as tiles do with the buildings on their borders."""

import numpy as np

from scenescore.config.schema import Source
from scenescore.geometry.features import Features
from scenescore.geometry.geos import to_geos
from scenescore.geometry.grid import Georef
from scenescore.geometry.grouping import run_starts
from scenescore.geometry.rtree import intersecting_pairs
from scenescore.io.vector.boxes import may_meet
from scenescore.io.vector.reprojection import units_per_metre
from scenescore.io.vector.shard_ids import shard_of

# Copies differ once they are reprojected or written as text: six decimals of a degree are 0.11 m apart.
_METRES, _SHARE_OF_SIZE = 0.1, 0.02


def repeats_across_shards(
    source: Source, features: Features, georef: Georef, with_labels: bool
) -> np.ndarray:
    """The rising positions of the features that an earlier shard has too, with the same score and label.

    The features are in `georef`, in any order, and of a layer whose header has more than one in `shards`.
    """
    shards, bounds = shard_of(source, features.ids), features.shapes.bounds
    if source.duplicates == "keep" or not len(shards) or shards.min() == shards.max():
        return np.empty(0, np.int64)
    reach = _METRES * units_per_metre(georef) if georef.crs else 0.0
    # Of shards that lie side by side, only the features near another shard need a search.
    order = np.argsort(shards, kind="stable")
    starts, corners = run_starts(shards[order]), bounds[order, :2]
    lows, highs = np.minimum.reduceat(corners, starts[:-1]), np.maximum.reduceat(corners, starts[:-1])
    extents, near = np.hstack([lows - reach, highs + reach]), np.empty(len(order), bool)
    for place in range(len(extents)):
        run = slice(starts[place], starts[place + 1])
        near[run] = may_meet(np.tile(corners[run], 2), np.delete(extents, place, axis=0))
    rows, corners = order[near], corners[near]
    pairs = intersecting_pairs(np.hstack([corners - reach, corners + reach]), np.tile(corners, 2))
    later, earlier = rows[pairs[0]], rows[pairs[1]]
    later, earlier = (side[shards[later] > shards[earlier]] for side in (later.copy(), earlier.copy()))

    slack = np.minimum(reach, _SHARE_OF_SIZE * (bounds[later, 2:] - bounds[later, :2]).max(axis=1))
    same = np.abs(bounds[later] - bounds[earlier]).max(axis=1) <= slack
    if features.scores is not None:
        same &= np.isclose(features.scores[later], features.scores[earlier], rtol=1e-6, atol=0)
    if with_labels and features.labels is not None:
        same &= features.labels[later] == features.labels[earlier]
    if not same.any():
        return np.empty(0, np.int64)

    import shapely

    copies, originals = (to_geos(features.shapes.take(side[same])) for side in (later, earlier))
    return np.unique(later[same][shapely.hausdorff_distance(copies, originals) <= slack[same]])
