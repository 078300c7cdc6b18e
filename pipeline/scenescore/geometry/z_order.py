"""Positions along a Z-order curve that is fixed on the map, and cutting that curve into partitions.

Every point of a box has a key between the keys of the box's lower left and upper right corners. So a box
whose two keys lie in one stretch of the curve can't touch a box whose two keys lie in another.
"""

import numpy as np

from scenescore.geometry.crs import parse_crs
from scenescore.geometry.grid import Georef
from scenescore.jit import kernel

_BITS = 31  # along each axis
# Shifts and masks that put a zero between each two bits of a number.
_SPREAD = tuple((shift, (2**64 - 1) // (2**shift + 1)) for shift in (16, 8, 4, 2, 1))
# In binary this is 0101…, so it moves the curve by a third of a cell at every scale.
_THIRD = 0x5555555
_SLACK = 0.2  # of a partition's size, by which a cut may move to a straighter border


def finest_step(georef: Georef) -> float:
    """A distance well under a building's size: about 0.1 m in degrees, else a sixteenth of the unit."""
    in_degrees = georef == Georef(georef.crs) and georef.crs and parse_crs(georef.crs).is_geographic
    return 2.0**-20 if in_degrees else 2.0**-4


def corner_keys(boxes: np.ndarray, georef: Georef, shifts: int = 0) -> np.ndarray:
    """(2, boxes): the keys of each box's two corners, on the curve after it was moved `shifts` times."""
    keys = np.empty((2, len(boxes)), np.int64)
    origin = 2 ** (_BITS - 1) + shifts * _THIRD % 2**28
    _fill_keys(np.ascontiguousarray(boxes, np.float64), 1 / finest_step(georef), float(origin), keys)
    return keys


def cut_evenly(sample: np.ndarray, partitions: int) -> np.ndarray:
    """Rising keys that cut a sample of keys into about so many equal stretches.

    Each cut is the roundest key near its quantile, which makes the partitions' borders short.
    """
    keys, cuts = np.sort(sample), set()
    for number in range(1, partitions):
        low, high = (int(keys[int((number + slack) * len(keys) / partitions)]) for slack in (-_SLACK, _SLACK))
        free_bits = max((low ^ high).bit_length() - 1, 0)
        cuts.add(high >> free_bits << free_bits)
    return np.array(sorted(cuts), np.int64)


@kernel
def spread_bits(bits: int) -> int:
    for shift, mask in _SPREAD:
        bits = (bits | bits << shift) & mask
    return bits


@kernel
def _fill_keys(boxes: np.ndarray, scale: float, origin: float, keys: np.ndarray) -> None:
    for box in range(len(boxes)):
        for corner in range(2):
            key = 0
            for axis in range(2):
                # Clamping keeps the order of coordinates, so a far shape only unbalances the partitions.
                cell = min(max(boxes[box, 2 * corner + axis] * scale + origin, 0.0), 2.0**_BITS - 1)
                key |= spread_bits(int(cell)) << axis
            keys[corner, box] = key
