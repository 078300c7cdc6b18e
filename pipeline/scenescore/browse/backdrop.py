"""Pictures of a rectangle of the sheet: imagery, scores, or right and wrong pixels."""

import io
import math
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from scenescore.browse.query import Filters, Query
from scenescore.browse.sheet import Sheet, no_extents
from scenescore.geometry.grid import Grid, Window, outline
from scenescore.geometry.polygons import boxes_intersect
from scenescore.geometry.reproject import reproject
from scenescore.io.raster import Raster, read_window
from scenescore.io.raster.files import with_reader
from scenescore.io.raster.gdal import GdalReader
from scenescore.palette import OUTCOME_COLOURS
from scenescore.pixel.counting import Tile
from scenescore.report.html.pictures import placed_image, to_bytes, usual_span
from scenescore.report.html.pixel_errors import OPACITY, outcome_masks
from scenescore.report.html.sources import Sources
from scenescore.scenes.scene import Scene, grid_of

SIDE = 256  # of a picture, in pixels
MOST_PIXELS, MOST_SCENES = 2**22, 64  # that are read for a picture; a pixel counts once for each class
_SAMPLE_SIDE = 1024  # of the window in a scene's middle that decides its contrast

Values = tuple[np.ndarray, np.ndarray | None]  # (rows, columns) with any bands last, and which are valid


class Backdrop:
    def __init__(self, sources: Sources, scene_ids: list[str], sheet: Sheet) -> None:
        self.sources, self._ids, self._sheet = sources, scene_ids, sheet
        self._span = cache(self._find_span)
        self.extents = no_extents(len(scene_ids))
        for number, name in enumerate(scene_ids):
            grid = scene.grid if (scene := sources.scenes.get(name)) else None
            if grid and bool(grid.georef.crs) == sheet.on_map[number]:
                ring = reproject(outline(grid.window.bounds, 4), grid.georef, sheet.georef(number))
                ring = sheet.place(ring, number)
                self.extents[number] = *ring.min(axis=0), *ring.max(axis=0)

    def layers(self) -> list[str]:
        scenes = self.sources.scenes.values()
        has_image = any(scene.image for scene in scenes)
        return ["image"] * has_image + ["scores"] * any(isinstance(s.prediction, Raster) for s in scenes)

    def draws_pixels(self, query: Query, filters: Filters) -> bool:
        """Whether the pictures of a map at this scale are within the limits."""
        numbers = self._scenes_in(query, filters)
        if not numbers or len(numbers) * (SIDE / query.width) ** 2 > MOST_SCENES / 4:
            return False
        scene, (left, _, right, _) = self.sources.scenes[self._ids[numbers[0]]], self.extents[numbers[0]]
        if not (scene.prediction or scene.truth):  # only its image is left
            return False
        grid = grid_of(scene)
        side = SIDE * query.pixel * grid.width / (right - left)
        return bool(min(2 * side**2, grid.window.pixels) * self._depth <= MOST_PIXELS)

    def picture(self, query: Query, filters: Filters) -> bytes:
        """A square WebP, which is clear where there is nothing or too much to read."""
        canvas = Image.new("RGBA", (SIDE, SIDE))
        numbers = self._scenes_in(query, filters)
        for number in numbers if len(numbers) <= MOST_SCENES else ():
            self.sources.attempt(partial(self._draw, canvas, number, query, filters))
        file = io.BytesIO()
        canvas.save(file, "webp", lossless=query.layer != "image", quality=88, method=0)
        return file.getvalue()

    @property
    def _depth(self) -> int:
        return len(self.sources.tile_rules.classes or [None])

    def _scenes_in(self, query: Query, filters: Filters) -> list[int]:
        """From the back to the front."""
        numbers = np.flatnonzero(boxes_intersect(self.extents, query.box)).tolist()
        if filters.scene is not None:
            return [number for number in numbers if self._ids[number] == filters.scene]
        return sorted(numbers, key=lambda number: self._ids[number] == query.front)

    def _draw(self, canvas: Image.Image, number: int, query: Query, filters: Filters) -> None:
        scene = self.sources.scenes[self._ids[number]]
        image = placed_image(scene) if query.layer == "image" else None
        has_scores, has_pixels = isinstance(scene.prediction, Raster), scene.prediction or scene.truth
        if not {"image": image, "scores": has_scores, "pixels": has_pixels}[query.layer]:
            return
        grid = image.grid if image else grid_of(scene)
        corners = self._corners(query, number, grid)
        if not np.isfinite(corners).all():
            return
        (left, top), (right, bottom) = np.floor(corners.min(axis=0)), np.ceil(corners.max(axis=0))
        across, down = (corners[1:3] - corners[0]) / SIDE
        step = max(int(np.hypot(*across)), 1)  # the file's pixels in one of the picture's
        window = (
            Window(*map(int, (top, left, bottom - top, right - left))).pad(step).intersection(grid.window)
        )
        if not window.pixels or (read := self._read(scene, window, step, query.layer, filters)) is None:
            return
        read = read.reduce(max(step * read.width // window.width, 1))
        zoom = np.divide(read.size, window.shape[::-1])
        affine = np.column_stack([across, down, corners[0] - (window.col, window.row)]) * zoom[:, None]
        # Enlarged scores and outcomes stay square, as they were counted.
        is_smooth = query.layer == "image" or np.hypot(*across) > 1
        resampling = Image.Resampling.BILINEAR if is_smooth else Image.Resampling.NEAREST
        drawn = read.transform(canvas.size, Image.Transform.AFFINE, affine.ravel().tolist(), resampling)
        # An image may reach beyond its scene.
        within = ((self.extents[number] - query.box[:2] * 2) * SIDE / (query.right - query.left)).clip(
            0, SIDE
        )
        box = (*map(math.floor, within[:2]), *map(math.ceil, within[2:]))
        canvas.alpha_composite(drawn.crop(box), box[:2])

    def _corners(self, query: Query, number: int, grid: Grid) -> np.ndarray:
        """The picture's upper left, upper right, lower left and lower right in the grid's pixels.

        A picture of few enough pixels to read is so small that the map between the two is all but affine.
        """
        corners = np.array(query.box)[[[0, 1], [2, 1], [0, 3], [2, 3]]]
        stored = self._sheet.stored(corners, number)
        return reproject(stored, self._sheet.georef(number), grid.georef, grid.window.bounds)

    def _read(
        self, scene: Scene, window: Window, step: int, layer: str, filters: Filters
    ) -> Image.Image | None:
        if layer == "pixels":
            tile = self._tile(scene, window)
            return _outcomes(tile, filters, self.sources.tile_rules.classes or ()) if tile else None
        if (found := self._values(scene, window, step, layer)) is None:
            return None
        values, valid = found
        if layer == "scores":  # darker than white, so that white outlines show on the highest scores
            values = (to_bytes(values, valid, self._span(scene.id, layer)) * 0.6 + 24).astype(np.uint8)
        elif values.dtype != np.uint8:
            values = to_bytes(values, valid, self._span(scene.id, layer))
        picture = Image.fromarray(np.ascontiguousarray(values)).convert("RGBA")
        if valid is not None:
            picture.putalpha(Image.fromarray(valid))
        return picture

    def _values(self, scene: Scene, window: Window, step: int, layer: str) -> Values | None:
        if layer == "image" and (image := placed_image(scene)):
            found = _overview(image, window, step) if step > 1 else None
            if found is None and window.pixels > 4 * MOST_PIXELS:
                return None
            values, valid = found or read_window(image, window)[:2]
            return np.moveaxis(values[:3], 0, -1) if len(values) >= 3 else values[0], valid
        if not (tile := self._tile(replace(scene, truth=None, aoi=None, ignore=None), window)):
            return None
        every = np.arange(window.pixels).reshape(window.shape)
        return np.max([scores.of(every) for scores in tile.scores], axis=0), tile.valid_area

    def _tile(self, scene: Scene, window: Window) -> Tile | None:
        return self.sources.tile(scene, window) if window.pixels * self._depth <= MOST_PIXELS else None

    def _find_span(self, name: str, layer: str) -> tuple[float, float]:
        """The values that become black and white. A scene's pictures share them, so none has a seam."""
        scene = self.sources.scenes[name]
        image = placed_image(scene) if layer == "image" else None
        whole = (image.grid if image else grid_of(scene)).window
        side = _SAMPLE_SIDE if image else min(_SAMPLE_SIDE, math.isqrt(MOST_PIXELS // self._depth))
        # The middle may be nodata, as in a scene of two islands.
        for down, across in ((2, 2), (1, 1), (3, 3), (1, 3), (3, 1)):
            window = Window(whole.height * down // 4, whole.width * across // 4, 0, 0).pad(side // 2)
            if found := self._values(scene, window.intersection(whole), 1, layer):
                known = found[0] if found[1] is None else found[0][found[1]]
                if (known := known[np.isfinite(known)]).size:
                    is_share = layer == "scores" and known.min() >= 0 and known.max() <= 1.001
                    return (0, 1) if is_share else usual_span(known)
        return 0, 1


def _overview(image: Raster, window: Window, step: int) -> Values | None:
    """The window at about every `step`th pixel, if the file has overviews that make this quick."""

    def read(reader: Any) -> Values | None:
        if not isinstance(reader, GdalReader) or not (factors := reader.file.overviews(image.bands[0])):
            return None
        if window.pixels / min(step, max(factors)) ** 2 > MOST_PIXELS:
            return None
        left, top, right, bottom = window.bounds
        shape = len(image.bands), -(-window.height // step), -(-window.width // step)
        part = (top, bottom), (left, right)
        values = reader.file.read(image.bands, window=part, out_shape=shape, masked=True)
        return values.data, np.asarray(~np.ma.getmaskarray(values).all(axis=0))

    if image.mosaic or image.stored_grid or image.palette or image.brightness:
        return None
    return with_reader(image.source, read, image.driver, image.version)


def _outcomes(tile: Tile, filters: Filters, classes: tuple[str, ...]) -> Image.Image:
    each = list(outcome_masks(tile, filters.threshold or 0))
    if filters.label in classes:
        each = [each[classes.index(filters.label)]]
    colours = np.zeros((*tile.window.shape, 4), np.uint8)
    if tile.counted is not None:
        colours[~tile.counted] = 0, 0, 0, 150
    # A pixel of the wrong class is both a false alarm and a miss. It takes the colour of the kind on show.
    for name in ("tp", *sorted(("fn", "fp"), key=filters.show.__eq__)):
        colour = *ImageColor.getrgb(OUTCOME_COLOURS[name]), OPACITY[name]
        colours[np.any([masks[name] for masks in each], axis=0)] = colour
    return Image.fromarray(colours)
