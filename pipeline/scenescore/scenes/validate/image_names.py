"""Whether COCO images pair by their file names or by their numeric ids, and when that can't be told."""

from collections.abc import Set
from typing import Literal, NamedTuple

from scenescore.errors import InputError

# Where the other input's scene names come from. COCO defines the `image_id` of a result as an id.
Origin = Literal["file names", "column", "COCO ids"]


class Image(NamedTuple):
    id: str
    stem: str | None  # of its file's name; None if it has none, or if several images have the same


def pairs_by_file_name(path: str, images: Set[Image], names: Set[str], origin: Origin, by_id: bool) -> bool:
    """Whether another input's `names` are the stems of a COCO file's images, and not their ids.

    `by_id` says that the config chose ids wherever they fit as well as the stems do.
    """
    stems = {image.stem: image.id for image in images if image.stem}
    fitting_stems, fitting_ids = len(names & stems.keys()), len(names & {image.id for image in images})
    if by_id or not fitting_ids or (origin == "COCO ids" and fitting_ids == len(names)):
        return fitting_stems > fitting_ids
    if fitting_stems > fitting_ids or (fitting_stems == fitting_ids and origin == "file names"):
        return True
    for stem in sorted(stems):
        name = stem if stem in names or not stem.isdecimal() else stem.lstrip("0") or "0"
        if name in names and stems[stem] != name:
            raise _ambiguous(path, name, stem, stems[stem], origin)
    return False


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


def names_contradict_ids(path: str, truth: Set[Image], results: Set[Image]) -> bool:
    """Whether two COCO files that both name their images' files must be paired by those names."""
    id_of = {image.stem: image.id for image in truth if image.stem}
    named_ids = set(id_of.values())
    named = sorted(image for image in results if image.stem)
    unknown = [image for image in named if image.stem not in id_of and image.id in named_ids]
    if unknown and not any(image.stem in id_of for image in named):
        cause = (
            f"its `image_id`s fit the truth, but none of its file names does: image {unknown[0].id} "
            f"is {unknown[0].stem} here, and has another name there"
        )
        fix = "check that both are of the same images, and set `scene_column: image_id` on this file if so"
        raise InputError(path, cause, fix)
    return bool(unknown) or any(id_of.get(image.stem or "", image.id) != image.id for image in named)
