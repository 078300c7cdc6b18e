"""A file that lists scenes, as a data set's split does."""

import csv
import io
import re
from typing import Any

from scenescore.errors import InputError
from scenescore.io.paths import suffix
from scenescore.io.vector.json_files import decode
from scenescore.io.vector.limits import read_utf8
from scenescore.io.vector.read_errors import reading

MAX_BYTES = 256 << 20
_SEPARATORS = re.compile("[,;\t]")


def read_ids(path: str) -> list[str]:
    """The names in a text file, a table of one column, a JSON list or a COCO file. A header comes first."""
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
    # Another column may say which split a row is of, so taking all the rows would be a guess.
    if wide := next((row for row in rows if sum(map(bool, row)) > 1), None):
        cause = f"it has several columns ({', '.join(wide)[:80]}), and a list of scenes has one"
        raise InputError(path, cause, "keep only the rows of the split, and only the column of ids")
    return [cell for row in rows for cell in row if cell]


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
