"""What an agency would hold for the town: districts, a published layer, a sample and old labels.

Shapes are in the scenes' CRS, not in a scene's own metres.
"""

import numpy as np
import shapely
from geopandas import GeoDataFrame, GeoSeries
from numpy.random import Generator
from shapely import Polygon

CELL = 56.0
CELLS_DRAWN = {"built": 44, "empty": 20}
LABEL_SHIFT = (-2.4, 1.8)
SHARE_UNLABELLED = 0.1


def districts(lands: GeoSeries) -> GeoDataFrame:
    """Each scene with buildings is cut in two along a slant, and the scenes pair up as provinces."""
    rows = []
    for name, land in lands.items():
        west, south, east, north = land.bounds
        upper = Polygon([(west, south + 190), (east, south + 260), (east, north), (west, north)])
        parts = {f"{name}-north": upper, f"{name}-south": land.difference(upper)}
        province = "coast" if name in ("old-town", "harbour") else "inland"
        rows += [(province, *part) for part in ({name: land} if name == "farmland" else parts).items()]
    return GeoDataFrame(rows, columns=["province", "district", "geometry"], crs=lands.crs)


def shards(detections: GeoDataFrame, count: int = 3) -> list[GeoDataFrame]:
    """The detections in strips from west to east, with columns as in Google's Open Buildings."""
    centres = detections.centroid.to_crs(4326)
    table = detections.to_crs(4326).rename(columns={"score": "confidence"})
    table.insert(0, "latitude", centres.y.round(7))
    table.insert(1, "longitude", centres.x.round(7))
    table = table.sort_values("longitude").to_wkt(rounding_precision=7)
    return [table.iloc[rows] for rows in np.array_split(np.arange(len(table)), count)]


def cells(lands: GeoSeries, detections: GeoDataFrame) -> GeoDataFrame:
    """A grid over the land. A cell's stratum says whether the layer has anything in it."""
    squares = [
        shapely.box(x, y, x + CELL, y + CELL)
        for west, south, east, north in shapely.bounds(lands)
        for x in np.arange(west, east, CELL)
        for y in np.arange(south, north, CELL)
    ]
    built = shapely.intersects(squares, detections.union_all())
    return GeoDataFrame({"stratum": np.where(built, "built", "empty")}, geometry=squares, crs=lands.crs)


def draw(grid: GeoDataFrame, rng: Generator) -> GeoDataFrame:
    drawn = [
        rng.choice(grid.index[grid.stratum == name], count, False) for name, count in CELLS_DRAWN.items()
    ]
    return grid.loc[np.sort(np.concatenate(drawn))]


def old_labels(footprints: GeoDataFrame, rng: Generator) -> GeoDataFrame:
    """Traced on another image, with each terrace as one block, and before some houses were built."""
    grown = footprints.buffer(0.01, join_style="mitre").union_all()
    blocks = shapely.get_parts(grown.buffer(-0.01, join_style="mitre").simplify(0.05))
    kept = GeoSeries(blocks[rng.random(len(blocks)) >= SHARE_UNLABELLED], crs=footprints.crs)
    return GeoDataFrame(geometry=kept.translate(*LABEL_SHIFT))
