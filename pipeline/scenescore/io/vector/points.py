"""Inputs of points. A file is read for its polygons first, and for its points only if it has none."""

from scenescore.config.schema import ObjectOptions, Source
from scenescore.errors import InputError


class PointSource(Source):
    """An input whose points are read. Only the object view makes one, so every other use refuses points."""


class NoPolygon(InputError):
    """A file has features, and none is a polygon."""


def for_points(source: Source) -> PointSource:
    return PointSource.model_construct(source.model_fields_set, **vars(source))


def check_options_for_points(path: str, role: str, options: ObjectOptions) -> None:
    if not options.max_distance:
        fix = "set `object.max_distance` to match them within so many metres, or give polygons"
        raise InputError(path, "it has points and no polygon, so nothing can be matched by IoU", fix)
    needs_area = {
        "min_area": options.min_area,
        "min_detection_area": options.min_detection_area and role == "prediction",
        "outlines": options.outlines,
        "dissolve": options.dissolve,
        "geometry: mask": options.geometry == "mask",
        f"protocol: {options.protocol}": options.protocol in ("coco", "spacenet"),
    }
    for key in filter(needs_area.__getitem__, needs_area):
        cause = f"it holds points, and `object.{key}` needs areas or outlines"
        raise InputError(path, cause, "remove that key, or give polygons")
