"""Count a shape once when it lies across the border of scenes that share its file."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from scenescore.config.schema import Config
from scenescore.execution.workspace import StepRunner
from scenescore.geometry.grouping import among
from scenescore.io.vector.vector import Vector
from scenescore.objects.matched import Kind
from scenescore.objects.objects import Objects, concat_objects
from scenescore.objects.pairs import rounded_ratios
from scenescore.scenes.scene import Scene, several_sharing
from scenescore.scenes.validate.overlaps import is_placed, scene_overlaps
from scenescore.stages.match.batches import Batch, Slice, in_groups, load_slices


@dataclass(frozen=True)
class Recounts:
    """The objects whose ignore reason changes."""

    scene: np.ndarray
    ids: np.ndarray
    reasons: np.ndarray

    def of_scenes(self, first: int, end: int) -> "Recounts":
        kept = (self.scene >= first) & (self.scene < end)
        return Recounts(self.scene[kept], self.ids[kept], self.reasons[kept])

    def applied_to(self, objects: Objects) -> Objects:
        if not len(self.ids):
            return objects
        new = dict(
            zip(zip(self.scene.tolist(), self.ids.tolist(), strict=True), self.reasons.tolist(), strict=True)
        )
        rows, reasons = np.flatnonzero(np.isin(objects.ids, self.ids)), objects.ignore_reason.copy()
        keys = zip(objects.scene[rows].tolist(), objects.ids[rows].tolist(), strict=True)
        reasons[rows] = list(map(new.get, keys, reasons[rows].tolist()))
        return replace(objects, ignore_reason=reasons)


NO_RECOUNTS = Recounts(np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0, np.int8))


def count_once(
    config: Config,
    scenes: Sequence[Scene],
    role: str,
    batches: Sequence[Batch],
    uncovered: Objects,
    runner: StepRunner,
) -> tuple[Recounts, Objects]:
    """Give each such shape to the scene with its largest part, if the scenes hold half of it between them.

    Equal parts go by scene id. `uncovered` has the truths under nodata, which are shared out likewise.
    """
    cut = np.unique(
        np.concatenate([uncovered.ids[uncovered.share < 1], *(batch.cut_ids for batch in batches)])
    )
    if len(scenes) < 2 or not len(cut):
        return NO_RECOUNTS, uncovered
    position = {scene.id: at for at, scene in enumerate(scenes)}
    layer, rank = np.full(len(scenes), -1), np.zeros(len(scenes), np.int64)
    for number, neighbours in enumerate(_layers(config, scenes, role)):
        members = [position[name] for name in sorted(scene.id for scene in neighbours)]
        layer[members], rank[members] = number, np.arange(len(members))
    if layer.max() < 0:
        return NO_RECOUNTS, uncovered
    shared = [batch for batch in batches if (layer[batch.scenes] >= 0).any()]
    found = runner.map("Sharing out", partial(_with_ids, cut), in_groups(shared))
    before = objects = concat_objects(found)

    def pieces(side: Objects) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the shapes that some scene cuts, and a number for each such shape."""
        rows = np.flatnonzero((layer[side.scene] >= 0) & np.isin(side.ids, cut))
        return rows, layer[side.scene[rows]] * len(cut) + np.searchsorted(cut, side.ids[rows])

    rows, shape = pieces(objects)
    counts = _largest_parts(shape, objects.share[rows], rank[objects.scene[rows]])
    objects = _recounted(objects, rows, counts, config.object.min_area)
    if len(uncovered):
        counted = shape[objects.ignore_reason[rows] == Kind.NONE]
        rows, shape = pieces(uncovered)
        counts = _largest_parts(shape, uncovered.share[rows], rank[uncovered.scene[rows]])
        uncovered = _recounted(uncovered, rows, counts & ~np.isin(shape, counted), config.object.min_area)
    changed = objects.ignore_reason != before.ignore_reason
    return Recounts(objects.scene[changed], objects.ids[changed], objects.ignore_reason[changed]), uncovered


def _with_ids(rising_ids: np.ndarray, slices: Sequence[Slice]) -> Objects:
    objects = load_slices(slices)
    return objects.take(among(objects.ids, rising_ids)).without_outlines()


def _largest_parts(shape: np.ndarray, share: np.ndarray, rank: np.ndarray) -> np.ndarray:
    """Which parts are the largest of a shape whose parts make up at least half of it."""
    order = np.lexsort([rank, -rounded_ratios(share), shape])
    _, firsts, owner = np.unique(shape[order], return_index=True, return_inverse=True)
    largest = np.zeros(len(shape), bool)
    largest[order[firsts]] = rounded_ratios(np.bincount(owner, share[order]).astype(np.float64)) >= 0.5
    return largest


def _recounted(objects: Objects, rows: np.ndarray, counts: np.ndarray, min_area: float) -> Objects:
    reasons = objects.ignore_reason.copy()
    by_size = np.where(objects.area[rows] < min_area, Kind.TOO_SMALL, Kind.NONE)
    is_marked = np.isin(reasons[rows], (Kind.CROWD, Kind.DIFFICULT))
    reasons[rows] = np.where(is_marked, reasons[rows], np.where(counts, by_size, Kind.CUT_BY_EDGE))
    return replace(objects, ignore_reason=reasons)


def _layers(config: Config, scenes: Sequence[Scene], role: str) -> Iterator[list[Scene]]:
    """Sets of scenes that share a file of shapes and lie side by side, such as the chips of one date."""
    for group in several_sharing(scenes, role):
        if not isinstance(getattr(group[0], role), Vector):
            continue
        group = list(filter(is_placed, group))
        entries = {scene.entry for scene in group}
        if len(entries) == 1 and config.scenes[group[0].entry].mosaic is None:
            yield group  # planning has refused any overlap
        elif group:
            yield from (layer for layer in _without_overlaps(group) if len(layer) > 1)


def _without_overlaps(scenes: list[Scene]) -> Iterator[list[Scene]]:
    """Divide the scenes by the tags, or else the entries, that tell the overlapping ones apart."""
    pairs = [(overlap.first, overlap.second) for overlap in scene_overlaps(scenes)]
    tags = sorted({name for a, b in pairs for name, _ in a.tags.items() ^ b.tags.items()})
    by_entry = any(a.tags == b.tags and a.entry != b.entry for a, b in pairs)

    def key(scene: Scene) -> Hashable:
        return scene.entry if by_entry else None, *map(scene.tags.get, tags)

    scored_apart = {scene.id for pair in pairs if key(pair[0]) == key(pair[1]) for scene in pair}
    layers = defaultdict(list)
    for scene in scenes:
        if scene.id not in scored_apart:
            layers[key(scene)].append(scene)
    yield from layers.values()
