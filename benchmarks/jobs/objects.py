"""The object view: a city of polygons, COCO boxes and masks, objects from a raster, and awkward shapes."""

import json
from pathlib import Path

import numpy as np
import shapely

from benchmarks.cities import CITY, CITY_SIDE, CITY_UINT8, TOWN, TOWN_SIDE, TOWN_UINT8
from benchmarks.job import Dataset, Job, Peer, Run, Script
from benchmarks.synthetic import GRID, PIXEL_SIZE, noise, scaled_side, write_raster, write_shapes

IMAGES, BOXES_PER_IMAGE, IMAGE_SIDE, CLASSES = 20_000, 50, 1024, 3
CHIPS, MASKS_PER_CHIP, CHIP_SIDE = 58_400, 6, 256
# Two means of uint8 scores that are equal as fractions may differ in their last bit, and then don't tie.
ROUNDED_MEANS = 1e-6


def make_coco(folder: Path, size: float) -> None:
    """A million detections and a million truths. One detection in five is false."""
    rng = np.random.default_rng(0)
    images = max(round(IMAGES * size), 2)
    count = images * BOXES_PER_IMAGE
    sides = rng.lognormal(3.6, 0.6, (count, 1)).clip(6, 300) * rng.uniform(0.7, 1.3, (count, 2))
    boxes = np.hstack([rng.random((count, 2)) * (IMAGE_SIDE - sides), sides]).round(2)
    is_false = rng.random(count) < 0.2
    found = boxes + rng.normal(0, 0.06, (count, 4)) * np.tile(sides, 2)
    found[is_false, :2] = rng.random((is_false.sum(), 2)) * (IMAGE_SIDE - sides[is_false])
    scores = rng.beta(np.where(is_false, 2, 5), np.where(is_false, 4, 2)).round(4)
    owners = [
        {"image_id": position // BOXES_PER_IMAGE + 1, "category_id": category}
        for position, category in enumerate(rng.integers(1, CLASSES + 1, count).tolist())
    ]
    truth = {
        "info": {},
        "images": [
            {"id": image, "file_name": f"{image}.png", "width": IMAGE_SIDE, "height": IMAGE_SIDE}
            for image in range(1, images + 1)
        ],
        "categories": [{"id": number, "name": f"class {number}"} for number in range(1, CLASSES + 1)],
        "annotations": [
            owner | {"id": number, "bbox": box, "area": round(box[2] * box[3], 2), "iscrowd": 0}
            for number, (owner, box) in enumerate(zip(owners, boxes.tolist(), strict=True), 1)
        ],
    }
    results = zip(owners, found.round(2).tolist(), scores.tolist(), strict=True)
    (folder / "truth.json").write_text(json.dumps(truth))
    (folder / "results.json").write_text(
        json.dumps([owner | {"bbox": box, "score": score} for owner, box, score in results])
    )


def make_coco_masks(folder: Path, size: float) -> None:
    """Turned rectangles as compressed run lengths. One detection in five is false."""
    from pycocotools import mask as coco

    rng = np.random.default_rng(0)
    images = max(round(CHIPS * size), 2)
    count = images * MASKS_PER_CHIP
    sides = rng.lognormal(3, 0.4, (count, 1)).clip(6, 120) * rng.uniform(0.7, 1.3, (count, 2))
    corners = (sides[:, :1] * [-1, 1, 1, -1] + 1j * sides[:, 1:] * [-1, -1, 1, 1]) / 2
    corners *= np.exp(2j * np.pi * rng.random((count, 1)))
    centres, elsewhere = rng.random((2, count, 1, 2)) @ [1, 1j] * CHIP_SIDE
    is_false = rng.random(count) < 0.2
    found = (
        np.where(is_false[:, None], elsewhere, centres)
        + corners
        + rng.normal(0, 1.2, (count, 4, 2)) @ [1, 1j]
    )
    scores = rng.beta(np.where(is_false, 2, 5), np.where(is_false, 4, 2)).round(4).tolist()

    def annotations(rings: np.ndarray) -> list[dict]:
        masks = coco.frPyObjects(rings.view(np.float64).tolist(), CHIP_SIDE, CHIP_SIDE)
        return [
            {
                "image_id": position // MASKS_PER_CHIP + 1,
                "category_id": 1,
                "segmentation": mask | {"counts": mask["counts"].decode()},
            }
            for position, mask in enumerate(masks)
        ]

    truth = {
        "info": {},
        "images": [
            {"id": image, "file_name": f"{image}.png", "width": CHIP_SIDE, "height": CHIP_SIDE}
            for image in range(1, images + 1)
        ],
        "categories": [{"id": 1, "name": "building"}],
        "annotations": [
            annotation | {"id": number, "area": int(coco.area(annotation["segmentation"])), "iscrowd": 0}
            for number, annotation in enumerate(annotations(centres + corners), 1)
        ],
    }
    results = [result | {"score": score} for result, score in zip(annotations(found), scores, strict=True)]
    (folder / "truth.json").write_text(json.dumps(truth))
    (folder / "results.json").write_text(json.dumps(results))


def make_awkward(folder: Path, size: float) -> None:
    side = scaled_side(TOWN_SIDE, size)

    def porous(window) -> np.ndarray:
        return np.where(noise()[: window.height, : window.width] > -1, 200, 0).astype(np.uint8)

    def specks(window) -> np.ndarray:
        values = np.zeros((window.height, window.width), np.uint8)
        values[::8, ::8] = 200
        return values

    write_raster(folder / "blob.tif", side, porous, "uint8")
    write_raster(folder / "specks.tif", side, specks, "uint8")
    rng, radius = np.random.default_rng(0), side * PIXEL_SIZE / 2
    for name in ("outline", "other-outline"):
        ring = np.exp(2j * np.pi * np.arange(50_000) / 50_000) * radius * rng.uniform(0.99, 1, 50_000)
        outline = shapely.Polygon(np.column_stack([GRID.c + radius + ring.real, GRID.f - radius + ring.imag]))
        write_shapes(folder / f"{name}.gpkg", np.array([outline]), score=np.array([0.9]))


COCO = Dataset("coco", make_coco)
COCO_MASKS = Dataset("coco-masks", make_coco_masks)
AWKWARD = Dataset("awkward-objects", make_awkward, (TOWN,))


def objects(prediction: str, truth: str, **config) -> Run:
    return Run({"scenes": [{"prediction": prediction, "truth": truth}], "views": ["object"], **config})


def script(arguments: str) -> Script:
    return Script("peers/object_script.py", arguments)


def coco_scorer(library: str, speedup: float | None, folder: str = "coco", kind: str = "bbox") -> Peer:
    arguments = f"{library} {kind} {folder}/results.json {folder}/truth.json"
    return Peer(library, Script("peers/coco_scorers.py", arguments), speedup)


TOWN_FILES = "town-uint8/scores.tif town/truth.gpkg"

JOBS = [
    Job(
        "city-polygons",
        "430,000 scored polygons against 470,000 footprints",
        (CITY,),
        objects("city/detections.gpkg", "city/truth.gpkg"),
        (Peer("STRtree and shapely", script("city/detections.gpkg city/truth.gpkg"), 5),),
        max_megabytes=2000,
    ),
    Job(
        "coco-boxes",
        "1,000,000 COCO boxes a side, 50 to an image",
        (COCO,),
        objects("coco/results.json", "coco/truth.json", object={"protocol": "coco"}),
        (coco_scorer("faster-coco-eval", 2), coco_scorer("hotcoco", None)),
    ),
    Job(
        "coco-masks",
        "58,400 COCO images of six run-length masks a side",
        (COCO_MASKS,),
        objects("coco-masks/results.json", "coco-masks/truth.json", object={"protocol": "coco"}),
        (
            coco_scorer("pycocotools", 2, "coco-masks", "segm"),
            coco_scorer("hotcoco", 0.5, "coco-masks", "segm"),
        ),
        max_megabytes=1500,
    ),
    Job(
        "city-raster-objects",
        "Objects from 32768² uint8, 470,000 footprints",
        (CITY_UINT8, TOWN_UINT8),
        objects("city-uint8/scores.tif", "city/truth.gpkg"),
        (
            Peer(
                "scipy, rasterio and shapely, scaled from 8192²",
                script(TOWN_FILES),
                2,
                None,
                (CITY_SIDE / TOWN_SIDE) ** 2,
            ),
        ),
        max_megabytes=2000,
    ),
    Job(
        "both-views",
        "8192² uint8 in both views",
        (TOWN_UINT8,),
        objects(*TOWN_FILES.split(), views=["pixel", "object"]),
        (Peer("scipy, rasterio and shapely", script(f"{TOWN_FILES} --pixels"), 2, ROUNDED_MEANS),),
    ),
    *(
        Job(
            name,
            title,
            (AWKWARD,),
            objects(f"awkward-objects/{file}", truth),
            max_seconds=15,
            max_megabytes=2000,
            by_default=False,
        )
        for name, title, file, truth in (
            ("blob", "One porous blob over 8192² and 29,000 footprints", "blob.tif", "town/truth.gpkg"),
            ("specks", "A million one-pixel objects", "specks.tif", "town/truth.gpkg"),
            (
                "outlines",
                "Two jagged outlines of 50,000 vertices",
                "outline.gpkg",
                "awkward-objects/other-outline.gpkg",
            ),
        )
    ),
]
