"""Whether COCO images pair by their file names or by their numeric ids, and when that can't be told."""

from collections.abc import Mapping, Sequence, Set
from typing import Literal, NamedTuple

from scenescore.errors import InputError
from scenescore.io.vector.header import file_stem

# Where the other input's scene names come from. COCO defines the `image_id` of a result as an id.
Origin = Literal["file names", "column", "COCO ids"]


class Image(NamedTuple):
    id: str
    stem: str | None  # of its file's name; None if it has none, or if several images have the same
    file: str | None = None


def pairs_by(
    path: str, images: Sequence[Image], names: Set[str], origin: Origin, by_id: bool
) -> Literal["id", "stem", "number"]:
    """Whether another input's `names` are a COCO file's ids, its stems, or those stems read as numbers.

    `by_id` says that the config chose ids wherever they fit as well as the stems do.
    """
    stems = {image.stem for image in images if image.stem}
    numbers = set(map(as_number, stems))
    fitting_ids, fitting_stems = len(names & {image.id for image in images}), len(names & stems)
    if len(numbers) == len(stems) and len(names & numbers) > max(fitting_ids, fitting_stems):
        return "number"
    if fitting_stems > fitting_ids:
        return "stem"
    if by_id or not fitting_ids:
        return "id"
    if fitting_stems == fitting_ids and origin == "file names":
        return "stem"
    if not (names & stems or names & numbers) and all(image.stem for image in images if image.file):
        return "id"  # no file's name can be taken for one of the names
    named = [(image.stem or file_stem(image.file), image.id) for image in images if image.file]
    readings = [(stem if stem in names else as_number(stem), stem, id_) for stem, id_ in named]
    if origin == "COCO ids" and fitting_ids == len(names) and not names <= {name for name, *_ in readings}:
        return "id"
    if clashes := [(name, stem, id_) for name, stem, id_ in readings if name != id_ and name in names]:
        raise _ambiguous(path, *min(clashes), origin)
    return "id"


def as_number(stem: str) -> str:
    """The stem as a tool that takes it for a number writes it."""
    return stem.lstrip("0") or "0" if stem.isdecimal() else stem


def _ambiguous(path: str, name: str, stem: str, image_id: str, origin: Origin) -> InputError:
    cause = (
        f"its images' ids and file names both fit the other input, and they disagree: {name} may be "
        f"an id, or the image named {stem}, whose id is {image_id}"
    )
    otherwise = {
        "file names": "give each file exactly its image's name, and remove those of images it doesn't list",
        "column": "write each image's file name, with its ending, in the column of scenes",
        "COCO ids": "give each result its image's `file_name`",
    }
    fix = f"set `scene_column: image_id` on this file if the numbers are ids, or else {otherwise[origin]}"
    return InputError(path, cause, fix)


def names_contradict_ids(
    path: str, truth: Sequence[Image], results: Sequence[Image], pairs: Mapping[int, int]
) -> bool:
    """Whether two COCO files that both name their images' files must be paired by those names.

    `pairs` leads from positions in `results` to those in `truth` with the same file.
    """
    named_ids = {image.id for image in truth if image.file}
    unknown = [
        image for at, image in enumerate(results) if image.file and at not in pairs and image.id in named_ids
    ]
    if unknown and not pairs:
        cause = (
            f"its `image_id`s fit the truth, but none of its file names does: image {unknown[0].id} "
            f"is {unknown[0].file} here, and has another name there"
        )
        fix = "check that both are of the same images, and set `scene_column: image_id` on this file if so"
        raise InputError(path, cause, fix)
    return bool(unknown) or any(results[ours].id != truth[theirs].id for ours, theirs in pairs.items())
