"""Seeded footprints, and the scores that a fair model would give them. Shapes are in metres of `CRS`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import geopandas
import numpy as np
import rasterio
import shapely
from rasterio import Affine
from rasterio.features import rasterize
from rasterio.windows import Window
from scipy.ndimage import gaussian_filter, uniform_filter

CRS = "EPSG:32633"
PIXEL_SIZE = 0.5
GRID = Affine(PIXEL_SIZE, 0, 480_000, 0, -PIXEL_SIZE, 5_000_000)
BLOCK = 512
WINDOW = 2048
FOOTPRINTS_PER_PIXEL = 470_000 / 32768**2
PLOT = 45  # pixels; each footprint has a plot of its own, so none overlap
BACKGROUND_LOGIT = -6.5
NOISE_SIDE = 3072


@dataclass(frozen=True)
class Detections:
    shapes: np.ndarray
    logits: np.ndarray

    def only(self, chosen: np.ndarray) -> "Detections":
        return Detections(self.shapes[chosen], self.logits[chosen])


def scaled_side(side: int, size: float) -> int:
    """The side, in whole blocks, of a scene with `size` times the pixels."""
    return max(1, round(side * size**0.5 / BLOCK)) * BLOCK


def footprints(side: int, seed: int = 0, grid: Affine = GRID) -> np.ndarray:
    """Turned rectangles and L shapes in no spatial order: 470,000 on a side of 32768 pixels."""
    rng = np.random.default_rng(seed)
    count, plots = round(FOOTPRINTS_PER_PIXEL * side**2), side // PLOT
    row, column = np.divmod(rng.choice(plots**2, count, replace=False), plots)
    length, width = rng.uniform(12, 34, count), rng.uniform(10, 22, count)
    slack = (PLOT - np.hypot(length, width)) / 2
    x, y = (np.stack([column, row]) + 0.5) * PLOT + slack * rng.uniform(-1, 1, (2, count))
    turn = np.exp(1j * rng.uniform(0, 2 * np.pi, count))

    rectangle = np.array([0, 1, 1 + 1j, 1j])
    ell = np.array([0, 1, 1 + 0.55j, 0.45 + 0.55j, 0.45 + 1j, 1j])
    is_ell = rng.random(count) < 0.3
    shapes = np.empty(count, object)
    for outline, chosen in ((rectangle, ~is_ell), (ell, is_ell)):
        corners = (outline.real[:, None] - 0.5) * length + 1j * (outline.imag[:, None] - 0.5) * width
        corners = (corners * turn + x + 1j * y).T[chosen]
        east, north = grid.c + grid.a * corners.real, grid.f + grid.e * corners.imag
        shapes[chosen] = shapely.polygons(np.stack([east, north], axis=-1))
    return shapes


def detections(truth: np.ndarray, seed: int = 0) -> Detections:
    """A little off for most footprints, absent for some, and false in places: 430,000 for 470,000."""
    rng = np.random.default_rng([seed, 1])
    shapes = truth[rng.random(len(truth)) < 430 / 470]
    is_false = rng.random(len(shapes)) < 0.08
    shifts = rng.standard_normal((len(shapes), 2)) * np.where(is_false, 12, 0.7)[:, None]
    points, owners = shapely.get_coordinates(shapes, return_index=True)
    moved = shapely.set_coordinates(shapes, points + shifts[owners])
    return Detections(moved, rng.normal(np.where(is_false, 1, 4), 1.8).astype(np.float32))


@cache
def noise() -> np.ndarray:
    """Patches and grain, from which each window takes a random part. The grain sets the cost of decoding."""
    rng = np.random.default_rng(0)
    patches = gaussian_filter(rng.standard_normal((NOISE_SIDE,) * 2, np.float32), 4)
    return 0.8 * patches / patches.std() + 0.3 * rng.standard_normal(patches.shape, np.float32)


def windows(side: int) -> Iterator[Window]:
    for row in range(0, side, WINDOW):
        for column in range(0, side, WINDOW):
            yield Window(column, row, min(WINDOW, side - column), min(WINDOW, side - row))


def scorer(found: Detections, seed: int = 0, grid: Affine = GRID) -> Callable[[Window], np.ndarray]:
    """A function that gives any window's float32 probabilities."""
    tree = shapely.STRtree(found.shapes)

    def probabilities(window: Window) -> np.ndarray:
        rng = np.random.default_rng([seed, window.row_off, window.col_off])
        logits = np.full((window.height, window.width), BACKGROUND_LOGIT, np.float32)
        near = found.only(np.sort(tree.query(shapely.box(*rasterio.windows.bounds(window, grid)))))
        if len(near.shapes):
            pairs = zip(near.shapes, near.logits, strict=True)
            rasterize(pairs, out=logits, transform=rasterio.windows.transform(window, grid))
            logits = uniform_filter(logits, 3)
        row, column = rng.integers(NOISE_SIDE - WINDOW, size=2)
        logits += noise()[row : row + window.height, column : column + window.width]
        logits += np.float32(rng.normal(0, 0.1))  # or all the windows would hold the same floats
        return 1 / (1 + np.exp(-logits))

    return probabilities


def stored(probabilities: np.ndarray, dtype: str) -> np.ndarray:
    """Integer types use their whole range."""
    if np.issubdtype(dtype, np.integer):
        probabilities = np.rint(probabilities * np.iinfo(dtype).max)
    return probabilities.astype(dtype, copy=False)


def write_raster(
    path: Path, side: int, pixels: Callable[[Window], np.ndarray], dtype: str, **options
) -> None:
    """Window by window; DEFLATE in 512² blocks unless the options say otherwise."""
    grid = {"width": side, "height": side, "count": 1, "crs": CRS, "transform": GRID}
    layout = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK, "compress": "deflate", "zlevel": 1}
    profile = grid | layout | {"bigtiff": "if_safer", "num_threads": "all_cpus"} | options
    with rasterio.Env(GDAL_CACHEMAX=2**28), rasterio.open(path, "w", dtype=dtype, **profile) as file:
        for window in windows(side):
            file.write(pixels(window).reshape(-1, window.height, window.width), window=window)


def write_scores(path: Path, side: int, found: Detections, dtype: str, seed: int = 0, **options) -> None:
    probabilities = scorer(found, seed, options.get("transform", GRID))
    write_raster(path, side, lambda window: stored(probabilities(window), dtype), dtype, **options)


def write_shapes(path: Path, shapes: np.ndarray, crs: str = CRS, **columns: np.ndarray) -> None:
    """In the format that the suffix names, reprojected to `crs`."""
    table = geopandas.GeoDataFrame(columns, geometry=shapes, crs=CRS).to_crs(crs)
    if path.suffix == ".parquet":
        table.to_parquet(path)
    else:
        table.to_file(path)
