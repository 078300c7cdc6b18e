"""Many chips: GeoTIFFs with a GeoJSON each, and pairs of PNG files. Also one through the Python API."""

import io
import json
from contextlib import redirect_stdout
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image
from rasterio import Affine

from benchmarks.job import PROJECT, Dataset, Job, Peer, Run, Script
from benchmarks.pixel_peers import MAX_ERROR
from benchmarks.synthetic import GRID, detections, footprints, write_scores, write_shapes

SIDE = 512
CHIPS_IN_A_ROW = 50
UNET = PROJECT.parent / "shared" / "data" / "unet"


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


def make_png_pairs(folder: Path, size: float) -> None:
    """A U-Net's scores and their labels as masks of 0 and 255, copied to as many separate files as needed."""
    from pycocotools.coco import COCO

    labels, pairs = COCO(), []
    labels.dataset = json.loads((UNET / "truth.json").read_bytes())
    with redirect_stdout(None):
        labels.createIndex()
    for image in labels.imgs.values():
        mask, saved = np.zeros((image["height"], image["width"]), np.uint8), io.BytesIO()
        for building in labels.imgToAnns[image["id"]]:
            mask[labels.annToMask(building) > 0] = 255
        Image.fromarray(mask).save(saved, "PNG")
        pairs.append(
            {"scores": (UNET / "scores" / image["file_name"]).read_bytes(), "truth": saved.getvalue()}
        )
    for part in ("scores", "truth"):
        (folder / part).mkdir()
        for chip, pair in zip(range(max(1, round(21_000 * size))), cycle(pairs)):
            (folder / part / f"{chip}.png").write_bytes(pair[part])


def run_on(chips: Dataset, scores: str = "tif", truth: str = "geojson") -> Run:
    prediction = f"{chips.name}/scores/{{id}}.{scores}"
    return Run({"scenes": [{"prediction": prediction, "truth": f"{chips.name}/truth/{{id}}.{truth}"}]})


def many(dtype: str, original: Dataset) -> Job:
    chips = Dataset(f"chips-20000-{dtype}", partial(link_chips, original.name), (original,))
    return Job(chips.name, f"20,000 {dtype} chips", (chips,), run_on(chips), max_megabytes=1000)


def warm_chip(scorer: str) -> Script:
    return Script("peers/warm_chip.py", f"{scorer} chips-float32/scores/0.tif chips-float32/truth/0.geojson")


UINT8 = Dataset("chips-uint8", partial(make_chips, 2000, "uint8"))
FLOAT32 = Dataset("chips-float32", partial(make_chips, 200, "float32"))
PNG_PAIRS = Dataset("chips-png", make_png_pairs, source=UNET)

JOBS = [
    Job(
        "chips-2000",
        "2,000 uint8 chips of 512², each with a GeoJSON in EPSG:4326",
        (UINT8,),
        run_on(UINT8),
        (Peer("Dask script with geopandas", Script("peers/dask_chips.py", UINT8.name), 5),),
    ),
    Job(
        "chips-png",
        "21,000 PNG chips of 256² against PNG masks, with results for each",
        (PNG_PAIRS,),
        run_on(PNG_PAIRS, "png", "png"),
        (Peer("Pillow and bincount on threads", Script("peers/pillow_chips.py", PNG_PAIRS.name), 1),),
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
