"""Numbers that a spreadsheet wrote with a decimal comma."""

import re
from collections.abc import Mapping

import numpy as np

from scenescore.errors import InputError
from scenescore.io.vector.columns import objects

_FRACTION = re.compile(r"\s*[-+]?\d*([.,])\d+(?:[eE][-+]?\d+)?\s*")
_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*")


class DecimalMarks:
    """Converts a file's batches in turn. 1,234 is a fraction only if other cells show a decimal comma."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._proven: set[str] = set()  # the marks of cells that can only be fractions
        self._ambiguous: dict[str, str] = {}  # for each mark, the first cell in which it may group thousands

    def with_points(self, columns: Mapping[str, np.ndarray], ids: np.ndarray) -> dict[str, np.ndarray]:
        """The columns of text, with a point for each decimal comma."""
        if not (self._proven or self._ambiguous or any("," in "".join(cells) for cells in columns.values())):
            return dict(columns)
        converted = {name: self._convert(name, cells, ids) for name, cells in columns.items()}
        for mark, cell in self._ambiguous.items():
            if self._proven != {mark} and (mark == "," or "," in self._proven):
                cause = f"{cell}, where {mark!r} may mark decimals or thousands"
                fix = "write every number with a decimal point and no thousands separator"
                raise InputError(self._path, cause, fix)
        return converted

    def _convert(self, name: str, cells: np.ndarray, ids: np.ndarray) -> np.ndarray:
        converted = []
        for feature, cell in zip(ids.tolist(), cells, strict=True):
            fraction = _FRACTION.fullmatch(cell)
            if fraction and not _THOUSANDS.fullmatch(cell):
                self._proven.add(fraction[1])
            elif fraction and fraction[1] not in self._ambiguous:
                self._ambiguous[fraction[1]] = f"feature {feature} has {cell!r} in the column {name!r}"
            converted.append(cell.replace(",", ".") if fraction else cell)
        return objects(converted)
