"""Keys of an input's long form that don't fit its role or its kind of file."""

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.inputs.vectors import is_vector

_SHAPE_KEYS = ("where", "score_column", "class_column", "scene_column", "geometry_column", "explode")
_RASTER_KEYS = ("band", "nodata", "values")
_SCORE_KEYS = ("scale", "offset", "activation")


def misplaced_key(role: str, source: Source) -> InputError | None:
    """A key that would have no effect, though whoever wrote it expects one."""
    if is_vector(source):
        # `scale: 1` only says that the scores are in their own units.
        vouches = role == "prediction" and source.scale == 1
        what, keys = "shapes", _RASTER_KEYS + (_SCORE_KEYS[1:] if vouches else _SCORE_KEYS)
    elif role != "prediction":
        what, keys = f"a raster as `{role}`", _SHAPE_KEYS + _SCORE_KEYS + ("values",) * (role == "image")
    elif source.values is not None:
        what, keys = "a raster of labels, as `values` makes it", _SHAPE_KEYS + _SCORE_KEYS
    else:
        what, keys = "a raster", _SHAPE_KEYS
    for key in keys:
        if getattr(source, key) != Source.model_fields[key].default:
            fix = "remove it"
            if what == "shapes" and role == "prediction" and key in _SCORE_KEYS:
                fix += ", or say `scale: 1` and give thresholds in the units of the file's scores"
            return InputError(source.path, f"`{key}` has no meaning for {what}", fix)
    return None
