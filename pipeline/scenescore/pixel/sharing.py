"""Working once for all the classes that are alike.

Most of a long list of classes are absent from any one tile. They share one empty mask, and so they also share
one of everything that is computed from it. Shared values must never be changed in place.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


def map_shared(function: Callable[..., T], *columns: Sequence[Any]) -> list[T]:
    """As `map`, but rows that hold the very same objects share one call and its result."""
    if len(columns[0]) == 1:
        return list(map(function, *columns))
    keys = list(zip(*(map(id, column) for column in columns), strict=True))
    rows = dict(zip(keys, zip(*columns, strict=True), strict=True))
    results = {key: function(*row) for key, row in rows.items()}
    return [results[key] for key in keys]


def without_shared(values: Iterable[T]) -> list[T]:
    """Each object once, however often it is listed."""
    return list({id(value): value for value in values}.values())
