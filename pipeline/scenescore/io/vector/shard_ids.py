"""The ids of a layer of several files: the shard's number, and then the feature's id in its file."""

from dataclasses import replace

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.geometry.features import Features

SHARD_IDS, EXPLODED_SHARD_IDS = 10**12, 10**15


def shard_of(source: Source, ids: np.ndarray) -> np.ndarray:
    """The number of each feature's shard. Only for a layer whose header has more than one in `shards`."""
    return ids // _stride(source)


def with_shard_ids(source: Source, shard: int, features: Features) -> Features:
    stride = _stride(source)
    if (shard + 1) * stride >= 2**63:
        raise InputError(source.path, "its layer has too many files to `explode`", "merge them into fewer")
    for ids in (features.ids, features.skipped):
        if len(ids) and not 0 <= ids.min() <= ids.max() < stride:
            cause = "its feature ids are negative, or too large for a layer of several files"
            raise InputError(source.path, cause, "renumber them from 1")
    return replace(features, ids=features.ids + shard * stride, skipped=features.skipped + shard * stride)


def _stride(source: Source) -> int:
    return EXPLODED_SHARD_IDS if source.explode else SHARD_IDS
