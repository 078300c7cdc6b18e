"""The report's pictures of errors: image chips, and a map of each scene."""

import base64
import io
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from scenescore.geometry.grid import Window
from scenescore.io.raster import Raster, read_window
from scenescore.report.html.places import ScaleBar
from scenescore.report.html.sources import Sources
from scenescore.scenes.scene import Scene, grid_of

CHIPS = 6  # in each gallery
PANELS, PANEL_CELLS = 12, 48
PICTURE_SIDE = 320

Span = tuple[float, float]  # the values that become black and white


@dataclass(frozen=True)
class Chip:
    """A backdrop and what is drawn over it, in coordinates that start at its upper left corner."""

    scene: str
    title: str
    facts: list[str]
    height: float
    width: float
    places: list[str]  # the error's own coordinates
    spot: tuple[float, float]  # the error's x and y in the chip
    scale: ScaleBar
    backdrop: str | None  # pictures are data URLs
    overlay: str | None = None
    outlines: tuple[tuple[str, str], ...] = ()  # CSS classes and SVG path


class ChipPin(NamedTuple):
    """A chip's place on its scene's map."""

    side: str
    number: int  # in its gallery
    x: float  # as shares of the map's width and height
    y: float


@dataclass(frozen=True)
class Panel:
    """A scene's errors by cell, row by row."""

    scene: str
    rows: list[int]  # the cells' edges
    cols: list[int]
    fp: list[int]
    fn: list[int]
    cell: str
    scale: ScaleBar
    degrees: list[list[list[float]]] | None  # longitudes and latitudes, on an even lattice over the map
    marks: list[ChipPin]
    exact_totals: tuple[int, int] | None = None  # only if the cells' counts are estimates


@dataclass
class Errors:
    chips: dict[str, list[Chip]] = field(default_factory=lambda: {"fp": [], "fn": []})
    panels: list[Panel] = field(default_factory=list)
    scenes_with_errors: int = 0
    by_score: bool = False  # whether scores ranked the false alarms
    traced_at: float | None = None  # the threshold that turned rasters into objects
    searched: tuple[int, int] | None = None  # the tiles searched and the tiles with errors, if they differ


def square_around(x: float, y: float, side: int, within: Window) -> Window:
    """A square window around a point, shifted to lie in the scene and cut if the scene is smaller."""
    row = max(min(round(y - side / 2), within.height - side), 0)
    col = max(min(round(x - side / 2), within.width - side), 0)
    return Window(row, col, side, side).intersection(within)


class Shades(NamedTuple):
    """A window of imagery or of scores, before it is stretched to bytes."""

    values: np.ndarray  # (rows, columns), with any colour bands last
    valid: np.ndarray | None
    is_scores: bool = False

    @property
    def known(self) -> np.ndarray:
        values = self.values if self.valid is None else self.values[self.valid]
        return values[np.isfinite(values)]

    def span(self) -> Span:
        """All that bytes or shares can be, or else the values without their lowest and highest hundredth."""
        if self.values.dtype == np.uint8 and not self.is_scores:
            return 0, 255
        ordered = np.sort(self.known)
        if not len(ordered) or (self.is_scores and ordered[0] >= 0 and ordered[-1] <= 1.001):
            return 0, 1
        outliers = len(ordered) // 100
        return float(ordered[outliers]), float(ordered[-1 - outliers])

    def stretched(self, span: Span) -> np.ndarray:
        """The values stretched to bytes, with invalid pixels at their darkest."""
        shown = np.isfinite(self.values)
        if self.valid is not None:
            shown[~self.valid] = False
        if self.values.dtype == np.uint8 and span == (0, 255):
            return self.values * shown
        shares = (np.where(shown, self.values, span[0]).astype(np.float64) - span[0]) / (
            span[1] - span[0] or 1
        )
        # Scores stay darker than white, so that white outlines show on the highest.
        darkest, brightest = (24, 177) if self.is_scores else (0, 255)
        return np.rint(shares.clip(0, 1) * (brightest - darkest) + darkest).astype(np.uint8)


def image_shades(bands: np.ndarray, valid: np.ndarray | None) -> Shades:
    return Shades(np.moveaxis(bands[:3], 0, -1) if len(bands) >= 3 else bands[0], valid)


def score_shades(sources: Sources, scene: Scene, window: Window) -> Shades | None:
    """The best score of any class."""
    if (tile := sources.tile(replace(scene, truth=None, aoi=None, ignore=None), window)) is None:
        return None
    every = np.arange(window.pixels).reshape(window.shape)
    return Shades(np.max([scores.of(every) for scores in tile.scores], axis=0), tile.valid_area, True)


def backdrop(sources: Sources, scene: Scene, window: Window) -> str | None:
    """The scene's image in a window of its grid, or else its scores."""
    shades = sources.attempt(lambda: _imagery(scene, window))
    if shades is None and isinstance(scene.prediction, Raster):
        shades = score_shades(sources, scene, window)
    if shades is None:
        return None
    image = Image.fromarray(shades.stretched(shades.span()))
    image.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
    return data_url(image, "jpeg", quality=88)


def data_url(image: Image.Image, kind: str, **options: object) -> str:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def placed_image(scene: Scene) -> Raster | None:
    """The scene's image. If only it or the scene is georeferenced, it takes the scene's grid."""
    image, grid = scene.image, grid_of(scene)
    if image is None:
        return None
    if image.grid.georeferenced != grid.georeferenced or bool(image.grid.georef.crs) != bool(grid.georef.crs):
        return replace(image, grid=grid) if image.grid.window == grid.window else None
    return image


def _imagery(scene: Scene, window: Window) -> Shades | None:
    if (image := placed_image(scene)) is None:
        return None
    values, valid, _ = read_window(image.on(grid_of(scene)), window)
    return image_shades(values, valid) if valid is None or valid.any() else None
