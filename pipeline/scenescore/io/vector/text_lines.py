"""The lines of YOLO's and DOTA's text files, whose values are parted by blanks."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import numpy as np

from scenescore.errors import InputError
from scenescore.io.vector.columns import as_number
from scenescore.io.vector.limits import read_utf8


class Line(NamedTuple):
    number: int  # from 1, as an editor counts
    cells: list[str]

    def wrong_count(self, path: str, fix: str) -> InputError:
        cause = f"line {self.number} has {len(self.cells)} values: {' '.join(self.cells)[:60]!r}"
        return InputError(path, cause, fix)


def read_lines(path: str, limit: int) -> Iterator[Line]:
    """Those that aren't blank."""
    lines = enumerate(read_utf8(path, limit).decode().splitlines(), 1)
    return (Line(number, cells) for number, line in lines if (cells := line.split()))


def numbers_in(path: str, lines: Sequence[Line], which: slice) -> np.ndarray:
    """These cells of one line after another, as finite numbers."""
    with suppress(ValueError):
        numbers = np.fromiter(
            map(float, chain.from_iterable(line.cells[which] for line in lines)), np.float64
        )
        if np.isfinite(numbers).all():
            return numbers
    number, cell = next(
        (number, cell) for number, cells in lines for cell in cells[which] if not np.isfinite(as_number(cell))
    )
    cause = f"line {number} has {cell[:40]!r} where a number is needed"
    raise InputError(path, cause, "write finite numbers with a decimal point, and only blanks between them")
