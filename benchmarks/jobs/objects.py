"""The object view: a city of polygons, COCO boxes and masks, objects from a raster, and awkward shapes."""

import json
from pathlib import Path

import numpy as np
import shapely

from benchmarks.cities import CITY, CITY_SIDE, CITY_UINT8, TOWN, TOWN_SIDE, TOWN_UINT8
from benchmarks.job import PROJECT, Dataset, Job, Peer, Run, Script
from benchmarks.synthetic import GRID, PIXEL_SIZE, noise, scaled_side, write_raster, write_shapes

IMAGES, BOXES_PER_IMAGE, IMAGE_SIDE, CLASSES = 20_000, 50, 1024, 3
UNET, CHIPS = PROJECT.parent / "shared" / "data" / "unet", 58_400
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


def make_unet(folder: Path, size: float) -> None:
    """A U-Net's chips, repeated. The truth has outlines, and the results are masks or those masks' boxes."""
    from pycocotools import mask as coco

    truth, masks = (json.loads((UNET / name).read_text()) for name in ("truth.json", "results_rle.json"))
    count, chips = max(round(CHIPS * size), 2), truth["images"]

    def repeated(annotations: list[dict]) -> list[dict]:
        by_chip = [[each for each in annotations if each["image_id"] == chip["id"]] for chip in chips]
        return [each | {"image_id": at + 1} for at in range(count) for each in by_chip[at % len(chips)]]

    truth["images"] = [
        chips[at % len(chips)] | {"id": at + 1, "file_name": f"{at + 1:06}.png"} for at in range(count)
    ]
    truth["annotations"] = [each | {"id": at} for at, each in enumerate(repeated(truth["annotations"]), 1)]
    boxes = [
        {key: value for key, value in mask.items() if key != "segmentation"}
        | {"bbox": coco.toBbox(mask["segmentation"]).tolist()}
        for mask in masks
    ]
    for name, content in (("truth", truth), ("masks", repeated(masks)), ("boxes", repeated(boxes))):
        (folder / f"{name}.json").write_text(json.dumps(content))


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
COCO_CHIPS = Dataset("coco-unet", make_unet, source=UNET)
AWKWARD = Dataset("awkward-objects", make_awkward, (TOWN,))


def objects(prediction: str, truth: str, **config) -> Run:
    return Run({"scenes": [{"prediction": prediction, "truth": truth}], "views": ["object"], **config})


def script(arguments: str) -> Script:
    return Script("peers/object_script.py", arguments)


def coco_job(name: str, title: str, dataset: Dataset, results: str, kind: str, speedups: dict) -> Job:
    files = f"{dataset.name}/{results}.json", f"{dataset.name}/truth.json"
    peers = (
        Peer(library, Script("peers/coco_scorers.py", " ".join([library, kind, *files])), speedup)
        for library, speedup in speedups.items()
    )
    ours, limit = objects(*files, object={"protocol": "coco"}), 1500 if dataset is COCO_CHIPS else None
    return Job(name, title, (dataset,), ours, tuple(peers), max_megabytes=limit)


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
    coco_job(
        "coco-boxes",
        "1,000,000 COCO boxes a side, 50 to an image",
        COCO,
        "results",
        "bbox",
        {"faster-coco-eval": 2, "hotcoco": 0.6},
    ),
    coco_job(
        "coco-chip-boxes", "58,400 COCO images of seven boxes", COCO_CHIPS, "boxes", "bbox", {"hotcoco": 0.5}
    ),
    coco_job(
        "coco-masks",
        "The same with run-length masks, against outlines",
        COCO_CHIPS,
        "masks",
        "segm",
        {"pycocotools": 13, "hotcoco": 0.5},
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
