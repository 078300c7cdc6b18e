"""A scene of 40 × 40 pixels, whole and in quarters, whose counts are known."""

import numpy as np
import pytest
from rasterio.transform import Affine

import scenescore
from support.factories import NORTH, WEST, pixel_box, write_raster, write_vector

CORNERS = {"nw": (0, 0), "ne": (0, 20), "sw": (20, 0), "se": (20, 20)}
HOUSES = [pixel_box(col + 4, row + 4, col + 14, row + 14) for row, col in CORNERS.values()]
TRUTH, MASK = np.zeros((2, 40, 40), "uint8")
for found, (row, col) in enumerate(CORNERS.values(), 5):  # 50, 60, 70 and 80 of each house's 100 pixels
    TRUTH[row + 4 : row + 14, col + 4 : col + 14] = MASK[row + 4 : row + 4 + found, col + 4 : col + 14] = 1
MASK[0, :3] = 1
COUNTS = 260, 3, 140


def write_quarter(path, name, values=MASK, **profile):
    row, col = CORNERS[name]
    transform = Affine(1, 0, WEST + col, 0, -1, NORTH - row)
    return write_raster(path, values[..., row : row + 20, col : col + 20], transform=transform, **profile)


def write_quarters(folder, values=MASK, name="{}.tif", **profile):
    for corner in CORNERS:
        write_quarter(folder / name.format(corner), corner, values, **profile)
    return str(folder)


def write_houses(folder):
    return write_vector(folder / "houses.parquet", HOUSES)


def pixel_counts(prediction, truth, **keys):
    summary = scenescore.evaluate(prediction, truth, views="pixel", **keys).summary
    return tuple(summary["overall"]["pixel"]["at"][0][key] for key in ("tp", "fp", "fn"))


def scene_ids(prediction, truth, **keys):
    return sorted(scenescore.evaluate(prediction, truth, **keys).summary["scenes"])


def refusal(prediction, truth, **keys):
    with pytest.raises(scenescore.InputError) as caught:
        scenescore.evaluate(prediction, truth, **keys)
    return str(caught.value)
