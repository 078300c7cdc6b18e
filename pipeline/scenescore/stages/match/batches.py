"""Objects that were read and put aside, and what the driver knows of them without their outlines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from scenescore.execution.scratch import Scratch, Stored
from scenescore.geometry.grouping import run_starts
from scenescore.geometry.polygons import Bounds
from scenescore.objects.objects import Objects, concat_objects
from scenescore.objects.preparing import UNNAMED

MATCHED_ROLES = ("prediction", "truth")
UNLISTED = -2
SAMPLED_EVERY = 256
GROUP_OBJECTS = 250_000
MOST_OPEN = 16  # a slice keeps its file open until it is copied


@dataclass(frozen=True)
class SortedObjects:
    """By scene and id, or for a large scene along the Z-order curve."""

    objects: Objects
    keys: np.ndarray | None  # the `corner_keys` of their search bounds


@dataclass(frozen=True)
class Slice:
    stored: Stored[SortedObjects]
    labels: np.ndarray | None  # turns its labels into positions in the run's classes
    first: int
    end: int


@dataclass(frozen=True)
class Batch:
    """The truths or the detections of some small scenes, or some of those of one large scene."""

    stored: Stored[SortedObjects]
    names: tuple[str, ...]  # its labels are positions in these, or UNNAMED
    scenes: np.ndarray  # those that it has objects of, rising
    starts: np.ndarray  # of each scene's objects
    extent: Bounds | None  # of its shapes, if they are of one scene
    key_sample: np.ndarray | None
    cut_ids: np.ndarray  # of the objects that the valid area cuts
    unscored_scenes: np.ndarray
    has_unnamed: bool
    all_boxes: bool
    all_parallelograms: bool
    all_have_pixel_area: bool
    vertices: int
    level: int = 0  # of detections: the position of their threshold among those that were traced

    def __len__(self) -> int:
        return int(self.starts[-1])

    def slice(self, first: int = 0, end: int | None = None, classes: Sequence[str] | None = None) -> Slice:
        """Without `classes` the labels are all 0."""
        labels = class_positions(self.names, classes) if classes else None
        return Slice(self.stored, labels, first, len(self) if end is None else end)


def store_batch(objects: Objects, names: tuple[str, ...], keys: np.ndarray | None, scratch: Scratch) -> Batch:
    cut_ids, starts = objects.ids[objects.share < 1], run_starts(objects.scene)
    extent = objects.shapes.extent if len(starts) == 2 else None
    if keys is not None:
        order = np.argsort(keys[0])
        objects, keys = objects.take(order), keys.take(order, axis=1)
    scenes = objects.scene[starts[:-1]]
    return Batch(
        scratch.put(SortedObjects(objects, keys)),
        names,
        scenes,
        starts,
        extent,
        None if keys is None else keys[0, :: min(SAMPLED_EVERY, len(objects) // 64 + 1)].copy(),
        cut_ids,
        scenes[np.isnan(objects.scores[starts[:-1]])],
        bool((objects.label == UNNAMED).any()),
        bool(objects.is_box.all()),
        bool(objects.sides.size or objects.is_box.all()),
        not np.isnan(objects.pixel_area).any(),
        len(objects.shapes.xy),
    )


def class_positions(names: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """For each name and last for UNNAMED, its position in the classes, or UNLISTED or UNNAMED."""
    position = {name: number for number, name in enumerate(classes)}
    return np.array(
        [*(position.get(name, UNLISTED) for name in names), 0 if len(classes) == 1 else UNNAMED], np.int32
    )


def load_slices(slices: Sequence[Slice], with_sides: bool = False) -> Objects:
    def load(part: Slice) -> Objects:
        objects = part.stored.load().objects.slice(part.first, part.end)
        label = np.zeros(len(objects), np.int32) if part.labels is None else part.labels[objects.label]
        objects = replace(objects, shapes=objects.shapes.as_floats(), uncut=objects.uncut.as_floats())
        return replace(objects.with_sides() if with_sides else objects.without_sides(), label=label)

    waiting = iter(slices)
    return concat_objects(
        [
            concat_objects(list(map(load, group)))
            for group in iter(lambda: list(islice(waiting, MOST_OPEN)), [])
        ]
    )


def in_groups(batches: Sequence[Batch]) -> Iterator[list[Slice]]:
    """Consecutive batches, whole, in groups that are each worth a task."""
    group, count = [], 0
    for batch in batches:
        group.append(batch.slice())
        if (count := count + len(batch)) >= GROUP_OBJECTS:
            yield group
            group, count = [], 0
    if group:
        yield group
