"""Pascal VOC's boxes count pixels from 1 and include the last: 21 to 25 is an array's 20 to 24."""

from dataclasses import replace

import numpy as np

from scenescore.geometry.features import Features
from scenescore.geometry.measure import measure
from scenescore.geometry.polygons import box_shapes, starts_of
from scenescore.io.paths import suffix
from scenescore.io.vector.header import VectorHeader


def states_corners(path: str, header: VectorHeader) -> bool:
    """Whether boxes are given by xmin, ymin, xmax and ymax in pixels. COCO and YOLO give sizes instead."""
    return header.box_format and not header.relative and suffix(path) != ".json"


def with_first_pixels(features: Features, starts: np.ndarray) -> Features:
    """Grow the boxes to the left and top, in each scene that has only boxes. `starts` parts the scenes."""
    shapes = features.shapes
    is_box = measure(shapes).is_box & (True if features.is_mask is None else ~features.is_mask)
    only_boxes = np.diff(starts_of(~is_box)[starts]) == 0
    if only_boxes.all():
        return replace(features, shapes=box_shapes(shapes.bounds - np.array([1, 1, 0, 0])))
    vertices = np.diff(shapes.vertex_starts)
    grows = np.repeat(np.repeat(only_boxes, np.diff(starts)), vertices)
    at_minimum = shapes.xy == np.repeat(shapes.bounds[:, :2], vertices, axis=0)
    return features.with_xy(shapes.xy - (at_minimum & grows[:, None]))
