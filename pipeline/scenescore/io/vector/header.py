"""What every format's reader delivers."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

from scenescore.geometry.features import Features
from scenescore.geometry.polygons import Bounds

AS_WRITTEN = "segmentation, as written"  # as a `geometry_column`, it reads COCO's polygons without repairs

# The files of a folder that are not read, by a reason that follows the words "passed over as".
PassedOver = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class VectorHeader:
    """What a file says of itself. With a `count` of 0, `crs` and `has_scores` mean nothing."""

    crs: str | None = None
    extent: Bounds | None = None  # in the file's own coordinates
    count: int = 0  # a file that is read by box gives its rows, before `where` and `explode`
    rows: int = 0  # of a file that is read whole, before `where`
    scene_names: tuple[str, ...] | None = None  # of a file that holds many scenes
    scene_extents: dict[str, Bounds] = field(default_factory=dict)  # of those with shapes, unless in pixels
    scene_files: dict[str, str] = field(default_factory=dict)  # the path of each scene's image, if given
    image_sizes: dict[str | None, tuple[int, int]] = field(default_factory=dict)  # height and width
    sized_by: dict[str | None, int] = field(default_factory=dict)  # the feature whose mask gave such a size
    in_pixels: bool = False
    sub_pixel: bool = False  # every shape is under a pixel across, so the unit is hardly the pixel
    relative: bool = False  # coordinates are shares of the image's width and height
    box_format: bool = False
    points: bool = False  # it has points and no polygon
    outline_format: bool = False  # its coordinates are exact, also where a shape happens to be an upright box
    also_on_map: bool = False  # xBD's labels, read in pixels for now, which have longitudes and latitudes too
    has_outlines: bool = False  # a COCO file with polygons
    has_masks: bool = False  # a COCO file with run-length masks that aren't crowds
    score_column: str | None = None  # the column used for scores, as the file spells it
    unknown_score: str | None = None  # the column that has -1, for no score, throughout
    class_column: str | None = None
    scene_column: str | None = None
    name_columns: tuple[str, ...] = ()  # unused columns of a table in pixels that could name its images
    where_unmet: bool = False  # the file has features, and none meets `where`
    class_names: tuple[str, ...] | None = None  # where the file declares them
    class_ids: tuple[tuple[str, str], ...] = ()  # the ids by which results name those classes
    numbered_classes: bool = False  # labels are positions in a list that the file doesn't hold
    # Not all was looked at: `count` comes from the size, and there may be shapes outside `extent`.
    estimated: bool = False
    shards: int = 1  # the files of a folder, or of a path with `*`
    shard_crss: dict[str | None, str] = field(default_factory=dict)  # each of their CRSs, and a file in it
    passed_over: PassedOver = field(default_factory=dict)

    @property
    def has_scores(self) -> bool:
        return self.score_column is not None

    @property
    def is_segmented(self) -> bool:
        """Whether it is a COCO file that is read by its polygons or masks."""
        return (self.has_outlines or self.has_masks) and not self.box_format

    @cached_property
    def scene_aliases(self) -> dict[str, str]:
        """The scene of each stem that only one image's file has."""
        return _unique([(file_stem(file), scene) for scene, file in self.scene_files.items()])

    @cached_property
    def scenes_by_file(self) -> dict[str, str]:
        """The scene of each path that only one image has."""
        return _unique([(file, scene) for scene, file in self.scene_files.items()])


class Layer(Protocol):
    """An opened input, safe to share between threads."""

    @property
    def header(self) -> VectorHeader: ...

    @property
    def nbytes(self) -> int:
        """About how much memory it holds."""

    def select(self, boxes: Sequence[Bounds] | None) -> Features:
        """In file order, at least the features that meet one of the boxes; with None, all of them."""


def path_parts(file: str) -> tuple[str, ...]:
    """An image's folders and then its stem, whichever system wrote the path."""
    return *(folder for folder in re.split(r"[/\\]", file)[:-1] if folder not in ("", ".")), file_stem(file)


def file_stem(file: str) -> str:
    name = file.rpartition("/")[2].rpartition("\\")[2]
    stem = name.rpartition(".")[0]
    return stem if stem.strip(".") else name


def _unique(pairs: list[tuple[str, str]]) -> dict[str, str]:
    uses = Counter(key for key, _ in pairs)
    return {key: value for key, value in pairs if uses[key] == 1}
