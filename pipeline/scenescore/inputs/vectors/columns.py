"""Which of a table's columns hold scores, classes and scenes, and their values as numbers and text."""

import re
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from scenescore.config.schema import Regions, Source
from scenescore.errors import InputError, listing
from scenescore.inputs.crs import is_none

_SCORES, _LABELS = ("score", "confidence", "conf"), ("class",)
_WHOLE_NUMBER = re.compile(r"(?<=\d)\.0+$")
_BEFORE_TEXT = r"[`)\s]*(?:[=<>!]+|(?:NOT\s+)?(?:LIKE|GLOB|IN|BETWEEN))[(\s]*'"
_QUOTED = re.compile(r"""('[^']*')|"([^"]*)\"""")


@dataclass(frozen=True)
class Columns:
    """The columns to read, as the file spells them."""

    score: str | None = None
    label: str | None = None
    scene: str | None = None
    tested: tuple[str, ...] = ()  # those that `where` mentions

    @property
    def names(self) -> list[str]:
        return [name for name in dict.fromkeys([self.score, self.label, self.scene, *self.tested]) if name]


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


def may_be_picked(source: Source, name: str) -> bool:
    """For a format whose columns are all known only once its rows are read: whether to keep this one."""
    asked = source.score_column, source.class_column, source.scene_column, getattr(source, "by", None)
    wanted = {*_SCORES, *_LABELS, *(key.lower() for key in asked if key)}
    return name.lower() in wanted or name.strip().lower() in wanted or _is_tested(source, name)


def _is_tested(source: Source, name: str) -> bool:
    return bool(source.where and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", source.where, re.IGNORECASE))


def pick_columns(
    source: Source,
    names: Sequence[str],
    usual_scenes: Iterable[str] = (),
    usual_labels: Iterable[str] = _LABELS,
) -> Columns:
    tested = tuple(name for name in names if name and _is_tested(source, name))
    if source.where:
        passing(source, dict.fromkeys(tested, np.empty(0)), 0)  # a wrong condition shows before any row does
    if isinstance(source, Regions):
        return Columns(label=find_column(source, names, "by"), tested=tested)
    return Columns(
        find_column(source, names, "score_column", _SCORES),
        find_column(source, names, "class_column", usual_labels),
        find_column(source, names, "scene_column", usual_scenes),
        tested,
    )


def passing(source: Source, tested: Mapping[str, np.ndarray], count: int) -> np.ndarray:
    """Which rows meet `where`. SQLite judges for every format, once for each distinct row."""
    rows = zip(*(values.tolist() for values in tested.values()), strict=True) if tested else [()] * count
    distinct: dict[tuple, int] = {}
    # SQLite would take a misspelt "name" for text, and quietly match nothing.
    condition = _QUOTED.sub(lambda match: match[1] or f"`{match[2]}`", source.where or "")
    declared = "".join(f", {quoted(name)} {_affinity(condition, name, tested[name])}" for name in tested)
    try:
        codes = np.fromiter((distinct.setdefault(row, len(distinct)) for row in rows), np.int64, count)
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute(f"CREATE TABLE features (_position{declared})")
            insert = f"INSERT INTO features VALUES (?{', ?' * len(tested)})"
            database.executemany(insert, ((code, *map(_sql_value, row)) for row, code in distinct.items()))
            chosen = database.execute(f"SELECT _position FROM features WHERE (\n{condition}\n)").fetchall()
    except (sqlite3.Error, TypeError, OverflowError) as error:
        fix = "write an SQL condition on the file's columns, with text in single quotes: status = 'built'"
        raise InputError(source.path, f"`where: {source.where}` fails: {error}", fix) from None
    return np.isin(codes, [row[0] for row in chosen])


def _affinity(condition: str, name: str, values: np.ndarray) -> str:
    """A CSV file's 007 is a number, unless the condition compares it with text."""
    beside_text = re.search(rf"(?<!\w){re.escape(name)}{_BEFORE_TEXT}", condition, re.IGNORECASE)
    return "TEXT" if beside_text and values.dtype == object and str in map(type, values) else "NUMERIC"


def _sql_value(value: Any) -> Any:
    return value if isinstance(value, int | float | str | None) else str(value)


def quoted(name: str) -> str:
    """An SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def as_numbers(path: str, column: str, values: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Finite numbers, or an error that names the first feature without one."""
    try:
        numbers = values.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        numbers = np.array([_number(value) for value in values])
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


def _number(value: Any) -> float:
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
