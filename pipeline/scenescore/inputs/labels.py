"""Rasters whose values are labels: masks, and class numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError, listing

MOST_VALUES = 6


@dataclass(frozen=True)
class LabelsMet:
    """Enough of a raster's values to tell whether its reading is ambiguous."""

    file: str
    nonzero: frozenset[float]  # a few of those that the config doesn't list
    zero_as_nodata: bool  # whether zeros were met in a file whose nodata is 0

    def joined(self, other: "LabelsMet") -> "LabelsMet":
        nonzero = frozenset(sorted(self.nonzero | other.nonzero)[-MOST_VALUES:])
        file = self.file if nonzero == self.nonzero else other.file
        return LabelsMet(file, nonzero, self.zero_as_nodata or other.zero_as_nodata)


def class_labels(source: Source, classes: Sequence[str] | None) -> list[tuple[float, ...]] | None:
    """Each class's labels in a raster of one band. None means that any nonzero value is a building."""
    values = source.values
    if not classes and isinstance(values, dict):
        return [tuple(label for labels in values.values() for label in labels)]
    if not classes or (len(classes) == 1 and not isinstance(values, dict)):
        return [values] if isinstance(values, tuple) else None
    if isinstance(values, dict) and set(classes) <= set(values):
        return [values[name] for name in classes]
    if isinstance(values, tuple) and len(values) == len(classes):
        return [(label,) for label in values]
    if values is None and all(name.isdecimal() for name in classes):
        return [(int(name),) for name in classes]
    example = listing((f"{name}: {label}" for label, name in enumerate(classes, 1)), 3)
    raise InputError(
        source.path,
        "it has one band, and nothing says which of its values means each of the `classes`",
        f"give it `values: {{{example}}}`, or one `band` for each class",
    )


def label_masks(bands: np.ndarray, source: Source, classes: Sequence[str] | None) -> list[np.ndarray]:
    """A mask for each class, from one band of labels or from a band for each class."""
    if len(bands) > 1:
        return [mask for band in bands for mask in label_masks(band[None], source, None)]
    labels = class_labels(source, classes)
    if labels is None:
        return [bands[0] != 0]
    # As whole numbers, labels compare in the band's own type and not as float64.
    whole = [[int(label) if float(label).is_integer() else label for label in own] for own in labels]
    return [reduce(np.logical_or, (bands[0] == label for label in own)) for own in whole]


def labels_met(
    bands: np.ndarray, valid: np.ndarray | None, listed: Sequence[np.ndarray], file: str, zero_is_nodata: bool
) -> LabelsMet:
    """Look at the valid pixels that none of the `listed` masks holds."""
    for mask in listed:
        valid = ~mask if valid is None else valid & ~mask
    unlisted = bands != 0 if valid is None else (bands != 0) & valid
    zeros = zero_is_nodata and np.count_nonzero(unlisted) < (
        bands.size if valid is None else np.count_nonzero(valid) * len(bands)
    )
    nonzero: set[float] = set()
    while len(nonzero) < MOST_VALUES and unlisted.flat[first := unlisted.argmax()]:
        nonzero.add(bands.flat[first].item())
        unlisted &= bands != bands.flat[first]
    return LabelsMet(file, frozenset(nonzero), bool(zeros))


def check_labels(met: LabelsMet, role: str, source: Source, classes: Sequence[str] | None) -> None:
    """Stop where the values met leave more than one reading."""
    shown = listing(f"{value:g}" for value in sorted(met.nonzero))
    listed = source.values is not None or (role == "truth" and len(classes or ()) > 1)
    if role == "truth" and not listed and len(met.nonzero) > 1:
        raise InputError(
            met.file,
            f"the truth holds several nonzero values ({shown}), and each may mean building or not",
            "list the buildings' labels under `values` (or say `values: nonzero`), and name an unlabelled "
            "value under `nodata`",
        )
    if role == "truth" and not listed and min(met.nonzero, default=0) < 0:
        raise InputError(
            met.file,
            f"the truth holds {shown}, and a negative value more often means unlabelled than building",
            f"give it `nodata: {shown}` if it does, or else `values: [{shown}]`",
        )
    if met.zero_as_nodata and len(met.nonzero) > (0 if listed else 1):
        raise InputError(
            met.file,
            f"its nodata is 0, and beside values such as {shown} its zeros may be background or gaps",
            f"give the {role} `nodata: none` to score them as background, or `nodata: 0` to ignore them",
        )
