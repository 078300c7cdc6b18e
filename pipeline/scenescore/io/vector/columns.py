"""Which of a table's columns hold scores, classes and scenes, and their values as numbers and text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scenescore.config.schema import Regions, Source
from scenescore.errors import InputError, listing
from scenescore.io.crs import is_none
from scenescore.io.vector.where import hive_keys, mentions, passing

USUAL_SCORES, _LABELS = ("score", "confidence", "conf"), ("class",)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_WHOLE_NUMBER = re.compile(r"(?<=\d)\.0+$")
_PIXEL_VALUES = "dn", "gridcode", "raster_val", "pixel_value", "pxlval"  # as polygonizing tools name it
_VAGUE_PIXEL_VALUES = "value", "val"  # as scripts name it, and as a cadastre names a price
_LIKE_A_SCORE = re.compile(
    r"(?<![a-z])(scores?|prob[as]?|probabil[a-z]*|confs?|confid[a-z]*|certainty|likelihood|objectness|logits?)"
    r"(?![a-z])"
)
LIKE_A_SCENE = re.compile("image|img|(?<!pro)file|path|tile|chip|scene|frame|patch|photo", re.IGNORECASE)
_LIKE_A_CLASS = re.compile("class|label|categor|type|kind|building|damage|status", re.IGNORECASE)
_NUMBERED_NAMES = "id", "name", "source", "sample"  # may name images even by numbers
_LIKE_A_SIZE = re.compile("width|height|size", re.IGNORECASE)
IMAGE_FILE = re.compile(r"\.(tiff?|png|jpe?g|jp2|bmp|webp|vrt)$", re.IGNORECASE)


class WithAttributes(Source):
    """An input whose features also carry these columns, where it has them."""

    attributes: tuple[str, ...]


@dataclass(frozen=True)
class Columns:
    """The columns to read, as the file spells them."""

    score: str | None = None
    label: str | None = None
    scene: str | None = None
    folder_label: str | None = None  # every row's label, where `label` is the key of a hive folder
    tested: tuple[str, ...] = ()  # those that `where` mentions
    attributes: tuple[str, ...] = ()
    # These are read only to be checked.
    possible_scores: tuple[str, ...] = ()
    possible_scenes: tuple[str, ...] = ()
    pixel_value: str | None = None
    unknown_score: str | None = None  # began with nothing but -1, which stands for no score
    seeks_background: bool = True  # whether a polygon that looks like a mask's background is refused
    name_columns: tuple[str, ...] = ()  # not read; see `VectorHeader`

    @property
    def pixel_value_is_vague(self) -> bool:
        return (self.pixel_value or "").lower() in _VAGUE_PIXEL_VALUES

    @property
    def names(self) -> list[str]:
        used = self.score, self.label if self.folder_label is None else None, self.scene, *self.tested
        checked = *self.possible_scores, *self.possible_scenes, self.pixel_value, self.unknown_score
        return [name for name in dict.fromkeys(used + checked + self.attributes) if name]


def find_column(source: Source, names: Sequence[str], key: str, usual: Iterable[str] = ()) -> str | None:
    """The column that the config's `key` names, else the one with a usual name. Letter case is free."""
    asked = getattr(source, key)
    if asked in names:
        return asked
    if is_none(asked):
        return None
    wanted = {asked.lower()} if asked else set(usual)
    found = [name for name in names if name.strip().lower() in wanted]
    if len(found) > 1:
        raise InputError(
            source.path, f"the columns {listing(found)} could each be meant", f"set `{key}` to one"
        )
    if asked and not found:
        fix = f"set `{key}` to one of its columns: {listing(names, 30) or 'it has none'}"
        raise InputError(source.path, f"it has no column {asked!r}", fix)
    return found[0] if found else None


def may_be_picked(source: Source, name: str, sample: Mapping[str, Any] | None = None) -> bool:
    """For a format whose columns are all known only once its rows are read: whether to keep this one."""
    asked = source.score_column, source.class_column, source.scene_column, getattr(source, "by", None)
    wanted = {
        *USUAL_SCORES,
        *_LABELS,
        *_PIXEL_VALUES,
        *_VAGUE_PIXEL_VALUES,
        *(key.lower() for key in asked if key),
    }
    return (
        not wanted.isdisjoint([name.lower(), name.strip().lower()])
        or mentions(source, name)
        or name in getattr(source, "attributes", ())
        or _may_hold_scores(source, name)
        or _may_name_scenes(source, name, sample)
    )


def _may_hold_scores(source: Source, name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return source.score_column is None and _LIKE_A_SCORE.search(words) is not None


def _may_name_scenes(source: Source, name: str, sample: Mapping[str, Any] | None) -> bool:
    if sample is None or source.scene_column is not None or _LIKE_A_SIZE.search(name):
        return False
    value = sample.get(name)
    return bool(LIKE_A_SCENE.search(name) or (isinstance(value, str) and IMAGE_FILE.search(value)))


def name_columns(source: Source, sample: Mapping[str, Any] | None) -> tuple[str, ...]:
    """The columns of a first row that hold names, and are not called as classes are."""
    if source.scene_column is not None:
        return ()
    return tuple(
        name
        for name, value in (sample or {}).items()
        if not (_LIKE_A_CLASS.search(name) or _LIKE_A_SIZE.search(name))
        and name.lower() != (source.class_column or "").lower()
        and (
            name.lower() in _NUMBERED_NAMES
            or LIKE_A_SCENE.search(name)
            or (isinstance(value, str) and value and np.isnan(as_number(value.replace(",", "."))))
        )
    )


def pick_columns(
    source: Source,
    names: Sequence[str],
    usual_scenes: Iterable[str] = (),
    usual_labels: Iterable[str] = _LABELS,
    sample: Mapping[str, Any] | None = None,
) -> Columns:
    """`sample` is the first row of a table that has no CRS, and so may hold the pixels of several images."""
    tested = tuple(name for name in names if name and mentions(source, name))
    if source.where:
        passing(source, dict.fromkeys(tested, np.empty(0)), 0)  # a wrong condition shows before any row does
    if isinstance(source, Regions):
        label, folder_label = _find_label(source, names, "by")
        return Columns(label=label, folder_label=folder_label, tested=tested, seeks_background=False)
    score = find_column(source, names, "score_column", USUAL_SCORES)
    scene = find_column(source, names, "scene_column", usual_scenes)
    usual_values = _PIXEL_VALUES, _VAGUE_PIXEL_VALUES
    pixel_value = next((name for usual in usual_values for name in names if name.lower() in usual), None)
    # A condition on the pixel value, or on no column at all, says which polygons are meant.
    seeks_background = not (source.where and (not tested or pixel_value in tested))
    label, folder_label = _find_label(source, names, "class_column", usual_labels)
    return Columns(
        score,
        label,
        scene,
        folder_label,
        tested,
        attributes=tuple(name for name in names if name in getattr(source, "attributes", ())),
        possible_scores=() if score else tuple(name for name in names if _may_hold_scores(source, name)),
        possible_scenes=()
        if scene
        else tuple(name for name in names if _may_name_scenes(source, name, sample)),
        pixel_value=pixel_value if seeks_background else None,
        seeks_background=seeks_background,
        name_columns=() if scene else name_columns(source, sample),
    )


def _find_label(
    source: Source, names: Sequence[str], key: str, usual: Iterable[str] = ()
) -> tuple[str | None, str | None]:
    """The column, and its one value if it is a hive folder's key. Writers leave that out of the files."""
    in_file = {name.strip().lower() for name in names}
    keys = {name: value for name, value in hive_keys(source.path).items() if name.lower() not in in_file}
    label = find_column(source, [*names, *keys], key, usual)
    if label not in keys:
        return label, None
    return label, "" if keys[label] == _HIVE_NULL else _text(keys[label])


def as_numbers(path: str, column: str, values: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Finite numbers, or an error that names the first feature without one."""
    try:
        numbers = values.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        numbers = np.array([as_number(value) for value in values])
    if values.dtype == np.float32:  # a stored 0.7 has to meet a threshold of 0.7
        rounded = numbers.round(6)
        numbers = np.where(rounded.astype(np.float32) == values, rounded, numbers)
    if not np.isfinite(numbers).all():
        first = np.argmin(np.isfinite(numbers))
        (value,) = values[first : first + 1].tolist()
        held = "nothing" if value is None or value == "" else repr(value)[:40]
        cause = f"feature {ids[first]} has {held} in the column {column!r}, which needs a number"
        raise InputError(path, cause, "give every feature a finite number there, with a decimal point")
    return numbers


def as_number(value: Any) -> float:
    """NaN for anything that is no number."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return np.nan


def as_text(values: np.ndarray) -> np.ndarray:
    """Each value as a name. 1, 1.0 and "1.0" give "1", "007" stays, and a null gives ""."""
    if values.dtype != object:
        distinct, codes = np.unique(values, return_inverse=True)
        return objects(map(_text, distinct.tolist()))[codes]
    try:
        names = {value: _text(value) for value in set(values)}
    except TypeError:  # a list or a dictionary
        return objects(map(_text, values))
    return objects(map(names.__getitem__, values))


def _text(value: Any) -> str:
    if type(value) is int:
        return str(value)
    if value is None or value != value:
        return ""
    text = str(value).strip()
    whole = _WHOLE_NUMBER.sub("", text)
    return whole if whole.removeprefix("-").isdigit() else text


def objects(values: Iterable[Any]) -> np.ndarray:
    """A flat array of Python objects, even when they are lists."""
    return np.fromiter(values, object)
