"""The scenes that several groups of jobs share: a city of 32768² pixels and a town of 8192²."""

from functools import partial
from pathlib import Path

from scipy.special import expit

from benchmarks.job import Dataset
from benchmarks.synthetic import detections, footprints, scaled_side, write_scores, write_shapes

CITY_SIDE = 32768
TOWN_SIDE = 8192


def make_shapes(side: int, folder: Path, size: float) -> None:
    truth = footprints(scaled_side(side, size))
    found = detections(truth)
    write_shapes(folder / "truth.gpkg", truth)
    write_shapes(folder / "detections.gpkg", found.shapes, score=expit(found.logits.astype(float)))


def make_scores(side: int, dtype: str, folder: Path, size: float, **options) -> None:
    side = scaled_side(side, size)
    write_scores(folder / "scores.tif", side, detections(footprints(side)), dtype, **options)


CITY = Dataset("city", partial(make_shapes, CITY_SIDE))
CITY_UINT8 = Dataset("city-uint8", partial(make_scores, CITY_SIDE, "uint8"), (CITY,))
CITY_FLOAT32 = Dataset("city-float32", partial(make_scores, CITY_SIDE, "float32"), (CITY,))
TOWN = Dataset("town", partial(make_shapes, TOWN_SIDE))
TOWN_UINT8 = Dataset("town-uint8", partial(make_scores, TOWN_SIDE, "uint8"), (TOWN,))
TOWN_FLOAT32 = Dataset("town-float32", partial(make_scores, TOWN_SIDE, "float32"), (TOWN,))
