"""Many 512² chips, each with its own GeoJSON in EPSG:4326; and one chip through the Python API."""

from functools import partial
from itertools import cycle
from pathlib import Path

from rasterio import Affine

from benchmarks.job import Dataset, Job, Peer, Run, Script
from benchmarks.pixel_peers import MAX_ERROR
from benchmarks.synthetic import GRID, detections, footprints, write_scores, write_shapes

SIDE = 512
CHIPS_IN_A_ROW = 50


def make_chips(count: int, dtype: str, folder: Path, size: float) -> None:
    for part in ("scores", "truth"):
        (folder / part).mkdir()
    for chip in range(max(1, round(count * size))):
        row, column = divmod(chip, CHIPS_IN_A_ROW)
        grid = GRID * Affine.translation(column * SIDE, row * SIDE)
        truth = footprints(SIDE, chip, grid)
        write_shapes(folder / "truth" / f"{chip}.geojson", truth, "EPSG:4326")
        found = detections(truth, chip)
        write_scores(folder / "scores" / f"{chip}.tif", SIDE, found, dtype, chip, transform=grid)


def link_chips(original: str, folder: Path, size: float) -> None:
    """Hard links, as 20,000 float32 chips would fill 19 GB. Each is still read and scored."""
    for part in ("scores", "truth"):
        (folder / part).mkdir()
        files = cycle(sorted((folder.parent / original / part).iterdir(), key=lambda file: file.stem))
        for chip, file in zip(range(max(1, round(20_000 * size))), files, strict=False):
            (folder / part / f"{chip}{file.suffix}").hardlink_to(file)


def run_on(chips: Dataset) -> Run:
    files = {"prediction": f"{chips.name}/scores/{{id}}.tif", "truth": f"{chips.name}/truth/{{id}}.geojson"}
    return Run({"scenes": [files]})


def many(dtype: str, original: Dataset) -> Job:
    chips = Dataset(f"chips-20000-{dtype}", partial(link_chips, original.name), (original,))
    return Job(chips.name, f"20,000 {dtype} chips", (chips,), run_on(chips), max_megabytes=1000)


def warm_chip(scorer: str) -> Script:
    return Script("peers/warm_chip.py", f"{scorer} chips-float32/scores/0.tif chips-float32/truth/0.geojson")


UINT8 = Dataset("chips-uint8", partial(make_chips, 2000, "uint8"))
FLOAT32 = Dataset("chips-float32", partial(make_chips, 200, "float32"))

JOBS = [
    Job(
        "chips-2000",
        "2,000 uint8 chips of 512², each with a GeoJSON in EPSG:4326",
        (UINT8,),
        run_on(UINT8),
        (Peer("Dask script with geopandas", Script("peers/dask_chips.py", UINT8.name), 3),),
    ),
    many("uint8", UINT8),
    many("float32", FLOAT32),
    Job(
        "warm-chip",
        "a warm `evaluate` call on 512² float32 and mask arrays",
        (FLOAT32,),
        warm_chip("scenescore"),
        (Peer("scikit-learn", warm_chip("scikit-learn"), 2, MAX_ERROR),),
        max_seconds=0.02,
    ),
]
