"""A check that the names which a pattern matches divide into tags in one way only."""

from collections.abc import Iterator, Sequence

from scenescore.errors import InputError
from scenescore.scenes.patterns import Pattern, Values


def check_tags(pattern: Pattern, matches: Sequence[Values], others: Sequence[Pattern]) -> None:
    """Stop if dividing the names one word later would put the files in other groups.

    `san_jose_1` and `san_diego_1` are of one city or of two, whereas `vegas_img_1` and `paris_img_1` are
    of two either way. The patterns of the entry's `others` inputs may settle it, since the files must pair.
    """
    for first, separator, second in _joints(pattern):
        if any(_settles(other, first, separator, second) for other in others):
            continue
        tag = second if first == "id" else first
        readings = sorted(
            {(values[tag], _other_reading(values, first, separator, second)) for values in matches}
        )
        for side in (0, 1):
            seen: dict[str, tuple[str, str]] = {}
            for reading in readings:
                if (earlier := seen.setdefault(reading[side], reading)) != reading:
                    cause = (
                        f"`{{{tag}}}` may be {reading[side]} for files whose `{{{tag}}}` may also be "
                        f"{earlier[1 - side]} and {reading[1 - side]}"
                    )
                    fix = (
                        "give each word of the names a placeholder of its own, or write an entry for each "
                        f"`{tag}`, with its text in the paths and under `tags`"
                    )
                    raise InputError(pattern.fill({}), cause, fix)


def _joints(pattern: Pattern) -> Iterator[tuple[str, str, str]]:
    """Neighbouring placeholders within one name, and the text between them."""
    for first, separator, second in zip(pattern.slots, pattern.texts[1:], pattern.slots[1:], strict=False):
        once = pattern.slots.count(first) == pattern.slots.count(second) == 1
        if once and separator and "/" not in separator and "\\" not in separator:
            yield first, separator, second


def _settles(other: Pattern, first: str, separator: str, second: str) -> bool:
    return bool({first, second} & set(other.names)) and (first, separator, second) not in _joints(other)


def _other_reading(values: Values, first: str, separator: str, second: str) -> str:
    """The tag if `first` took one more word. A tag may gain a word of letters, and an id one with digits."""
    word, _, rest = values[second].partition(separator)
    if first == "id":
        is_plausible = not word.isalpha() and rest.replace(separator, "").isalpha()
        return rest if is_plausible else values[second]
    return values[first] + separator + word if rest and word.isalpha() else values[first]
