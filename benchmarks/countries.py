"""Scenes far larger than the disk: one generated town, repeated by VRTs, and its footprints repeated too."""

import json
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import shapely

from benchmarks.job import Dataset
from benchmarks.synthetic import CRS, GRID, PIXEL_SIZE, detections, footprints, write_scores

TOWN_SIDE = 8192
FOOTPRINTS_PER_TOWN = 6575  # 10 million in 100 gigapixels
SHARING_SCENES = (20, 40)


def towns_across(full: int, size: float) -> int:
    return max(1, round(full * size**0.5))


def town_footprints() -> np.ndarray:
    return footprints(TOWN_SIDE)[:FOOTPRINTS_PER_TOWN]


def make_town(folder: Path, size: float) -> None:
    write_scores(folder / "scores.tif", TOWN_SIDE, detections(town_footprints()), "uint8")


def write_vrt(path: Path, left: int, top: int, width: int, height: int) -> None:
    """A window of the endless plane of towns."""
    rows, columns = (
        range(start // TOWN_SIDE * TOWN_SIDE - start, length, TOWN_SIDE)
        for start, length in ((top, height), (left, width))
    )
    whole = f'xSize="{TOWN_SIDE}" ySize="{TOWN_SIDE}"'
    sources = "".join(
        f'<SimpleSource><SourceFilename relativeToVRT="1">../{TOWN.name}/scores.tif</SourceFilename>'
        f'<SourceBand>1</SourceBand><SrcRect xOff="0" yOff="0" {whole}/>'
        f'<DstRect xOff="{x}" yOff="{y}" {whole}/></SimpleSource>\n'
        for y, x in product(rows, columns)
    )
    west, north = GRID.c + left * PIXEL_SIZE, GRID.f - top * PIXEL_SIZE
    path.write_text(
        f'<VRTDataset rasterXSize="{width}" rasterYSize="{height}"><SRS>{CRS}</SRS>'
        f"<GeoTransform>{west}, {PIXEL_SIZE}, 0, {north}, 0, {-PIXEL_SIZE}</GeoTransform>"
        f'<VRTRasterBand dataType="Byte" band="1">\n{sources}</VRTRasterBand></VRTDataset>'
    )


def write_footprints(path: Path, across: int) -> None:
    """GeoParquet with a box column and a row group for each town, as a spatially sorted export has."""
    _, points, offsets = shapely.to_ragged_array(town_footprints())
    covering = {side: ["bbox", side] for side in ("xmin", "ymin", "xmax", "ymax")}
    column = {
        "encoding": "WKB",
        "geometry_types": ["Polygon"],
        "crs": pyproj.CRS(CRS).to_json_dict(),
        "covering": {"bbox": covering},
    }
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    fields = {"geometry": pa.binary(), "bbox": pa.struct(dict.fromkeys(covering, pa.float64()))}
    schema = pa.schema(fields, {"geo": json.dumps(geo)})
    with pq.ParquetWriter(path, schema, use_dictionary=False) as file:
        for row, col in product(range(across), repeat=2):
            moved = points + np.array([col, -row]) * TOWN_SIDE * PIXEL_SIZE
            shapes = shapely.from_ragged_array(shapely.GeometryType.POLYGON, moved, offsets)
            boxes = pa.StructArray.from_arrays(list(shapely.bounds(shapes).T), list(covering))
            file.write_table(pa.table([shapely.to_wkb(shapes), boxes], schema=schema))


def make_mosaic(full: int, folder: Path, size: float) -> None:
    across = towns_across(full, size)
    write_vrt(folder / "scores.vrt", 0, 0, across * TOWN_SIDE, across * TOWN_SIDE)
    write_footprints(folder / "truth.parquet", across)


def make_sharing_scenes(folder: Path, size: float) -> None:
    """Small scenes spread evenly over the country, so that they need most of its truth file."""
    side = towns_across(COUNTRY_ACROSS, size) * TOWN_SIDE
    down, across = (towns_across(count, size) for count in SHARING_SCENES)
    for row, col in product(range(down), range(across)):
        left, top = (side * place // count // 512 * 512 for place, count in ((col, across), (row, down)))
        write_vrt(folder / f"{row:02}-{col:02}.vrt", left, top, 1024, TOWN_SIDE + 1024)


COUNTRY_ACROSS, PROVINCE_ACROSS, DISTRICT_ACROSS = 39, 20, 4
TOWN = Dataset("sparse-town", make_town)
COUNTRY = Dataset("country", partial(make_mosaic, COUNTRY_ACROSS), (TOWN,))
PROVINCE = Dataset("province", partial(make_mosaic, PROVINCE_ACROSS), (TOWN,))
DISTRICT = Dataset("district", partial(make_mosaic, DISTRICT_ACROSS), (TOWN,))
SHARING = Dataset("sharing", make_sharing_scenes, (COUNTRY,))
