"""Paints a town as a satellite would see it."""

import numpy as np
import shapely
from numpy.random import Generator
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter
from shapely import LineString, Polygon, affinity
from town import PAVING, SIDE, TARMAC, Thing, Town

PIXEL_SIZE = 0.5
PIXELS = round(SIDE / PIXEL_SIZE)
OVERSAMPLING = 2
SHADOW = np.array([-0.42, 0.55])  # metres east and north for each metre of height


class Canvas:
    """Draws shapes finer than the pixels, so that their edges come out smooth."""

    def __init__(self, mode: str, colour) -> None:
        self.image = Image.new(mode, (PIXELS * OVERSAMPLING,) * 2, colour)
        self.pen = ImageDraw.Draw(self.image)

    def fill(self, shape: Polygon, colour) -> None:
        for part in shapely.get_parts(shape):
            # The pen knows no holes, and it includes a shape's outline.
            part = part.buffer(-PIXEL_SIZE / OVERSAMPLING / 2, join_style="mitre")
            pieces = shapely.constrained_delaunay_triangles(part).geoms if has_holes(part) else [part]
            for piece in shapely.get_parts(pieces):
                if not piece.is_empty:
                    x, y = shapely.get_coordinates(piece).T
                    corners = np.column_stack([x, SIDE - y]) * OVERSAMPLING / PIXEL_SIZE
                    self.pen.polygon(corners.ravel().tolist(), fill=colour)

    def pixels(self) -> np.ndarray:
        return np.asarray(self.image.reduce(OVERSAMPLING), np.float32)


def has_holes(shape: Polygon) -> bool:
    return shapely.get_num_interior_rings(shape) > 0


def smooth_noise(rng: Generator, pixels: float) -> np.ndarray:
    noise = gaussian_filter(rng.standard_normal((PIXELS, PIXELS)), pixels)
    return noise / noise.std()


def shaded(colour, light: float) -> tuple[int, ...]:
    return tuple(min(255, int(value * light)) for value in colour)


def shadow_of(thing: Thing) -> Polygon:
    steps = [affinity.translate(thing.shape, *(SHADOW * z)) for z in np.linspace(0, thing.height, 8)]
    return shapely.union_all(steps)


def paint_roof(canvas: Canvas, building: Thing, rng: Generator) -> None:
    colour = shaded(building.colour, rng.uniform(0.9, 1.1))
    canvas.fill(building.shape, shaded(colour, 0.85))
    for wing in building.wings:
        corners = shapely.get_coordinates(wing)[:4]
        first, second = np.linalg.norm(np.diff(corners[:3], axis=0), axis=1)
        if (first < second) != (building.kind == "terrace"):  # a terrace's ridge follows the street
            corners = np.roll(corners, 1, axis=0)
        a, b, c, d = corners
        for eave in ((a, b), (d, c)):
            slope = Polygon([*eave, (b + c) / 2, (a + d) / 2])
            downhill = (eave[0] - (a + d) / 2) / np.linalg.norm(a - d) * 2
            canvas.fill(slope, shaded(colour, 1 - 0.26 * downhill @ SHADOW))
        x, y = a + (b - a) * rng.uniform(0.2, 0.8) + (d - a) * rng.uniform(0.25, 0.75)
        canvas.fill(shapely.box(x, y, x + 1.1, y + 1.1), shaded(colour, 0.6))


def paint_field(canvas: Canvas, plot: Polygon, colour, rng: Generator) -> None:
    canvas.fill(plot, colour)
    furrows = shapely.multilinestrings([[(-SIDE, y), (2 * SIDE, y)] for y in np.arange(-SIDE, 2 * SIDE, 4)])
    furrows = affinity.rotate(furrows, rng.uniform(0, 180)).intersection(plot.buffer(-3))
    canvas.fill(furrows.buffer(0.5, cap_style="flat"), shaded(colour, 0.93))


def paint_ground(canvas: Canvas, town: Town, rng: Generator) -> None:
    for plot, colour in town.fields:
        paint_field(canvas, plot, colour, rng)
    for shape, colour in town.surfaces:
        canvas.fill(shape, colour)
    for half_width, colour in ((5, PAVING), (3.4, TARMAC)):
        for street in town.streets:
            canvas.fill(street.buffer(half_width), colour)
    for street in town.streets:
        for along in np.arange(0, street.length, 9):
            dash = LineString(shapely.line_interpolate_point(street, [along, along + 3]))
            canvas.fill(dash.buffer(0.16), (170, 170, 164))


def paint(town: Town, rng: Generator) -> np.ndarray:
    """Red, green and blue bands."""
    canvas = Canvas("RGB", (102, 122, 76))
    paint_ground(canvas, town, rng)
    shade = Canvas("L", 0)
    for thing in town.clutter + town.buildings + town.trees:
        shade.fill(shadow_of(thing), 255)
    dark = canvas.image.point([int(value * light) for light in (0.5, 0.54, 0.66) for value in range(256)])
    canvas.image.paste(dark, mask=shade.image)

    for thing in town.clutter:
        canvas.fill(thing.shape, shaded(thing.colour, rng.uniform(0.85, 1.1)))
    for building in town.buildings:
        paint_roof(canvas, building, rng)
    for tree in town.trees:
        canvas.fill(tree.shape, tree.colour)
        sunny = affinity.translate(affinity.scale(tree.shape, 0.6, 0.6), *(-SHADOW * tree.height / 8))
        canvas.fill(sunny, shaded(tree.colour, 1.22))

    texture = 1 + 0.025 * smooth_noise(rng, 30) + 0.02 * smooth_noise(rng, 4) + 0.035 * smooth_noise(rng, 0.7)
    seen = gaussian_filter(canvas.pixels() * texture[..., None], (0.45, 0.45, 0))
    return np.clip(seen * 0.94 + 12, 0, 255).astype(np.uint8).transpose(2, 0, 1)  # with a little haze
