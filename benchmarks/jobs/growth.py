"""Inputs whose cost must grow no faster than their size: intricate areas, many classes and many groups."""

from functools import partial
from pathlib import Path

import numpy as np
import rasterio
import shapely
from rasterio import Affine
from rasterio.features import rasterize

from benchmarks.job import Dataset, Job, Peer, Run
from benchmarks.synthetic import (
    CRS,
    GRID,
    PIXEL_SIZE,
    detections,
    footprints,
    scaled_side,
    write_scores,
    write_shapes,
)

CHIP_SIDE = 256
BORDER_VERTICES = 300_000


def make_chips(count: int, dtype: str, folder: Path, size: float) -> None:
    """A square of chips, their footprints in one file, and a ragged border that runs through many of them."""
    count = max(4, round(count * size))
    across = int(np.ceil(np.sqrt(count)))
    (folder / "scores").mkdir()
    truths = []
    for chip in range(count):
        grid = GRID * Affine.translation(chip % across * CHIP_SIDE, chip // across * CHIP_SIDE)
        truths.append(footprints(CHIP_SIDE - 16, chip, grid)[:8])
        layout = {"transform": grid, "blockxsize": CHIP_SIDE, "blockysize": CHIP_SIDE, "num_threads": 1}
        found = detections(truths[-1], chip)
        write_scores(folder / "scores" / f"{chip}.tif", CHIP_SIDE, found, dtype, chip, **layout)
    write_shapes(folder / "truth.parquet", np.concatenate(truths))

    half = across * CHIP_SIDE * PIXEL_SIZE / 2
    angle = np.linspace(0, 2 * np.pi, BORDER_VERTICES, endpoint=False)
    reach = half * (0.8 + 0.1 * np.sin(7 * angle) + 0.02 * np.sin(211 * angle)) + np.sin(20_011 * angle)
    ring = np.column_stack([GRID.c + half + reach * np.cos(angle), GRID.f - half + reach * np.sin(angle)])
    inner = shapely.Polygon(ring)
    outer = shapely.box(GRID.c, GRID.f - 2 * half, GRID.c + 2 * half, GRID.f) - inner
    write_shapes(folder / "border.parquet", np.array([inner]), "EPSG:4326")
    names = np.array(["inner", "outer"])
    write_shapes(folder / "regions.parquet", np.array([inner, outer]), "EPSG:4326", name=names)


def make_classes(count: int, folder: Path, size: float) -> None:
    """The same buildings for any number of classes, as label rasters and as shapes."""
    side, rng = scaled_side(4096, size), np.random.default_rng(0)
    truth = footprints(side)
    found = detections(truth)
    true_labels = rng.integers(1, count + 1, len(truth))
    nearest = shapely.STRtree(truth).nearest(found.shapes)
    confused = rng.random(len(nearest)) < 0.2
    labels = np.where(confused, rng.integers(1, count + 1, len(nearest)), true_labels[nearest])
    profile = {"crs": CRS, "transform": GRID, "dtype": "uint16", "tiled": True, "compress": "deflate"}
    for name, shapes, numbers in (("truth", truth, true_labels), ("labels", found.shapes, labels)):
        with rasterio.open(folder / f"{name}.tif", "w", "GTiff", side, side, 1, **profile) as file:
            pairs = zip(shapes, numbers.tolist(), strict=True)
            file.write(rasterize(pairs, (side, side), transform=GRID, dtype="uint16"), 1)
    write_shapes(folder / "truth.parquet", truth, **{"class": true_labels.astype(str)})
    columns = {"class": labels.astype(str), "score": 1 / (1 + np.exp(-found.logits))}
    write_shapes(folder / "detections.parquet", found.shapes, **columns)


BORDERED = Dataset("bordered-chips", partial(make_chips, 3000, "uint8"))
TAGGED = Dataset("tagged-chips", partial(make_chips, 7000, "float32"))
CLASSES = {count: Dataset(f"classes-{count}", partial(make_classes, count)) for count in (100, 1000)}


def bordered(role: str | None) -> Run:
    scene = {"prediction": f"{BORDERED.name}/scores/{{id}}.tif", "truth": f"{BORDERED.name}/truth.parquet"}
    config = {"scenes": [scene], "views": ["pixel", "object"]}
    if role == "regions":
        return Run({**config, "regions": {"path": f"{BORDERED.name}/regions.parquet", "by": "name"}})
    return Run({**config, "scenes": [{**scene, role: f"{BORDERED.name}/border.parquet"}]} if role else config)


def classified(count: int, prediction: str, truth: str, view: str) -> Run:
    folder = CLASSES[count].name
    scene = {"prediction": f"{folder}/{prediction}", "truth": f"{folder}/{truth}"}
    return Run({"scenes": [scene], "views": [view], "classes": [str(label + 1) for label in range(count)]})


def tagged(name: str) -> Run:
    """Any name in the pattern but `id` is a tag."""
    return Run(
        {
            "scenes": [
                {
                    "prediction": f"{TAGGED.name}/scores/{{{name}}}.tif",
                    "truth": f"{TAGGED.name}/truth.parquet",
                }
            ]
        }
    )


CLASS_INPUTS = {
    "labels": ("labels.tif", "truth.tif", "pixel"),
    "objects": ("detections.parquet", "truth.parquet", "object"),
}

JOBS = [
    *(
        Job(
            f"intricate-{role}",
            f"3,000 chips that share `{role}` of 300,000 vertices, both views",
            (BORDERED,),
            bordered(role),
            (Peer("without it", bordered(None), speedup=1 / 2, tolerance=None),),
            by_default=False,
        )
        for role in ("aoi", "ignore", "regions")
    ),
    *(
        Job(
            f"classes-{name}",
            f"1,000 classes on 4096² pixels, {inputs[2]} view",
            tuple(CLASSES.values()),
            classified(1000, *inputs),
            (Peer("100 classes", classified(100, *inputs), speedup=1 / 10, tolerance=None),),
            by_default=False,
        )
        for name, inputs in CLASS_INPUTS.items()
    ),
    Job(
        "tag-for-each",
        "a tag value for each of 7,000 float32 chips",
        (TAGGED,),
        tagged("sheet"),
        (Peer("without the tag", tagged("id"), speedup=1 / 2, tolerance=None),),
        max_megabytes=1000,
        by_default=False,
    ),
]
