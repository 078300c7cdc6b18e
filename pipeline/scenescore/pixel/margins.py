"""Finding the pixels near the edge of a mask. Arrays need a halo that wide around the tile."""

import math

import numpy as np


def boundary(building: np.ndarray, known: np.ndarray | None, distance: float) -> np.ndarray:
    """The pixels that have both truth classes within reach. `known` says where the truth has a class."""
    classes = 2 - building.view(np.uint8)
    if known is not None:
        classes *= known
    return _spread(classes, distance) == 3


def forgiven(detected: np.ndarray, building: np.ndarray, distance: float) -> tuple[np.ndarray, np.ndarray]:
    """The detected pixels near a building pixel, and the building pixels near a detected one."""
    both = _spread(detected.view(np.uint8) * np.uint8(2) | building.view(np.uint8), distance) == 3
    return both & detected, both & building


def inner_band(mask: np.ndarray, width: int) -> np.ndarray:
    """The mask less `width` erosions by a 3 × 3 square. All beyond the array is outside the mask."""
    core, side = mask, 2 * width + 1
    if min(mask.shape) < side:
        return mask
    for _ in range(2):
        # Each step joins two runs, so that a wide band takes few steps.
        run = 1
        while step := min(run, side - run):
            core, run = core[:-step] & core[step:], run + step
        core = core.T
    band = mask.copy()
    band[width:-width, width:-width] ^= core
    return band


def _spread(bits: np.ndarray, distance: float) -> np.ndarray:
    """The OR over a disc around each pixel: its rows are runs that widen toward its middle."""
    spread, run, reach = np.zeros_like(bits), bits.copy(), 0
    for rise in range(math.floor(distance), -1, -1):
        while (reach + 1) ** 2 + rise**2 <= distance**2:
            reach += 1
            run[:, reach:] |= bits[:, :-reach]
            run[:, :-reach] |= bits[:, reach:]
        if rise:
            spread[rise:] |= run[:-rise]
            spread[:-rise] |= run[rise:]
    spread |= run
    return spread
