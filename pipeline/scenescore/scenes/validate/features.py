"""Checks that each feature is one object: none is repeated, and none holds many buildings."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from scenescore.config.schema import Source
from scenescore.errors import InputError, listing, raise_all

_MOST_PARTS = 20  # a feature with more is hardly one building, whatever else its file holds
_FEW_EXTRA_PARTS = 4  # the edge of a chip can cut this many from the buildings on it


@dataclass(frozen=True)
class PartCounts:
    """One side of a scene that has multipart features. Specks beside a much larger part aren't counted."""

    role: str
    position: int  # of the scene in the plan
    entry: int
    path: str
    features: int
    extra_parts: int  # beyond the first of each feature
    most_parts: int  # of any one feature
    complete: bool  # these are all that the file has for the scene, and not a window on a larger file


def check_dissolved(scenes: Sequence[PartCounts], features: Mapping[tuple[str, int], int]) -> None:
    """Stop where multipart features may be dissolved buildings. `features` counts them by role and entry.

    Real footprints have a multipart building here and there, whereas dissolving makes them the rule.
    """
    extra_parts: Counter[tuple[str, int]] = Counter()
    for scene in scenes:
        extra_parts[scene.role, scene.entry] += scene.extra_parts
    suspects: dict[tuple[str, int], list[PartCounts]] = {}
    for scene in scenes:
        key = scene.role, scene.entry
        if extra_parts[key] >= features[key] or _looks_dissolved(scene):
            suspects.setdefault(key, []).append(scene)
    raise_all(_dissolved_errors(suspects.values()))


def _looks_dissolved(scene: PartCounts) -> bool:
    if scene.most_parts > _MOST_PARTS:
        return True
    many = scene.extra_parts >= scene.features and scene.extra_parts > _FEW_EXTRA_PARTS
    return scene.complete and many


def _dissolved_errors(groups: Iterable[list[PartCounts]]) -> Iterator[InputError]:
    for scenes in groups:
        yield InputError(
            listing(sorted({scene.path for scene in scenes}), 3),
            f"the {scenes[0].role} has a feature of {max(scene.most_parts for scene in scenes):,} parts, "
            "which may be one building or many",
            "set `explode: true` on it if each part is a building, or `explode: false` if each feature is",
        )


def drops_repeats(source: Source, role: str, protocol: str, repeats: Sequence[int]) -> bool:
    """Whether the repeated features with these ids are dropped. Stops if that takes the user's word."""
    if source.duplicates is not None:
        return source.duplicates == "drop"
    if role == "truth" and protocol == "default":
        return True
    if role == "truth":
        cause = f"outline and class of an earlier one, and the `{protocol}` scorer would count both"
        keep = "to count every copy as that scorer does"
    else:
        cause = "outline, class and score of an earlier one, which an export or the model may have caused"
        keep = "to score every copy as a detection of its own"
    others = f", like {len(repeats) - 1:,} more," if len(repeats) > 1 else ""
    raise InputError(
        source.path,
        f"feature {repeats[0]}{others} repeats the {cause}",
        f"set `duplicates: drop` on it to count each once, or `duplicates: keep` {keep}",
    )
