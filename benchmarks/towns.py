"""The 8192² town again, in other formats and with other contents."""

from functools import partial
from pathlib import Path

import geopandas
import numpy as np
import rasterio
import rasterio.shutil
import shapely
from rasterio.features import rasterize
from rasterio.transform import from_origin
from rasterio.windows import Window

from benchmarks import synthetic
from benchmarks.cities import TOWN, TOWN_SIDE, TOWN_UINT8, make_scores
from benchmarks.job import PROJECT, Dataset
from benchmarks.synthetic import GRID, PIXEL_SIZE, detections, scorer, stored, write_raster, write_shapes

OSM = PROJECT.parent / "shared" / "data" / "osm"
CLASS_NAMES = ["house", "shed", "garage", "barn", "shop", "office", "school", "church", "hall", "tower"]
NODATA = 255


def lay_out(size: float) -> tuple[int, np.ndarray]:
    side = synthetic.scaled_side(TOWN_SIDE, size)
    return side, synthetic.footprints(side)


def make_truths(folder: Path, size: float) -> None:
    side, truth = lay_out(size)
    for name in ("truth.geojson", "truth.parquet"):
        write_shapes(folder / name, truth, "EPSG:4326")
    tree = shapely.STRtree(truth)

    def mask(window: Window) -> np.ndarray:
        near = truth[tree.query(shapely.box(*rasterio.windows.bounds(window, GRID)))]
        return rasterize(
            near, (window.height, window.width), transform=rasterio.windows.transform(window, GRID)
        )

    write_raster(folder / "truth.tif", side, mask, "uint8")


def make_layouts(folder: Path, size: float) -> None:
    blocks = {"driver": "GTiff", "tiled": True, "blockxsize": synthetic.BLOCK, "blockysize": synthetic.BLOCK}
    layouts = {
        "striped": {"driver": "GTiff", "compress": "deflate", "zlevel": 1},
        "lzw": blocks | {"compress": "lzw"},
        "zstd": blocks | {"compress": "zstd"},
        "cog": {"driver": "COG", "compress": "deflate", "level": 1},
    }
    for name, layout in layouts.items():
        rasterio.shutil.copy(folder.parent / TOWN_UINT8.name / "scores.tif", folder / f"{name}.tif", **layout)


def make_surveyed(folder: Path, size: float) -> None:
    """A slanted collar of nodata, and a wavy area of interest with 2,000 vertices."""
    side, truth = lay_out(size)
    probabilities = scorer(detections(truth))

    def scores(window: Window) -> np.ndarray:
        rows, columns = np.ogrid[window.toslices()]
        values = np.minimum(stored(probabilities(window), "uint8"), NODATA - 1)
        return np.where(columns < 0.3 * (side - rows), NODATA, values)

    write_raster(folder / "scores.tif", side, scores, "uint8", nodata=NODATA)
    angles = np.linspace(0, 2 * np.pi, 2000, endpoint=False)
    ring = side * (0.5 + 0.5j + (0.45 + 0.04 * np.sin(23 * angles)) * np.exp(1j * angles))
    write_shapes(folder / "aoi.geojson", shapely.polygons([np.column_stack(GRID * (ring.real, ring.imag))]))


def make_village(folder: Path, size: float) -> None:
    """Buildings on 2% of the scene, and scores of 0 far from them."""
    side, truth = lay_out(size)
    centre, radius = shapely.Point(GRID * (0.3 * side, 0.4 * side)), 0.08 * side * PIXEL_SIZE
    truth = truth[shapely.dwithin(truth, centre, radius)]
    write_shapes(folder / "truth.gpkg", truth)
    probabilities = scorer(detections(truth))

    def scores(window: Window) -> np.ndarray:
        values = stored(probabilities(window), "uint8")
        return values * (values > 12)

    write_raster(folder / "scores.tif", side, scores, "uint8")


def make_classes(folder: Path, size: float) -> None:
    side, truth = lay_out(size)
    names = np.random.default_rng(0).choice(CLASS_NAMES, len(truth))
    write_shapes(folder / "truth.gpkg", truth, **{"class": names})
    bands = [scorer(detections(truth[names == name], seed), seed) for seed, name in enumerate(CLASS_NAMES)]

    def scores(window: Window) -> np.ndarray:
        return np.stack([stored(band(window), "uint8") for band in bands])

    write_raster(folder / "scores.tif", side, scores, "uint8", count=len(bands))


def make_osm(source: Path, folder: Path, size: float) -> None:
    """Real footprints as they come, on a grid that just covers them."""
    (folder / "truth.gpkg").symlink_to(source)
    truth, side = geopandas.read_file(source), synthetic.scaled_side(TOWN_SIDE, size)
    west, south, east, north = truth.total_bounds
    pixel_size = max(east - west, north - south) / side
    grid = {"crs": truth.crs, "transform": from_origin(west, north, pixel_size, pixel_size)}
    synthetic.write_scores(
        folder / "scores.tif", side, detections(truth.geometry.to_numpy()), "uint8", **grid
    )


def osm(place: str) -> Dataset:
    source = OSM / f"{place}_buildings.gpkg"
    return Dataset(f"osm-{place}", partial(make_osm, source), source=source)


def typed(dtype: str) -> Dataset:
    return Dataset(f"town-{dtype}", partial(make_scores, TOWN_SIDE, dtype), (TOWN,))


TRUTHS = Dataset("town-truths", make_truths, (TOWN_UINT8,))
LAYOUTS = Dataset("town-layouts", make_layouts, (TOWN_UINT8,))
SURVEYED = Dataset("town-surveyed", make_surveyed, (TOWN,))
VILLAGE = Dataset("village", make_village)
CLASSES = Dataset("town-classes", make_classes)
