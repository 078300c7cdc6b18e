"""A file that lists scenes, as a data set's split does."""

import csv
import io
import re
from itertools import zip_longest
from typing import Any

from scenescore.errors import InputError, listing
from scenescore.io.paths import suffix
from scenescore.io.vector.json_files import decode
from scenescore.io.vector.limits import read_utf8
from scenescore.io.vector.read_errors import reading

MAX_BYTES = 256 << 20
ID_HEADING = re.compile(r"(?=.)((image|img|file|scene|tile|chip|item)s?[ _.-]?)?(ids?|names?|paths?)?", re.I)
_SPLIT_HEADING = re.compile("split|fold|set|part|group|train|val|test|use|keep|clude", re.I)
_SPLIT_VALUE = re.compile(r"(train|val|test|dev|hold).*|true|false|yes|no|y|n|x|-?[01]|")
_SEPARATORS = re.compile("[,;\t]")


def read_ids(path: str) -> list[str]:
    """The names in a text file, a table, a JSON list or a COCO file. A header comes first."""
    with reading(path):
        data = read_utf8(path, MAX_BYTES)
        if suffix(path) == ".json":
            return _from_json(path, decode(path, data, Any))
        text = data.decode()
    lines = [line.strip(" \xa0\r\n") for line in io.StringIO(text, newline=None)]
    rows = [_cells(line) for line in lines if not line.startswith(("#", "sep="))]
    rows = [row for row in rows if any(row)]
    if len(rows) == 1:
        return list(filter(None, rows[0]))
    if rows and not rows[0][0] and all(row[0].isdecimal() for row in rows[1:]):  # pandas has added its index
        rows = [row[1:] for row in rows]
    if all(sum(map(bool, row)) == 1 for row in rows):
        return [cell for row in rows for cell in row if cell]
    return _column_of_ids(path, rows)


def _column_of_ids(path: str, rows: list[list[str]]) -> list[str]:
    columns = list(zip_longest(*rows, fillvalue=""))
    named = [column for column in columns if ID_HEADING.fullmatch(column[0])]
    for heading, *cells in (column for column in columns if column not in named):
        values = set(map(str.lower, cells))
        if len(values) > 1 and (_SPLIT_HEADING.search(heading) or all(map(_SPLIT_VALUE.fullmatch, values))):
            cause = f"it has several columns, and {heading!r} may say which rows are meant"
            raise InputError(path, cause, "keep only the rows of the split, and only the column of ids")
    if len(named) != 1:
        cause = f"it has several columns ({listing(rows[0], 4)[:80]}), and nothing tells which holds the ids"
        raise InputError(path, cause, "keep only the column of ids")
    return list(filter(None, named[0][1:]))


def _cells(line: str) -> list[str]:
    separator = found[0] if (found := _SEPARATORS.search(line)) else ","
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _from_json(path: str, document: Any) -> list[str]:
    if isinstance(document, dict) and isinstance(images := document.get("images"), list):
        document = [
            image.get("file_name", image.get("id")) if isinstance(image, dict) else None for image in images
        ]
    if not isinstance(document, list) or not all(isinstance(name, str | int) for name in document):
        raise InputError(path, "it is neither a list of ids nor a COCO file", "write one id on each line")
    return list(map(str, document))
