"""Checks for config keys that would have no effect, and for a `where` that leaves nothing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from scenescore.config.schema import Config, Source
from scenescore.errors import InputError
from scenescore.io.crs import is_none
from scenescore.io.vector import VectorHeader, is_vector
from scenescore.scenes.patterns import parse_pattern

_COLUMN_KEYS = ("score_column", "class_column", "scene_column")
_OBJECT_KEYS = ("score_column", "class_column", "explode", "duplicates")
_SHAPE_KEYS = ("where", "scene_column", "geometry_column", *_OBJECT_KEYS)
_RASTER_KEYS = ("kind", "band", "nodata", "nodata_means", "values")
_SCORE_KEYS = ("scale", "offset", "activation")
_UNUSED_BY_SHAPES = {
    "truth": ("score_column",),
    "aoi": _OBJECT_KEYS,
    "ignore": _OBJECT_KEYS,
    **dict.fromkeys(("regions", "sample"), (*_OBJECT_KEYS, "scene_column", "missing", "asset")),
}
# The value of `missing` by which the config says that an input may hold nothing.
_MAY_BE_EMPTY = {"prediction": "empty", "truth": "background", "ignore": "empty"}


def misplaced_key(role: str, source: Source) -> InputError | None:
    """A key that would have no effect, though whoever wrote it expects one."""
    for what, keys in _unused_keys(role, source):
        for key in keys:
            value = getattr(source, key)
            # `score_column: none` asks for what happens anyway.
            if value == Source.model_fields[key].default or (
                key in (*_COLUMN_KEYS, "asset") and is_none(value)
            ):
                continue
            fix = "remove it"
            if what == "shapes" and role == "prediction" and key in _SCORE_KEYS:
                fix += ", or say `scale: 1` and give thresholds in the units of the file's scores"
            elif role != "prediction" and is_vector(source) and key in ("score_column", "class_column"):
                fix += ", and pick features with `where` if only some should count"
            return InputError(source.path, f"`{key}` has no meaning for {what}", fix)
    return None


def _unused_keys(role: str, source: Source) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each thing that the input is, with the keys that mean nothing for such a thing."""
    if is_vector(source):
        # `scale: 1` only says that the scores are in their own units.
        vouches = role == "prediction" and source.scale == 1
        yield "shapes", _RASTER_KEYS + (_SCORE_KEYS[1:] if vouches else _SCORE_KEYS)
        yield f"shapes as `{role}`", _UNUSED_BY_SHAPES.get(role, ())
    elif role == "image":
        yield "a raster as `image`", (*_SHAPE_KEYS, *_SCORE_KEYS, "kind", "values", "nodata_means")
    elif role == "truth" and source.kind == "fraction":
        yield "a raster of fractions as `truth`", (*_SHAPE_KEYS, "activation")
    elif role != "prediction":
        yield f"a raster as `{role}`", _SHAPE_KEYS + _SCORE_KEYS
        if source.kind in ("scores", "fraction"):
            yield f"a raster as `{role}` when it says `{source.kind}`", ("kind",)
    else:
        yield "a raster", _SHAPE_KEYS
        if source.kind in ("labels", "instances"):
            yield f"a raster of {source.kind}, as `kind` makes it", _SCORE_KEYS
        elif source.values is not None:
            yield "a raster of labels, as `values` makes it", _SCORE_KEYS


def unused_options(
    config: Config, views: tuple[str, ...], only_shapes: bool, resolution_used: bool
) -> Iterator[InputError]:
    """Options of a view that is scored, which none of the inputs gives a use."""
    if "object" in views and only_shapes and config.object.threshold is not None:
        cause = "it turns a raster into objects, and every prediction holds shapes"
        yield InputError("object.threshold", cause, "use `object.min_score` to leave out low scores")
    if "pixel" in views and not resolution_used and config.pixel.resolution is not None:
        cause = "every scene has a grid from its inputs, and scores are never resampled"
        yield InputError("pixel.resolution", cause, "remove it, or resample the inputs first")


def unmet_conditions(inputs: Iterable[tuple[str, Source, dict[str, VectorHeader]]]) -> Iterator[InputError]:
    """A `where` that no feature of any file meets is more likely misspelt than meant.

    Each of the `inputs` is a role, its source in the config, and the header of each of its files.
    """
    by_condition: dict[tuple[str, str], list[tuple[Source, str, VectorHeader]]] = defaultdict(list)
    for role, source, files in inputs:
        if source.where:
            by_condition[role, source.where] += [(source, *file) for file in files.items()]
    for (role, where), users in by_condition.items():
        if any(header.count and not header.where_unmet for _, _, header in users):
            continue
        for source, path, header in users:
            if not header.where_unmet:
                continue
            stand_in = _MAY_BE_EMPTY.get(role) if _can_be_declared_empty(source, header) else None
            if source.missing != stand_in:
                cause = f"no feature of the {role} meets `where: {where}`"
                yield InputError(path, cause, _condition_advice(role, stand_in))
                break


def _can_be_declared_empty(source: Source, header: VectorHeader) -> bool:
    """Whether `missing` may allow a `where` that nothing meets.

    A pattern needs `missing` for its absent files, so there it allows only a plain threshold on the scores.
    """
    where = (source.where or "").lower()
    on_scores = bool(header.score_column and header.score_column.lower() in where and "'" not in where)
    return on_scores or source.data is not None or not parse_pattern(source.path).names


def _condition_advice(role: str, stand_in: str | None) -> str:
    fix = "check its values and their letter case"
    if stand_in:
        return f"{fix}, or give `{role}` `missing: {stand_in}` if it is right that nothing is left"
    otherwise = {
        "prediction": "give a pattern that matches no file, with `missing: empty`",
        "truth": "write `background: true` in place of `truth`",
        "ignore": "remove `ignore`",
    }
    return f"{fix}; if it is right that nothing is left, {otherwise[role]}" if role in otherwise else fix
