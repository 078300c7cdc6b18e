"""The `where` key. SQLite evaluates it for every format."""

import json
import re
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError

_TOKEN = re.compile(
    r"'[^']*'|(?P<comment>--[^\n]*|/\*.*?(?:\*/|$))"
    r'|"(?P<double>(?:[^"]|"")*)"|`(?P<backticks>(?:[^`]|``)*)`|\[(?P<brackets>[^\]]*)\]'
    r"|(?P<bare>[\w$\x80-\U0010ffff]+)",
    re.DOTALL,
)
_COMPARISON = r"[\s)]*(?:[=<>!]+|IS(?:\s+NOT)?|(?:NOT\s+)?(?:LIKE|GLOB|IN|BETWEEN)|WHEN)[\s(]*"
_TEXT_FOLLOWS = re.compile(rf"(?:{_COMPARISON}|\s*,\s*)'|\s*\|\||\s+AS\s+TEXT", re.IGNORECASE)
_TEXT_PRECEDES = re.compile(
    r"(?:'\s*[=<>!]+|\|\||\b(?:substr|substring|length|instr|[lr]?trim|replace|upper|lower)\s*\()[\s(]*$",
    re.IGNORECASE,
)
_NUMBER_FOLLOWS = re.compile(rf"{_COMPARISON}[-+]?\.?\d|\s*,\s*[-+]?[\d.]+\s*\)", re.IGNORECASE)
_NUMBER_PRECEDES = re.compile(r"(?<![\w'`])[\d.]+\s*[=<>!]+[\s(]*$")


def mentions(source: Source, name: str) -> bool:
    """Whether the condition has this name outside its text and comments."""
    return bool(source.where and name.lower() in _names_in(source.where))


@lru_cache(maxsize=64)
def _names_in(condition: str) -> frozenset[str]:
    tokens = (token for token in _TOKEN.finditer(condition) if token.lastgroup not in (None, "comment"))
    return frozenset(token[token.lastindex or 0].replace('""', '"').lower() for token in tokens)


def hive_keys(path: str) -> dict[str, str]:
    """What folders such as `country=PT` say of every row below them."""
    folders = (folder.partition("=") for folder in re.split(r"[/\\]", path.partition("?")[0])[:-1])
    return {unquote(key): unquote(value) for key, equals, value in folders if key and equals}


def used_as_text(source: Source, name: str) -> bool:
    """Whether the condition compares the column with text, or gives it to a text function."""
    return any(_use(match) == "text" for match in _mention(name).finditer(_condition(source)))


def passing(source: Source, tested: Mapping[str, np.ndarray], count: int) -> np.ndarray:
    """Which rows meet `where`. Each distinct row is judged once."""
    lower_names = {name.lower() for name in tested}
    tested = dict(tested) | {
        key: np.full(count, value, object)
        for key, value in hive_keys(source.path).items()
        if key.lower() not in lower_names and mentions(source, key)
    }
    distinct, codes = _distinct_rows(list(tested.values()), count)
    condition, stored, shown = _condition(source), "", ""
    for place, (name, values) in enumerate(tested.items()):
        # Text may stand for numbers, as every cell of a CSV file does, so each column is stored both ways.
        text, number = f"_text{place}", f"_number{place}"
        stored += f", {text} TEXT, {number} NUMERIC"
        if values.dtype == object and str in map(type, values):
            condition = _with_typed_columns(condition, name, {"text": text, "number": number})
            shown += f", CASE WHEN {text} GLOB '0[0-9]*' THEN {text} ELSE {number} END AS {quoted(name)}"
        else:
            shown += f", {number} AS {quoted(name)}"
    try:
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute(f"CREATE TABLE features (_position{stored})")
            both_ways = "".join(f", ?{place + 2}" * 2 for place in range(len(tested)))
            database.executemany(
                f"INSERT INTO features VALUES (?1{both_ways})",
                ((code, *map(_sql_value, row)) for code, row in enumerate(distinct)),
            )
            select = f"SELECT _position FROM (SELECT *{shown} FROM features) WHERE (\n{condition}\n)"
            chosen = database.execute(select).fetchall()
    except (sqlite3.Error, TypeError, OverflowError) as error:
        fix = "write an SQL condition on the file's columns, with text in single quotes: status = 'built'"
        raise InputError(source.path, f"`where: {source.where}` fails: {error}", fix) from None
    return np.isin(codes, [row[0] for row in chosen])


def _distinct_rows(columns: list[np.ndarray], count: int) -> tuple[list[tuple], np.ndarray]:
    """The distinct rows, and each row's position among them."""
    if not columns:
        return [()], np.zeros(count, np.int64)
    codes = np.zeros(count, np.int64)
    for values in columns:
        _, firsts, codes = np.unique(codes * count + _codes(values), return_index=True, return_inverse=True)
    return list(zip(*(values[firsts].tolist() for values in columns), strict=True)), codes


def _codes(values: np.ndarray) -> np.ndarray:
    if values.dtype != object:
        return np.unique(values, return_inverse=True)[1]
    items = values.tolist()
    try:
        places = {value: place for place, value in enumerate(dict.fromkeys(items))}
    except TypeError:  # lists or dictionaries
        return np.arange(len(items))
    return np.fromiter(map(places.__getitem__, items), np.int64, len(items))


def quoted(name: str) -> str:
    """An SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def _condition(source: Source) -> str:
    """With backticks around names, because SQLite takes a misspelt "name" for text and matches nothing."""

    def rewritten(token: re.Match[str]) -> str:
        if token.lastgroup == "double":
            return "`" + token["double"].replace('""', '"').replace("`", "``") + "`"
        return " " if token["comment"] else token[0]

    return _TOKEN.sub(rewritten, source.where or "")


def _mention(name: str) -> re.Pattern[str]:
    """Its first group is the column. It also matches quoted text, so that no name is found inside that."""
    name = re.escape(name)
    column = rf"`{name}`|\[{name}\]|(?<!\w){name}(?!\w|\s*\()"
    return re.compile(rf"({column})|'[^']*'|`[^`]*`|\[[^\]]*\]", re.IGNORECASE)


def _use(match: re.Match[str]) -> str | None:
    """Whether this mention of a column treats it as text or as a number, if the words around it tell."""
    before, after = match.string[: match.start()], match.string[match.end() :]
    if not match[1]:
        return None
    if _TEXT_PRECEDES.search(before) or _TEXT_FOLLOWS.match(after):
        return "text"
    return "number" if _NUMBER_PRECEDES.search(before) or _NUMBER_FOLLOWS.match(after) else None


def _with_typed_columns(condition: str, name: str, columns: dict[str | None, str]) -> str:
    return _mention(name).sub(lambda match: columns.get(_use(match), match[0]), condition)


def _sql_value(value: Any) -> Any:
    """A nested value becomes JSON, which SQLite has functions for."""
    if isinstance(value, list | dict | np.ndarray):
        return json.dumps(
            value, ensure_ascii=False, default=lambda inner: getattr(inner, "tolist", inner.__str__)()
        )
    return value if isinstance(value, int | float | str | None) else str(value)
