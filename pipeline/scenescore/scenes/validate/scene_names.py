"""Checks that a prediction and a truth agree on what their scenes are called."""

import re
from collections.abc import Iterator, Set
from contextlib import suppress

from scenescore.config.schema import Source
from scenescore.errors import InputError, listing
from scenescore.io.vector import VectorHeader, read_header
from scenescore.io.vector.columns import LIKE_A_SCENE

_LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")


def check_names_pair(path: str, predicted: Set[str], true: Set[str], pictured: Set[str]) -> None:
    """Stop where scenes lack a partner because of their spelling, which no value of `missing` can mend.

    `pictured` has the names of the `image` and `aoi` files, which show that two names are two scenes.
    """
    only_predicted, only_true = sorted(predicted - true), sorted(true - predicted)
    if not (only_predicted and only_true):
        return
    fix = "spell each scene's name alike on both sides"
    spellings = {plain_spelling(name): name for name in only_true}
    for name in only_predicted:
        if (other := spellings.get(plain_spelling(name))) and not {name, other} <= pictured:
            raise InputError(path, f"it has the scene {name}, where the truth has {other}", fix)
    if predicted.isdisjoint(true) and (pictured.isdisjoint(predicted) or pictured.isdisjoint(true)):
        cause = (
            f"none of its scenes ({listing(only_predicted, 3)}) "
            f"is among the truth's ({listing(only_true, 3)})"
        )
        otherwise = (
            "if they are different scenes, give an `image` pattern that has them all, "
            "or `background: true` in place of `truth` if none has buildings"
        )
        raise InputError(path, cause, f"{fix}; {otherwise}")


def plain_spelling(name: str) -> str:
    return _LEADING_ZEROS.sub("", name).casefold()


def check_shared_columns(
    prediction: Source, prediction_header: VectorHeader, truth: Source, truth_header: VectorHeader
) -> None:
    """Stop where two tables in pixels sort their rows by the same names, which may be those of images."""
    if not (prediction_header.name_columns and truth_header.name_columns):
        return
    true = list(_groupings(truth, truth_header))
    for column, names, gathers in _groupings(prediction, prediction_header) if true else ():
        for true_column, true_names, true_gathers in true:
            if (gathers or true_gathers) and names & true_names and len(names | true_names) > 1:
                cause = (
                    f"its column {column!r} and the truth's {true_column!r} may name several images: "
                    f"{listing(sorted(names | true_names), 3)[:120]}"
                )
                fix = (
                    f"set `scene_column: {column}` on it and `scene_column: {true_column}` on the truth if "
                    "they do, or `scene_column: none` on both if all rows are of one image"
                )
                if prediction_header.crs or truth_header.crs:
                    fix += "; and set `crs: none` on both, unless their shapes really are degrees across"
                raise InputError(prediction.path, cause, fix)


def _groupings(source: Source, header: VectorHeader) -> Iterator[tuple[str, set[str], bool]]:
    """Each column that could name scenes, its values, and whether it does more than tell rows apart."""
    for column in header.name_columns:
        with suppress(InputError):  # a column with blanks names no scenes
            split = read_header(source.model_copy(update={"scene_column": column}))
            names = set(split.scene_names or ())
            yield column, names, len(names) < split.rows or bool(LIKE_A_SCENE.search(column))
