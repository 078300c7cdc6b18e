"""The rules of each protocol, as data for one matcher."""

from dataclasses import dataclass
from typing import Literal

Interpolation = Literal["steps", "envelope", "101 points", "11 points"]


@dataclass(frozen=True)
class Protocol:
    iou_thresholds: tuple[float, ...] = (0.5,)
    interpolation: Interpolation = "steps"
    clips: bool = False  # shapes are clipped to the valid area before IoU
    strict: bool = False  # IoU must exceed the threshold
    last_on_ties: bool = False  # of truths with equal IoU
    best_of_all: bool = False  # a detection whose best truth is taken is false
    crowds: bool = False
    difficult: bool = False
    file_classes: bool = False  # without `classes`, the files' classes are scored apart
    min_pixels: float = 0  # drops truths under this area, and detections at or under it
    size_ranges: tuple[tuple[float, float], ...] = ()  # in px², ends included
    detection_caps: tuple[int, ...] = ()  # recall is also given with so few detections a scene


PROTOCOLS = {
    "default": Protocol(clips=True),
    "coco": Protocol(
        iou_thresholds=tuple(percent / 100 for percent in range(50, 100, 5)),
        interpolation="101 points",
        last_on_ties=True,
        crowds=True,
        file_classes=True,
        size_ranges=((0, 32**2), (32**2, 96**2), (96**2, 1e10)),
        detection_caps=(1, 10),
    ),
    "voc": Protocol(interpolation="envelope", best_of_all=True, difficult=True, file_classes=True),
    "spacenet": Protocol(strict=True, min_pixels=20),
}
