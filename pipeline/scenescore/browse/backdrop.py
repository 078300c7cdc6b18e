"""Pictures of a rectangle of the map: imagery, scores, or right and wrong pixels."""

import io
import math
import threading
import time
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from PIL import Image

from scenescore.browse.counted_windows import read_again
from scenescore.browse.layout import MapLayout, no_extents
from scenescore.browse.pixel_search import filtered_masks
from scenescore.browse.query import Filters, Query
from scenescore.geometry.grid import Grid, Window, cut, outline
from scenescore.geometry.polygons import boxes_intersect
from scenescore.geometry.reproject import reproject
from scenescore.io.raster import Raster, read_window
from scenescore.io.raster.files import with_reader
from scenescore.io.raster.gdal import GdalReader
from scenescore.report.html.pictures import Shades, Span, image_shades, placed_image, score_shades
from scenescore.report.html.pixel_cells import outcome_overlay
from scenescore.report.html.sources import Sources
from scenescore.scenes.scene import Scene, grid_of

SIDE = 256  # of a picture, in pixels
# The most that is read at once, and for one picture. A pixel counts once for each class.
BLOCK_PIXELS, MOST_PIXELS, MOST_FILES = 2**22, 2**30, 1024
PATIENCE = 0.4  # seconds after which a picture may be sent unfinished
_MOST_UNFINISHED = 128
_MOST_COUNTED_SCENES = 16  # in a picture of right and wrong pixels
_SAMPLE_SIDE = 1024  # of the window in a scene's middle that decides its contrast


class Backdrop:
    def __init__(self, sources: Sources, scene_ids: list[str], layout: MapLayout) -> None:
        self.sources, self._ids, self._layout = sources, scene_ids, layout
        self._span = cache(self._find_span)
        self._lock = threading.Lock()
        self._unfinished: dict[tuple[Query, Filters], tuple[Image.Image, Iterator[None]]] = {}
        self.extents = no_extents(len(scene_ids))
        for number, name in enumerate(scene_ids):
            grid = scene.grid if (scene := sources.scenes.get(name)) else None
            if grid and bool(grid.georef.crs) == layout.on_map[number]:
                ring = reproject(outline(grid.window.bounds, 4), grid.georef, layout.georef(number))
                ring = layout.place(ring, number)
                self.extents[number] = *ring.min(axis=0), *ring.max(axis=0)

    def layers(self) -> list[str]:
        scenes = self.sources.scenes.values()
        has_image = any(scene.image for scene in scenes)
        return ["image"] * has_image + ["scores"] * any(isinstance(s.prediction, Raster) for s in scenes)

    def draws_pixels(self, query: Query, filters: Filters) -> bool:
        """Whether a map at this scale can have its right and wrong pixels counted without a wait."""
        numbers = self._scenes_in(query, filters)
        if not numbers or len(numbers) * (SIDE / query.width) ** 2 > _MOST_COUNTED_SCENES:
            return False
        scene, (left, _, right, _) = self.sources.scenes[self._ids[numbers[0]]], self.extents[numbers[0]]
        if not (scene.prediction or scene.truth):  # only its image is left
            return False
        grid = grid_of(scene)
        side = SIDE * query.pixel * grid.width / (right - left)
        return bool(min(2 * side**2, grid.window.pixels) * self._depth <= BLOCK_PIXELS)

    def picture(self, query: Query, filters: Filters) -> tuple[bytes, bool]:
        """A square WebP, and whether it is finished. It is clear where there is nothing or too much to read.

        Asking again goes on with an unfinished one, so the reading stops when the user moves on.
        """
        with self._lock:
            begun = self._unfinished.pop((query, filters), None)
        canvas = begun[0] if begun else Image.new("RGBA", (SIDE, SIDE))
        blocks = begun[1] if begun else self._draw_scenes(canvas, query, filters)
        deadline = time.monotonic() + PATIENCE
        is_finished = not any(query.early and time.monotonic() >= deadline for _ in blocks)
        file = io.BytesIO()
        canvas.save(file, "webp", lossless=query.layer != "image", quality=88, method=0)
        if not is_finished:
            with self._lock:
                self._unfinished[query, filters] = canvas, blocks
                if len(self._unfinished) > _MOST_UNFINISHED:
                    del self._unfinished[next(iter(self._unfinished))]
        return file.getvalue(), is_finished

    @property
    def _depth(self) -> int:
        return len(self.sources.tile_rules.classes or [None])

    def _scenes_in(self, query: Query, filters: Filters) -> list[int]:
        """The scenes in view, in the order of drawing: from the back to the front."""
        numbers = np.flatnonzero(boxes_intersect(self.extents, query.box)).tolist()
        if filters.scene is not None:
            return [number for number in numbers if self._ids[number] == filters.scene]
        return sorted(numbers, key=lambda number: self._ids[number] == query.front)

    def _draw_scenes(self, canvas: Image.Image, query: Query, filters: Filters) -> Iterator[None]:
        """Draw the scenes in view, and yield after each block so that the picture can be sent unfinished."""
        numbers = self._scenes_in(query, filters)
        for number in numbers if len(numbers) <= MOST_FILES else ():
            scene = self.sources.scenes[self._ids[number]]
            if query.layer == "image":
                for image in self._images(scene, number, query):
                    yield from self._draw(canvas, number, image, query, filters)
            elif query.layer == "pixels" or isinstance(scene.prediction, Raster):
                yield from self._draw(canvas, number, None, query, filters)

    def _images(self, scene: Scene, number: int, query: Query) -> tuple[Raster, ...]:
        """Far out a mosaic is drawn a file at a time, so that their overviews are used."""
        if (image := placed_image(scene)) is None:
            return ()
        if image.mosaic and not image.stored_grid and image is scene.image:
            window, _ = self._covered(query, number, image.grid)
            if window.pixels > BLOCK_PIXELS:
                pieces = image.mosaic.near(window).pieces
                return pieces if len(pieces) <= MOST_FILES else ()
        return (image,)

    def _draw(
        self, canvas: Image.Image, number: int, image: Raster | None, query: Query, filters: Filters
    ) -> Iterator[None]:
        """Draw an image, or else the scene's scores or outcomes."""
        scene = self.sources.scenes[self._ids[number]]
        grid = image.grid if image else grid_of(scene)
        window, to_grid = self._covered(query, number, grid)
        zoom = np.hypot(*to_grid[:, 0])  # the file's pixels across one of the picture's
        step, depth = max(int(zoom), 1), 1 if image else self._depth
        # An image may reach beyond its scene.
        edges = (self.extents[number] - query.box[:2] * 2) * SIDE / (query.right - query.left)
        within = (*map(math.floor, edges[:2].clip(0, SIDE)), *map(math.ceil, edges[2:].clip(0, SIDE)))

        def paste(block: Window, read: Image.Image) -> None:
            read = read.reduce(max(step * read.width // block.width, 1))
            affine = to_grid - [[0, 0, block.col], [0, 0, block.row]]
            affine *= np.divide(read.size, block.shape[::-1])[:, None]
            # Enlarged scores and outcomes stay square, as they were counted.
            resampling = Image.Resampling.BILINEAR if image or zoom > 1 else Image.Resampling.NEAREST
            drawn = read.transform(canvas.size, Image.Transform.AFFINE, affine.ravel().tolist(), resampling)
            canvas.alpha_composite(drawn.crop(within), within[:2])

        if not window.pixels:
            return
        if image and step > 1 and (overview := self.sources.attempt(partial(_overview, image, window, step))):
            paste(window, self._stretched(scene, overview))
            yield
        elif window.pixels * depth <= MOST_PIXELS:
            side = math.isqrt(BLOCK_PIXELS // depth)
            for block in [window] if window.pixels * depth <= BLOCK_PIXELS else cut(window, (side, side)):
                if query.layer == "pixels":
                    if tile := read_again(self.sources, scene, block):
                        classes = self.sources.tile_rules.classes or ()
                        masks = filtered_masks(tile, filters.threshold or 0, filters, classes)
                        paste(block, outcome_overlay(masks, tile.counted, filters.show).convert("RGBA"))
                elif shades := self._shades(scene, image, block):
                    # Sixteen samples for each of the picture's pixels look as good as all.
                    every = np.s_[:: step // 4 or 1, :: step // 4 or 1]
                    valid = None if shades.valid is None else shades.valid[every]
                    paste(
                        block, self._stretched(scene, Shades(shades.values[every], valid, shades.is_scores))
                    )
                yield

    def _covered(self, query: Query, number: int, grid: Grid) -> tuple[Window, np.ndarray]:
        """The grid's window under the picture, and the affine matrix from the picture's pixels to the grid's.

        A picture of few enough pixels to read is so small that the map between the two is all but affine.
        """
        stored = self._layout.stored(np.array(query.box)[[[0, 1], [2, 1], [0, 3], [2, 3]]], number)
        corners = reproject(stored, self._layout.georef(number), grid.georef, grid.window.bounds)
        if not np.isfinite(corners).all():
            return Window(0, 0, 0, 0), np.zeros((2, 3))
        (left, top), (right, bottom) = np.floor(corners.min(axis=0)), np.ceil(corners.max(axis=0))
        across, down = (corners[1:3] - corners[0]) / SIDE
        window = Window(*map(int, (top, left, bottom - top, right - left))).pad(
            max(int(np.hypot(*across)), 1)
        )
        return window.intersection(grid.window), np.column_stack([across, down, corners[0]])

    def _shades(self, scene: Scene, image: Raster | None, window: Window) -> Shades | None:
        if image is None:
            return score_shades(self.sources, scene, window)
        return self.sources.attempt(lambda: image_shades(*read_window(image, window)[:2]))

    def _stretched(self, scene: Scene, shades: Shades) -> Image.Image:
        is_bytes = shades.values.dtype == np.uint8 and not shades.is_scores
        values = shades.stretched(shades.span() if is_bytes else self._span(scene.id, shades.is_scores))
        picture = Image.fromarray(np.ascontiguousarray(values)).convert("RGBA")
        if shades.valid is not None:
            picture.putalpha(Image.fromarray(np.ascontiguousarray(shades.valid)))
        return picture

    def _find_span(self, name: str, is_scores: bool) -> Span:
        """A scene's pictures share it, so that none has a seam."""
        scene = self.sources.scenes[name]
        image = None if is_scores else placed_image(scene)
        whole = (image.grid if image else grid_of(scene)).window
        side = _SAMPLE_SIDE if image else min(_SAMPLE_SIDE, math.isqrt(BLOCK_PIXELS // self._depth))
        # The middle may be nodata, as in a scene of two islands, or lie between a mosaic's files.
        quarters = (2, 2), (1, 1), (3, 3), (1, 3), (3, 1)
        middles = [(whole.height * down // 4, whole.width * across // 4) for down, across in quarters]
        if image and image.mosaic:
            middles += (image.mosaic.places[:4, :2] + image.mosaic.places[:4, 2:] // 2).tolist()
        for row, col in middles:
            shades = self._shades(scene, image, Window(row, col, 0, 0).pad(side // 2).intersection(whole))
            if shades and shades.known.size:
                return shades.span()
        return 0, 1


def _overview(image: Raster, window: Window, step: int) -> Shades | None:
    """The window at about every `step`th pixel, if the file has overviews that make this quick."""

    def read(reader: Any) -> Shades | None:
        if not isinstance(reader, GdalReader) or not (factors := reader.file.overviews(image.bands[0])):
            return None
        if window.pixels / min(step, max(factors)) ** 2 > 4 * BLOCK_PIXELS:
            return None
        left, top, right, bottom = window.bounds
        shape = len(image.bands), -(-window.height // step), -(-window.width // step)
        part = (top, bottom), (left, right)
        values = reader.file.read(image.bands, window=part, out_shape=shape, masked=True)
        return image_shades(values.data, np.asarray(~np.ma.getmaskarray(values).all(axis=0)))

    if image.mosaic or image.stored_grid or image.palette or image.brightness:
        return None
    return with_reader(image.source, read, image.driver, image.version)
