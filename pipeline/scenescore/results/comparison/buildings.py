"""Which buildings each run finds. The runs' tables may be in any order, and no outline is kept in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple
from zlib import crc32

import numpy as np
import pyarrow as pa

from scenescore.errors import listing
from scenescore.geometry.grid import Georef
from scenescore.geometry.reproject import reproject
from scenescore.geometry.rtree import intersecting_pairs
from scenescore.geometry.z_order import finest_step
from scenescore.io.vector.arrow import byte_runs
from scenescore.jit import kernel
from scenescore.results.comparison.truth import AREA_TOLERANCE, SAME_TRUTH, Pair
from scenescore.results.object_rows import ObjectGroup, ObjectRows
from scenescore.results.run_data import RunData
from scenescore.tables import number_column, table_of, text_column

_PLACE_TOLERANCE = 0.01  # reprojection moves a footprint by less than this share of its size


class TruthOutcomes(NamedTuple):
    """What a run made of each counted truth."""

    found: np.ndarray
    iou: np.ndarray


@dataclass(frozen=True)
class Buildings:
    objects: ObjectRows  # the first run's
    outcomes: dict[str, TruthOutcomes]  # by run, all in the order of the first run's truths

    def counts(self, baseline: str, other: str) -> dict[str, int]:
        before, after = self.outcomes[baseline].found, self.outcomes[other].found
        gained, lost, both = (
            int(np.count_nonzero(x)) for x in (after > before, before > after, before & after)
        )
        return {"gained": gained, "lost": lost, "both": both, "neither": len(before) - gained - lost - both}

    def changed(self) -> Iterator[pa.Table]:
        """The pieces of a GeoParquet table: for each pair of runs, the buildings that only one finds."""
        yield self._changed_in(self.objects.schema.empty_table(), np.empty(0, np.int64), slice(0, 0))
        for group, rows, span in counted_truths(self.objects):
            columns = "scene", "id", "class", "area", "geometry"
            yield self._changed_in(self.objects.tables.group("objects", group.number, columns), rows, span)

    def _changed_in(self, objects: pa.Table, rows: np.ndarray, span: slice) -> pa.Table:
        pieces = []
        for (baseline, before), (other, after) in combinations(self.outcomes.items(), 2):
            changed = np.flatnonzero(before.found[span] != after.found[span])
            footprints = objects.take(number_column(rows[changed]))
            columns = {
                "baseline": text_column([baseline], np.zeros_like(changed)),
                "other": text_column([other], np.zeros_like(changed)),
                "change": text_column(["lost", "gained"], after.found[span][changed]),
                **{name: footprints[name] for name in ("scene", "id", "class", "area")},
                "baseline_iou": before.iou[span][changed],
                "other_iou": after.iou[span][changed],
                "geometry": footprints["geometry"],
            }
            pieces.append(table_of(columns))
        return pa.concat_tables(pieces).replace_schema_metadata(self.objects.schema.metadata)


def paired_buildings(results: dict[str, RunData]) -> Buildings:
    """Stops if the runs' buildings differ. Their scenes are paired in the order of their ids."""
    (first_name, first_run), *others = results.items()
    first = _Truths(first_run)
    outcomes = {}
    for name, result in others:
        pair, other = Pair((first_name, name), (first_run, result)), _Truths(result)
        if len(scenes := np.flatnonzero(first.by_scene != other.by_scene)):
            names = listing([first.objects.scene_ids[scene] for scene in scenes], 3)
            both = f"{first.by_scene[scenes[0]]:,} against {other.by_scene[scenes[0]]:,}"
            pair.refuse(f"their truth differs in {names} ({both} buildings)", SAME_TRUTH)
        positions = _pair_identical(first, other)
        positions = _pair_by_place(pair, first, other) if positions is None else positions
        outcomes[name] = other.outcomes(positions)
    return Buildings(first.objects, {first_name: first.outcomes(), **outcomes})


def counted_truths(objects: ObjectRows) -> Iterator[tuple[ObjectGroup, np.ndarray, slice]]:
    """Each row group that has some, their rows in it, and their positions among all of them."""
    first = 0
    for group in objects.groups():
        rows = np.flatnonzero(
            group.mapped("role", "truth".__eq__) & group.mapped("outcome", "ignored".__ne__)
        )
        if len(rows):
            yield group, rows, slice(first, first + len(rows))
            first += len(rows)


def _class_digests(group: ObjectGroup, rows: np.ndarray) -> np.ndarray:
    return group.mapped("class", lambda name: crc32(name.encode()), rows)


class _Truths:
    """A run's counted truths, in the order of its table."""

    def __init__(self, result: RunData) -> None:
        self.objects = ObjectRows(result, sorted(result.scenes.ids))
        self.by_scene = np.zeros(len(result.scenes), np.int64)
        for group, rows, _ in counted_truths(self.objects):
            np.add.at(self.by_scene, group.scene[rows], 1)
        self.count = int(self.by_scene.sum())

    def outcomes(self, positions: np.ndarray | None = None) -> TruthOutcomes:
        """`positions` gives each truth its place in the result."""
        found, iou = np.empty(self.count, bool), np.empty(self.count)
        for group, rows, span in counted_truths(self.objects):
            at = span if positions is None else positions[span]
            found[at], iou[at] = group.mapped("outcome", "tp".__eq__, rows), group.numbers("iou", rows)
        return TruthOutcomes(found, iou)

    def by_digest(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted digests of each truth's scene, class and outline, and the order that sorts them.

        The copies of a building are ordered by their ids.
        """
        digests = np.empty(self.count, np.uint64)
        for group, rows, span in counted_truths(self.objects):
            digests[span] = group.scene[rows] << 32 | _class_digests(group, rows)
            data, starts, ends = byte_runs(group.column("geometry"))
            _mix_in(data, starts[rows], ends[rows], digests[span])
        order = np.argsort(digests).astype(np.min_scalar_type(self.count))
        digests.sort()
        if len(repeats := np.flatnonzero(digests[1:] == digests[:-1])):
            copies, ids = np.union1d(repeats, repeats + 1), np.empty(self.count)
            for group, rows, span in counted_truths(self.objects):
                ids[span] = group.numbers("id", rows)
            order[copies] = order[copies][np.lexsort((ids[order[copies]], digests[copies]))]
        return digests, order

    def places(self) -> np.ndarray:
        """Each truth's centroid and width in the table's CRS, and what else tells it from its neighbours."""
        import shapely

        fields = [
            ("centre", "f8", 2),
            ("width", "f4"),
            ("area", "f4"),
            ("id", "f8"),
            ("scene", "i4"),
            ("class", "u4"),
        ]
        places = np.empty(self.count, fields)
        for group, rows, span in counted_truths(self.objects):
            shapes = shapely.from_wkb(group.column("geometry").take(number_column(rows)).to_pylist())
            centroids, at = shapely.centroid(shapes), places[span]
            at["centre"] = np.column_stack([shapely.get_x(centroids), shapely.get_y(centroids)])
            at["width"] = np.sqrt(shapely.area(shapes))
            at["area"], at["id"] = group.numbers("area", rows), group.numbers("id", rows)
            at["scene"], at["class"] = group.scene[rows], _class_digests(group, rows)
        return places


def _pair_identical(first: _Truths, other: _Truths) -> np.ndarray | None:
    """The position in the first run of each truth of the other, if both have the very same outlines."""
    if first.objects.crs != other.objects.crs:
        return None
    (digests, order), (other_digests, other_order) = first.by_digest(), other.by_digest()
    if not np.array_equal(digests, other_digests):
        return None
    del digests, other_digests
    positions = np.empty_like(order)
    positions[other_order] = order
    return positions


def _pair_by_place(pair: Pair, first: _Truths, other: _Truths) -> np.ndarray:
    """The same for truths that were saved again or reprojected, going by their place, area and class."""
    if (first.objects.crs is None) != (other.objects.crs is None):
        pair.refuse("only one has its truth on the map", SAME_TRUTH)
    ours, theirs = first.places(), other.places()
    crss = Georef(other.objects.crs), Georef(first.objects.crs)
    moved = np.nan_to_num(reproject(np.ascontiguousarray(theirs["centre"]), *crss))
    slack = ours["width"][:, None] * _PLACE_TOLERANCE
    slack[np.isnan(ours["area"])] = finest_step(crss[1])  # a point has no size to go by
    boxes = np.hstack([ours["centre"] - slack, ours["centre"] + slack])
    rows, near = intersecting_pairs(
        boxes, np.hstack([moved, moved]), ours["scene"].copy(), theirs["scene"].copy()
    )
    del boxes
    fits = np.isclose(ours["area"][rows], theirs["area"][near], rtol=AREA_TOLERANCE, equal_nan=True)
    fits &= ours["class"][rows] == theirs["class"][near]
    rows, near = rows[fits], near[fits]

    positions, is_paired = np.full(other.count, -1), np.zeros(first.count, bool)
    competes = (np.bincount(rows) > 1)[rows] | (np.bincount(near) > 1)[near]
    positions[near[~competes]], is_paired[rows[~competes]] = rows[~competes], True
    rows, near = rows[competes], near[competes]
    turns = np.lexsort((*moved[near].T, theirs["id"][near], *ours["centre"][rows].T, ours["id"][rows]))
    for row, candidate in zip(rows[turns].tolist(), near[turns].tolist(), strict=True):
        if not is_paired[row] and positions[candidate] < 0:
            positions[candidate], is_paired[row] = row, True
    if not is_paired.all():
        names = listing([first.objects.scene_ids[scene] for scene in np.unique(ours["scene"][~is_paired])], 3)
        pair.refuse(f"their truth differs in {names} (buildings are moved, redrawn or renamed)", SAME_TRUTH)
    return positions


@kernel
def _mix_in(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, digests: np.ndarray) -> None:
    """Hash each run of bytes into its digest. Each step is reversible, so it loses nothing of the last."""
    odd, half = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
    for row in range(len(starts)):
        digest = digests[row] * odd
        for at in range(starts[row], ends[row], 8):
            word = np.uint64(0)
            for byte in range(at, min(at + 8, ends[row])):
                word = word << np.uint64(8) | np.uint64(data[byte])
            digest = (digest ^ digest >> half ^ word) * odd
            digest = (digest ^ digest >> half) * odd
        digests[row] = digest
