"""Boolean masks in which None stands for all true, since most tiles have no pixel to leave out."""

import numpy as np


def both(first: np.ndarray | None, other: np.ndarray | None) -> np.ndarray | None:
    return other if first is None else first if other is None else first & other


def inside(mask: np.ndarray, valid_area: np.ndarray | None) -> np.ndarray:
    return mask if valid_area is None else mask & valid_area
