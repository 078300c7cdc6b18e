"""Millions of real outlines in longitude and latitude: Porto's, laid edge to edge, and a model's guesses."""

import gzip
import json
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import geopandas
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import shapely

from benchmarks.job import Dataset
from benchmarks.towns import OSM
from scenescore.geometry.polygons import Shapes, concat_shapes
from scenescore.geometry.wkb import to_wkb

PORTO = OSM / "porto_buildings.gpkg"
METRE = np.array([1 / 83_900, 1 / 111_050])  # in degrees of longitude and latitude there
MISSED, FALSE = 0.1, 0.1  # as shares of the truth
CSV_FILES = 3
CELL_DEGREES, SHARE_IN_CELLS = 0.02, 0.01
SIDES = "xmin", "ymin", "xmax", "ymax"

Town = tuple[Shapes, dict[str, np.ndarray]]  # with its columns


@cache
def porto() -> Shapes:
    """Without its three invalid outlines, which the peer can't intersect."""
    polygons = shapely.get_parts(geopandas.read_file(PORTO).to_crs(4326).geometry.to_numpy())
    _, xy, (rings, parts) = shapely.to_ragged_array(polygons[shapely.is_valid(polygons)])
    return Shapes(xy, rings.astype(np.int64), parts.astype(np.int64), np.arange(len(parts)))


def towns_for(buildings: int, size: float) -> range:
    return range(max(1, round(buildings * size / len(porto()))))


def truth(town: int) -> Town:
    """Towns follow a Z curve to the west and south, so a run of them is compact, as in a sorted export."""
    place = [sum((town >> 2 * bit + axis & 1) << bit for bit in range(16)) for axis in (0, 1)]
    left, low, right, high = porto().extent
    return porto().with_xy(porto().xy - np.multiply(place, (right - left, high - low))), {}


def prediction(town: int) -> Town:
    """Each found outline is moved and stretched. A false alarm is an outline moved by tens of metres."""
    rng, real = np.random.default_rng(town), truth(town)[0]
    found, false = (np.flatnonzero(rng.random(len(real)) < share) for share in (1 - MISSED, FALSE))
    order = np.argsort(rows := np.concatenate([found, false]), kind="stable")
    shapes, is_false = real.take(rows[order]), order >= len(found)
    low, high = shapes.bounds[:, :2], shapes.bounds[:, 2:]
    shift = rng.normal(size=low.shape) * np.where(is_false[:, None], 40 * METRE, 0.05 * (high - low))
    stretch, centre = rng.lognormal(0, 0.06, low.shape), (low + high) / 2
    each_vertex = partial(np.repeat, repeats=np.diff(shapes.vertex_starts), axis=0)
    xy = (shapes.xy - each_vertex(centre)) * each_vertex(stretch) + each_vertex(centre + shift)
    scores = rng.beta(np.where(is_false, 2, 5), np.where(is_false, 4, 2)).astype(np.float32)
    return shapes.with_xy(xy), {"confidence": scores}


def joined(side: Callable[[int], Town], towns: Sequence[int]) -> Town:
    shapes, columns = zip(*map(side, towns), strict=True)
    return concat_shapes(shapes), {key: np.concatenate([c[key] for c in columns]) for key in columns[0]}


def in_runs(items: Sequence, length: int) -> Iterator[Sequence]:
    return (items[first : first + length] for first in range(0, len(items), length))


def row_group(side: Callable[[int], Town], towns: range) -> pa.Table:
    """As Overture has it: WKB, with a box of 32-bit floats that is rounded outwards."""
    shapes, columns = joined(side, towns)
    boxes = np.nextafter(shapes.bounds.astype(np.float32), np.float32([-np.inf, -np.inf, np.inf, np.inf]))
    covering = {"bbox": {name: ["bbox", name] for name in SIDES}}
    column = {"encoding": "WKB", "geometry_types": ["Polygon"], "covering": covering}
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    ids = towns[0] * 2 * len(porto()) + np.arange(len(shapes))
    bbox = pa.StructArray.from_arrays(list(boxes.T), SIDES)
    columns = {"id": ids, **columns, "geometry": to_wkb(shapes), "bbox": bbox}
    return pa.table(columns, metadata={"geo": json.dumps(geo)})


def write_geoparquet(path: Path, side: Callable[[int], Town], towns: range) -> None:
    options = {"use_dictionary": False, "write_statistics": [f"bbox.{name}" for name in SIDES]}
    with pq.ParquetWriter(path, row_group(side, towns[:1]).schema, compression="zstd", **options) as file:
        for some in in_runs(towns, TOWNS_IN_A_GROUP[side]):
            file.write_table(row_group(side, some))


def write_parts(folder: Path, side: Callable[[int], Town], towns: range) -> None:
    folder.mkdir()
    for number, some in enumerate(in_runs(towns, min(TOWNS_IN_A_FILE[side], -(-len(towns) // 2)))):
        write_geoparquet(folder / f"part-{number:05}.zstd.parquet", side, some)


def decimal_text(values: np.ndarray, decimals: int) -> pa.Array:
    digits = pa.array(np.rint(values * 10**decimals).astype(np.int64)).cast(pa.string())
    return pc.binary_replace_slice(pc.ascii_lpad(digits, decimals + 1, "0"), -decimals, -decimals, ".")


def open_buildings_lines(shapes: Shapes, scores: np.ndarray) -> pa.Buffer:
    """Area and plus code are stand-ins of the usual length."""
    join = pc.binary_join_element_wise
    points = join(*(decimal_text(axis, 13) for axis in shapes.xy.T), " ")
    rings = pc.binary_join(pa.ListArray.from_arrays(shapes.ring_starts, points), ", ")
    polygons = pc.binary_join(pa.ListArray.from_arrays(shapes.part_starts, rings), "), (")
    low, high = shapes.bounds[:, :2], shapes.bounds[:, 2:]
    centres = (decimal_text(axis, 8) for axis in ((low + high) / 2).T[::-1])
    numbers = decimal_text(((high - low) / METRE).prod(axis=1), 4), decimal_text(scores, 4)
    lines = join(*centres, *numbers, join('"POLYGON((', polygons, '))"', ""), "8CHH5C22+2222\n", ",")
    return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]


def write_open_buildings(path: Path, towns: range) -> None:
    """Like one of Google's files: a compact region, with its rows in no order."""
    shapes, columns = joined(prediction, towns)
    with gzip.open(path, "wb", compresslevel=1) as file:
        file.write(b"latitude,longitude,area_in_meters,confidence,geometry,full_plus_code\n")
        for rows in in_runs(np.random.default_rng(0).permutation(len(shapes)), 50_000):
            file.write(open_buildings_lines(shapes.take(rows), columns["confidence"][rows]))


def make_files(folder: Path, size: float) -> None:
    for side in (truth, prediction):
        write_geoparquet(folder / f"{side.__name__}.parquet", side, towns_for(3_000_000, size))


def make_folders(folder: Path, size: float) -> None:
    for side in (truth, prediction):
        write_parts(folder / side.__name__, side, towns_for(30_000_000, size))


def make_unsorted(folder: Path, size: float) -> None:
    towns = towns_for(10_000_000, size)
    write_parts(folder / "truth", truth, towns)
    (folder / "prediction").mkdir()
    for number, some in enumerate(in_runs(towns, -(-len(towns) // CSV_FILES))):
        write_open_buildings(folder / "prediction" / f"0d{2 * number + 1}_buildings.csv.gz", some)


def make_cells(folder: Path, size: float) -> None:
    """Cells of a regular grid, drawn at random until they hold their share of the buildings."""
    sample = porto().vertex_starts[:-1:10]
    points = np.concatenate([truth(town)[0].xy[sample] for town in towns_for(30_000_000, size)])
    cells, counts = np.unique(np.floor(points / CELL_DEGREES) @ [1, 1j], return_counts=True)
    order = np.random.default_rng(0).permutation(len(cells))
    drawn = cells[order[: np.abs(np.cumsum(counts[order]) - SHARE_IN_CELLS * len(points)).argmin() + 1]]
    boxes = shapely.box(*np.array([drawn.real, drawn.imag, drawn.real + 1, drawn.imag + 1]) * CELL_DEGREES)
    geopandas.GeoSeries(boxes, crs=4326).to_file(folder / "aoi.geojson")


# The two sides are cut differently, as two publishers' layers are.
TOWNS_IN_A_GROUP = {truth: 2, prediction: 3}
TOWNS_IN_A_FILE = {truth: 64, prediction: 99}

FILES = Dataset("porto-3m", make_files, source=PORTO)
FOLDERS = Dataset("porto-30m", make_folders, source=PORTO)
UNSORTED = Dataset("porto-10m-csv", make_unsorted, source=PORTO)
CELLS = Dataset("porto-30m-cells", make_cells, (FOLDERS,))
