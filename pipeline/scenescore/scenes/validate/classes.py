"""Checks that the classes of the config, the truth and the prediction are spelled alike."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from scenescore.errors import InputError, listing
from scenescore.io.vector import VectorHeader
from scenescore.scenes.validate.shapes import NOUNS


def unlisted_class_notes(classes: Collection[str], names_by_role: Mapping[str, Collection[str]]) -> list[str]:
    """Name the classes that are left out, since a misspelt one would pass for a miss or a false alarm.

    The note holds no count, so that both views word it alike and the summary shows it once.
    """
    notes = []
    for role, noun in NOUNS.items():
        if names := sorted(name or "(blank)" for name in set(names_by_role.get(role, ())) - set(classes)):
            notes.append(f"{noun}s of a class that `classes` doesn't list are left out: {listing(names)}")
    return notes


def shapes_without_classes(
    classes: Collection[str], role: str, files: Mapping[str, VectorHeader]
) -> Iterator[InputError]:
    """For the files of one input, by path."""
    if len(classes) > 1 and role in NOUNS:
        paths = [
            path for path, file in files.items() if file.count and not (file.class_column or file.where_unmet)
        ]
        if paths:
            cause = f"`classes` lists {listing(classes)}, and its shapes name no class"
            yield InputError(listing(paths, 3), cause, "name the column that holds them with `class_column`")


def check_class_names(classes: Collection[str], truth: Collection[str], prediction: Collection[str]) -> None:
    """Stop when the class names that the shapes carry can't meet. A side without names is not checked."""
    _check_spellings(set(classes), set(truth), set(prediction))
    shared = set(classes)
    for names in (truth, prediction):
        shared &= set(names or shared)
    if not shared:
        fix = (
            "spell the classes alike in both, name the right column with `class_column`, "
            "or set `class_column: none` on the prediction if there is only one class"
        )
        if truth and prediction and _are_numbers(truth) != _are_numbers(prediction):
            fix = (
                f"for YOLO files, list the names in `classes` in the order of their numbers; otherwise {fix}"
            )
        raise InputError(
            "classes",
            f"truth and prediction share no listed class: `classes` has {listing(classes)}, the truth "
            f"{listing(sorted(truth)) or 'no names'} "
            f"and the prediction {listing(sorted(prediction)) or 'none'}",
            fix,
        )


def _are_numbers(names: Collection[str]) -> bool:
    return all(map(str.isdecimal, names))


def _check_spellings(classes: set[str], truth: set[str], prediction: set[str]) -> None:
    """Beside a listed `house`, a `House` would be background. The truth may hold both, if both are listed."""
    spellings = defaultdict(set)
    for name in classes | truth | prediction:
        spellings[unicodedata.normalize("NFKC", name).casefold().strip(". ")].add(name)
    for names in spellings.values():
        if len(names) > 1 and names & classes and not names <= classes & (truth or classes):
            raise InputError(
                "classes",
                f"{listing(map(ascii, sorted(names)))} look like one class, but would be scored apart",
                "spell the class alike in `classes`, the truth and the prediction",
            )
