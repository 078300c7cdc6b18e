"""Shapes on the seam between two scenes of a mosaic. Both match them whole, and only one counts them."""

from dataclasses import replace

import numpy as np

from scenescore.geometry.clip import clip
from scenescore.geometry.features import Features
from scenescore.geometry.measure import metres_per_step
from scenescore.geometry.polygons import Shapes, box_shapes
from scenescore.geometry.valid_area import ValidArea
from scenescore.objects.places import SceneGeometry


def up_to_seams(features: Features, scene_geometry: SceneGeometry, max_distance: float | None) -> Features:
    """One scene's shapes, with only their part on this side of the seams as their share.

    A shape that lies mostly beyond a seam is thus excused, and so is what matches it. Those that are too far
    beyond to match anything on this side are dropped.
    """
    if scene_geometry.across_seams is None or not len(features):
        return features
    here = _shares(features.shapes, scene_geometry.valid_area)
    seen = _shares(features.shapes, scene_geometry.across_seams)
    share = np.divide(here, seen, out=np.ones(len(features)), where=here < seen)
    features = replace(
        features, share_inside=share if features.share_inside is None else share * features.share_inside
    )
    beyond = np.flatnonzero(share == 0)
    if not len(beyond):
        return features
    bounds = features.shapes.bounds[beyond]
    margins = (bounds[:, 2:] - bounds[:, :2]).max(axis=1)
    if max_distance:
        metres = np.linalg.svd(metres_per_step(scene_geometry.georef, bounds[:, :2]), compute_uv=False)
        margins += max_distance / metres[:, -1]
    reach = box_shapes(bounds + margins[:, None] * np.array([-1, -1, 1, 1]))
    kept = np.ones(len(features), bool)
    kept[beyond] = _shares(reach, scene_geometry.valid_area) > 0
    return features.take(kept)


def _shares(shapes: Shapes, valid_area: ValidArea) -> np.ndarray:
    clipped, shares = clip(shapes, np.array([0, len(shapes)]), [valid_area]), np.zeros(len(shapes))
    shares[clipped.kept] = clipped.share
    return shares
