"""A file of shapes as one scene uses it."""

from dataclasses import dataclass
from typing import Literal

from scenescore.config.schema import Source
from scenescore.geometry.grid import Georef, Grid
from scenescore.geometry.shift import PIXELS


@dataclass(frozen=True, slots=True)
class Vector:
    """A scene's shapes."""

    source: Source
    scene: str | None = None  # the scene's name in a file that holds many
    image: Grid | None = None  # places annotations that are in an image's pixels
    class_ids: tuple[tuple[str, str], ...] = ()  # (id, name), for a file that names its classes by id
    # Which boxes in pixels count from 1 and include their last pixel, as Pascal VOC's do.
    voc_boxes: Literal["none", "stated corners", "all"] = "none"
    pixels: Georef = PIXELS  # those in which `shift` counts, in a scene without a CRS

    def of_scene(self, scene: str | None) -> "Vector":
        """As `replace`, which takes three times as long."""
        return Vector(self.source, scene, self.image, self.class_ids, self.voc_boxes, self.pixels)
