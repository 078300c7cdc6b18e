"""Sums of measures, such as areas and IoUs, that come out the same in any order.

A measure is rounded to a multiple of 2⁻³² and kept as two floats: a multiple of 2⁻⁸, and the rest. Floats add
either kind exactly for a billion objects and a total of 3e13. Past that they round, where integers would
overflow. An array of such *terms* has the two kinds on its first axis, and the measures on its last.
"""

import numpy as np

from scenescore.jit import kernel

_COARSE, _FINE = 2.0**8, 2.0**32


def terms_of(values: np.ndarray, are_ratios: bool = False) -> np.ndarray:
    """The terms of measures, which may be negative. NaN adds nothing.

    A term of a ratio from 0 to 1 has at most 24 bits, so it loses nothing as a float32.
    """
    terms = np.empty((2, *values.shape), np.float32 if are_ratios else np.float64)
    _split(np.ascontiguousarray(values, np.float64).ravel(), terms.reshape(2, -1))
    return terms


def add_up(terms: np.ndarray, rows: np.ndarray, into: np.ndarray, count: int) -> np.ndarray:
    """`count` sums along the last axis: the measure at `rows[i]` is added to sum number `into[i]`.

    The sums of terms are terms again. Those of whole numbers are exact too.
    """
    lines = int(np.prod(terms.shape[:-1]))
    sums = np.zeros((lines, count))
    rows, into = (np.ascontiguousarray(positions, np.int64) for positions in (rows, into))
    kind = np.float32 if terms.dtype == np.float32 else np.float64
    _add_up(np.ascontiguousarray(terms, kind).reshape(lines, -1), rows, into, sums)
    return sums.reshape(*terms.shape[:-1], count)


def value_of(terms: np.ndarray) -> np.ndarray:
    """The measures that the terms stand for. This rounds, so it comes after all the adding."""
    return terms[0] + terms[1]


@kernel
def _split(values: np.ndarray, terms: np.ndarray) -> None:
    for i in range(len(values)):
        value = 0.0 if np.isnan(values[i]) else values[i]
        terms[0, i] = coarse = np.rint(value * _COARSE) / _COARSE
        terms[1, i] = np.rint((value - coarse) * _FINE) / _FINE


@kernel
def _add_up(terms: np.ndarray, rows: np.ndarray, into: np.ndarray, sums: np.ndarray) -> None:
    # Each line's two kinds of term go together, so that an addition need not wait for the one before.
    half = (len(terms) + 1) // 2
    for line in range(half):
        for i in range(len(rows)):
            row, place = np.uint64(rows[i]), np.uint64(into[i])
            sums[line, place] += terms[line, row]
            if line + half < len(terms):
                sums[line + half, place] += terms[line + half, row]
