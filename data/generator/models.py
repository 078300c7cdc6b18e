"""Imitations of two models. They see no image: they spoil the truth in the ways that real models do."""

import numpy as np
import shapely
from imagery import Canvas, shadow_of, smooth_noise
from numpy.random import Generator
from scipy.ndimage import gaussian_filter
from scipy.special import expit
from shapely import Polygon, affinity
from town import SCENE, Town

BACKGROUND_LOGIT = -4.5


def sightings(town: Town, rng: Generator) -> list[tuple[Polygon, float]]:
    """Each thing that looks like a building, with a logit. Small, dark and hidden roofs get low ones."""
    cover = shapely.union_all([shadow_of(tree) for tree in town.trees])
    seen = []
    for building in town.buildings:
        area = building.shape.area
        hidden = building.shape.intersection(cover).area / area
        logit = 3.4 + 1.9 * min(np.log(area / 100), 0.6) - 7 * hidden - 1.3 * (max(building.colour) < 90)
        seen.append((building.shape, logit + rng.normal(0, 1.1)))
    return seen + [(lure, rng.normal(0.9, 1.4)) for lure in town.lures]


def misplace(shape: Polygon, rng: Generator, metres: float) -> Polygon:
    grown = shape.buffer(rng.normal(0.2, metres / 2), join_style="mitre")
    turned = affinity.rotate(grown, rng.normal(0, 4 * metres))
    return affinity.translate(turned, *rng.normal(0, metres, 2))


def segment(town: Town, rng: Generator) -> np.ndarray:
    """A segmentation model's probabilities, stored as 0 to 255. Its soft edges join terraced houses."""
    canvas = Canvas("F", BACKGROUND_LOGIT)
    for shape, colour in town.surfaces:
        if np.ptp(colour) < 20:  # grey ground looks a little like a roof
            canvas.fill(shape, BACKGROUND_LOGIT + 1.2)
    for shape, logit in sightings(town, rng):
        canvas.fill(misplace(shape.buffer(0.25, join_style="mitre"), rng, 0.6), logit)
    for tree in town.trees:
        canvas.fill(tree.shape.buffer(-0.8), BACKGROUND_LOGIT + 0.5)
    logits = gaussian_filter(canvas.pixels(), 1.5) + 0.8 * smooth_noise(rng, 4) + 0.7 * smooth_noise(rng, 18)
    return np.round(255 * expit(logits)).astype(np.uint8)


def detect(town: Town, rng: Generator) -> list[tuple[Polygon, float]]:
    """An instance model's outlines and scores, with merged neighbours, split halls and duplicates."""
    found: list[tuple[Polygon, float]] = []
    for shape, logit in sightings(town, rng):
        if found and found[-1][0].distance(shape) < 0.1 and rng.random() < 0.25:
            found[-1] = (found[-1][0].union(shape).convex_hull, found[-1][1] - 1)
        elif shape.area > 700 and rng.random() < 0.15:
            west, south, east, north = shape.bounds
            middle = (west + east) / 2
            for half in (shapely.box(west, south, middle, north), shapely.box(middle, south, east, north)):
                found.append((shape.intersection(half), logit - 2.5))
        else:
            found.append((shape, logit))
    duplicates = [(shape, logit - 3) for shape, logit in found if rng.random() < 0.05]
    outlines = [
        (misplace(shape, rng, 0.4 + 0.9 * expit(1 - logit)).intersection(SCENE), expit(0.7 * logit))
        for shape, logit in found + duplicates
    ]
    return [(shape, round(float(score), 3)) for shape, score in outlines if score > 0.35 and shape.area > 4]
