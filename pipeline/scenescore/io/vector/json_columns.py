"""Long lists of JSON records as arrays, with no Python object for any record and without the GIL.

The text must have passed msgspec's check of its syntax, since nothing here looks for a fault in that.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw

from scenescore.geometry.polygons import starts_of
from scenescore.jit import kernel

NULL, FALSE, TRUE, NUMBER, TEXT, LIST, OBJECT = (1 << bit for bit in range(7))

_KINDS = np.full(256, NUMBER, np.uint8)  # by a value's first byte
_KINDS[list(b'nft"[{')] = NULL, FALSE, TRUE, TEXT, LIST, OBJECT
_QUOTE, _BACKSLASH, _COMMA, _COLON, _MINUS, _POINT, _ZERO, _SPACE = b'"\\,:-.0 '
_OPENS, _CLOSES = b"{}"  # square brackets equal these once the bit of a space is set in them
_NULL_TEXT = tuple(b"null")
_EXACT_DIGITS = 15  # a float holds such a number, and dividing it by a power of ten rounds only once
_POWERS_OF_TEN = np.array([float(10**power) for power in range(_EXACT_DIGITS + 1)])
_BATCH = 16_384  # records, whose text then stays in the processor's cache from one step to the next
_ONE = np.uint64(1)  # positions are unsigned, which spares each look-up the test for a negative index


@dataclass(frozen=True)
class Values:
    """Some values of a JSON text. One that starts where it ends is absent, and counts as null."""

    text: np.ndarray  # uint8
    starts: np.ndarray  # uint64
    ends: np.ndarray

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def present(self) -> np.ndarray:
        return self.starts != self.ends

    @cached_property
    def _kinds(self) -> np.ndarray:
        kinds = np.empty(len(self), np.uint8)
        _find_kinds(self.text, self.starts, self.ends, kinds)
        return kinds

    def are(self, kinds: int) -> np.ndarray:
        """Which values are of one of these kinds, such as `NUMBER | NULL`."""
        return self._kinds & kinds > 0

    def take(self, which: np.ndarray) -> "Values":
        return Values(self.text, self.starts[which], self.ends[which])

    def members(self, keys: Sequence[str]) -> dict[str, "Values"]:
        """What each object has under each key."""
        return _members(self, keys, False)[1]

    def items(self) -> tuple["Values", np.ndarray]:
        """The items of all the lists, and how many each value has."""
        spans = np.empty((2, int((self.ends - self.starts).sum()) // 2), np.uint64)
        counts = np.zeros(len(self), np.int64)
        _find_items(self.text, self.starts, self.are(LIST), spans[0], spans[1], counts)
        return Values(self.text, *spans[:, : counts.sum()]), counts

    def numbers(self) -> np.ndarray:
        """As floats, with NaN for any other kind. Raises msgspec's error for a number out of range."""
        numbers = self._short_numbers[0]
        if (long := np.isnan(numbers) & self.are(NUMBER)).any():
            numbers[long] = np.fromiter(self.take(long).decoded(float), np.float64)
        return numbers

    def integers(self) -> np.ndarray | None:
        """None unless all are written as short whole numbers."""
        numbers, whole = self._short_numbers
        return numbers.astype(np.int64) if whole else None

    @cached_property
    def _short_numbers(self) -> tuple[np.ndarray, bool]:
        numbers = np.empty(len(self))
        return numbers, _parse_numbers(self.text, self.starts, self.ends, numbers)

    def as_list(self) -> "Values":
        """The same values in a text of their own, which is their JSON list."""
        lengths = np.where(self.present, (self.ends - self.starts).view(np.int64), len(_NULL_TEXT))
        starts = starts_of(lengths + 1) + 1
        text, firsts = np.empty(max(starts[-1], 2), np.uint8), starts[:-1].view(np.uint64)
        _join(self.text, self.starts, self.ends, text)
        text[0], text[-1] = b"[]"
        return Values(text, firsts, firsts + lengths.view(np.uint64))

    def decoded(self, kind: Any = Any) -> list:
        return msgspec.json.decode(self.as_list().text.data, type=list[kind])


def record_batches(records: bytes | Raw, keys: Sequence[str]) -> Iterator[tuple[Values, dict[str, Values]]]:
    """The items of a JSON list, a batch at a time, with what they have under each key."""
    text = np.frombuffer(records, np.uint8)
    at = np.uint64(_next_item(text, _ONE))
    while text[at] | _SPACE != _CLOSES:
        batch, members = _members(Values(text, *np.full((2, _BATCH), at, np.uint64)), keys, True)
        yield batch, members
        at = np.uint64(_next_item(text, batch.ends[-1]))


def _members(values: Values, keys: Sequence[str], chained: bool) -> tuple[Values, dict[str, Values]]:
    """With `chained`, the values are yet to be found: they are the first and the items that follow it."""
    names = [key.encode() for key in keys]
    letters = np.frombuffer(b"".join(names), np.uint8)
    name_starts = starts_of(np.array(list(map(len, names)))).view(np.uint64)
    spans = np.zeros((len(keys), 2, len(values)), np.uint64)
    escaped = np.zeros(len(values), bool)
    count = _find_members(
        values.text, values.starts, values.ends, chained, letters, name_starts, spans, escaped
    )
    values = Values(values.text, values.starts[:count], values.ends[:count])
    members = {key: Values(values.text, *span[:, :count]) for key, span in zip(keys, spans, strict=True)}
    if escaped.any():  # as Python writes any letter outside ASCII
        is_object = values.are(OBJECT)
        decoded = np.full(count, {})
        decoded[is_object] = values.take(is_object).decoded(dict[str, Raw])
        for key in keys:
            written = [each.get(key, b"") for each in decoded]
            starts = starts_of(np.array([len(each) + 1 for each in written])).view(np.uint64)
            text = np.frombuffer(b",".join([*written, b""]), np.uint8)
            members[key] = Values(text, starts[:-1], starts[1:] - _ONE)
    return values, members


@kernel
def _find_kinds(text: np.ndarray, starts: np.ndarray, ends: np.ndarray, kinds: np.ndarray) -> None:
    for row in range(len(kinds)):
        kinds[row] = _KINDS[text[starts[row]]] if starts[row] != ends[row] else NULL


@kernel
def _next_item(text: np.ndarray, at: np.uint64) -> np.uint64:
    """Pass over spaces and separators."""
    while text[at] <= _SPACE or text[at] == _COMMA or text[at] == _COLON:
        at += _ONE
    return at


@kernel
def _end_of(text: np.ndarray, at: np.uint64) -> np.uint64:
    """Where the value that starts here ends."""
    if text[at] != _QUOTE and text[at] | _SPACE != _OPENS:
        while text[at] > _SPACE and text[at] != _COMMA and text[at] | _SPACE != _CLOSES:
            at += _ONE
        return at
    depth = 0
    while True:
        letter = text[at]
        at += _ONE
        if letter == _QUOTE:
            while text[at] != _QUOTE:
                at += _ONE
                if text[at - _ONE] == _BACKSLASH:
                    at += _ONE
            at += _ONE
        depth += (letter | _SPACE == _OPENS) - (letter | _SPACE == _CLOSES)
        if depth == 0:
            return at


@kernel
def _find_members(
    text: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    chained: bool,
    letters: np.ndarray,
    name_starts: np.ndarray,
    spans: np.ndarray,
    escaped: np.ndarray,
) -> int:
    """Gives the number of values. `escaped` marks those with a key that can't be compared as it stands."""
    for row in range(len(starts)):
        if chained and row > 0:
            starts[row] = _next_item(text, ends[row - 1])
            if text[starts[row]] | _SPACE == _CLOSES:
                return row
        if text[starts[row]] != _OPENS or not (chained or ends[row] > starts[row]):
            if chained:
                ends[row] = _end_of(text, starts[row])
            continue
        at = _next_item(text, starts[row] + _ONE)
        while text[at] == _QUOTE:
            name = at = at + _ONE
            while text[at] != _QUOTE:
                if text[at] == _BACKSLASH:
                    escaped[row] = True
                    at += _ONE
                at += _ONE
            length, first = at - name, _next_item(text, at + _ONE)
            at = _end_of(text, first)
            for key in range(len(spans)):
                wanted, same = name_starts[key], np.uint64(0)
                if name_starts[key + 1] - wanted == length:
                    while same < length and text[name + same] == letters[wanted + same]:
                        same += _ONE
                    if same == length:
                        spans[key, 0, row], spans[key, 1, row] = first, at
                        break
            at = _next_item(text, at)
        ends[row] = at + _ONE
    return len(starts)


@kernel
def _find_items(
    text: np.ndarray,
    lists: np.ndarray,
    is_list: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    counts: np.ndarray,
) -> None:
    item = np.uint64(0)
    for row in range(len(lists)):
        if is_list[row]:
            at, first = _next_item(text, lists[row] + _ONE), item
            while text[at] | _SPACE != _CLOSES:
                starts[item], ends[item] = at, _end_of(text, at)
                at, item = _next_item(text, ends[item]), item + _ONE
            counts[row] = item - first


@kernel
def _parse_numbers(text: np.ndarray, starts: np.ndarray, ends: np.ndarray, numbers: np.ndarray) -> bool:
    """Leaves NaN for all but short numbers without an exponent. Gives whether all are whole numbers."""
    whole = True
    for row in range(len(starts)):
        at, end = starts[row], ends[row]
        negative = text[at] == _MINUS
        at += np.uint64(negative)
        digits, decimals, plain = 0, np.uint64(0), at < end <= at + np.uint64(_EXACT_DIGITS)
        while plain and at < end:
            letter = text[at]
            at += _ONE
            if letter == _POINT:
                decimals = end - at
            else:
                digits, plain = 10 * digits + (letter - _ZERO), _ZERO <= letter <= _ZERO + 9
        if decimals:
            numbers[row] = (-1.0 if negative else 1.0) * digits / _POWERS_OF_TEN[decimals]
        else:
            numbers[row] = -digits if negative else digits
        if not plain:
            numbers[row] = np.nan
        whole &= plain and not decimals
    return whole


@kernel
def _join(text: np.ndarray, starts: np.ndarray, ends: np.ndarray, joined: np.ndarray) -> None:
    at = _ONE
    for row in range(len(starts)):
        first, length = starts[row], ends[row] - starts[row]
        for i in range(length):
            joined[at + np.uint64(i)] = text[first + np.uint64(i)]
        at += length
        if not length:
            for letter in _NULL_TEXT:
                joined[at] = letter
                at += _ONE
        joined[at] = _COMMA
        at += _ONE
