"""What the page shows of a run's objects: the counts, the gallery, the map and one object's facts."""

import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np

from scenescore.browse.corrected import Verdicts, corrected_rates
from scenescore.browse.heat import heat_cells
from scenescore.browse.index import ObjectIndex
from scenescore.browse.layout import MapLayout
from scenescore.browse.marks import Mark, Marks
from scenescore.browse.query import PAGE, Filters, Query, Verdict
from scenescore.browse.regions import disagreement
from scenescore.browse.selection import (
    GAINED,
    HIDDEN,
    LOST,
    STYLES,
    UNDER_THRESHOLD,
    FilteredRows,
    page_of,
    ranks,
    select,
)
from scenescore.errors import InputError
from scenescore.geometry.polygons import Bounds
from scenescore.objects.kinds import FALSE_POSITIVE_KINDS, MISS_KINDS
from scenescore.objects.matched import FN, FP, IGNORED, TP, Kind
from scenescore.report.html.places import point_on
from scenescore.results.metric_names import AREA_SYMBOLS
from scenescore.results.regions import region_names
from scenescore.results.run_data import RunData

MOST_OUTLINES = 5000
_LEAST_PIXELS = 2.5  # objects that are typically smaller on the screen give way to the heat map
_MOST_NEIGHBOURS = 300  # on a card
_CARD_MARGIN = 2.4  # a card's side as a multiple of its object's
_POINT_REACH = 6.0  # on the map, as for a house; it stands in where all the objects are points

RegionRows = Callable[[], dict[tuple[str, str], np.ndarray]]


class ObjectView:
    def __init__(self, run: RunData, index: ObjectIndex, layout: MapLayout, region_rows: RegionRows) -> None:
        assert run.folder is not None
        self._run, self._index, self._layout, self._region_rows = run, index, layout, region_rows
        self.marks = Marks(run.folder, index, layout)
        self._change = np.zeros(len(index), np.int8)
        self._lock = threading.Lock()
        self._recent: tuple[Any, FilteredRows] | None = None
        sample = index.reach[:: len(index) // 10_000 + 1]
        self._usual_reach = float(np.median(sample[sample > 0])) if (sample > 0).any() else _POINT_REACH

    def compare(self, before: np.ndarray, after: np.ndarray) -> None:
        """Take whether each of two runs found each of this run's counted truths."""
        counted = self._index.is_truth & (self._index.outcome != IGNORED)
        self._change[counted] = (after > before) * np.int8(GAINED) + (before > after) * np.int8(LOST)

    def describe(self) -> dict[str, Any]:
        overall, scores = self._run.overall("object"), self._index.score
        low, high = np.fmin.reduce(scores, initial=np.inf), np.fmax.reduce(scores, initial=-np.inf)
        if overall["min_score"] is not None:  # the table doesn't say what the lower scores would have matched
            low = overall["min_score"]
        kinds = dict.fromkeys(kind.name.lower() for kind in (*FALSE_POSITIVE_KINDS, *MISS_KINDS))
        return {
            "scores": [float(low), float(high)] if low < high else None,
            "min_score": overall["min_score"],
            "classes": self._index.classes,
            "regions": region_names(self._run),
            "sizes": [[size["min_area"], size["max_area"]] for size in overall.get("by_size") or ()],
            "unit": AREA_SYMBOLS.get(overall["area_unit"], ""),
            "kinds": [*kinds, UNDER_THRESHOLD],
            "confusion": overall.get("confusion"),
        }

    def extent(self, filters: Filters) -> Bounds | None:
        """The bounds of the chosen region's objects."""
        return None if (rows := self._in_region(filters)) is None else self._index.extent(rows)

    def listing(self, query: Query, filters: Filters) -> dict[str, Any]:
        """The counts, a page of the gallery, and how far the review has come."""
        index, chosen, marks = self._index, self._select(filters), self.marks.by_row()
        counts = {STYLES[outcome]: int(np.count_nonzero(chosen.having(outcome))) for outcome in (TP, FP, FN)}
        for name, change in (("gained", GAINED), ("lost", LOST)):
            counts[name] = int(np.count_nonzero(chosen.counted & (self._change == change)))
        rows = np.flatnonzero(chosen.listed)
        parts = np.array_split(rows, len(rows) // 2**17 + 1)  # which keeps the temporary arrays small
        order = np.concatenate([ranks(index, part, query.sort) for part in parts])
        page = page_of(rows, order, query.page * PAGE, PAGE)
        return {
            "counts": counts,
            "total": len(rows),
            "remark": self._disagreement(filters),
            "has_marks": self.marks.any(),
            "items": [self._card(row, chosen, marks) for row in page.tolist()],
            "review": self._review(counts["tp"], chosen, marks),
        }

    def drawing(self, query: Query, filters: Filters) -> dict[str, Any]:
        """The outlines in view or, if they are too many or too small, a heat map of those that are listed."""
        index, chosen = self._index, self._select(filters)
        shown = index.within(query.box) & (chosen.outcome != HIDDEN)
        if filters.scene is not None:
            shown &= index.scene == index.objects.scene_numbers[filters.scene]
        if np.count_nonzero(shown) <= MOST_OUTLINES:
            rows = np.flatnonzero(shown)
            reach = np.where(index.reach[rows] > 0, index.reach[rows], self._usual_reach)
            if not len(rows) or 2 * np.median(reach) >= _LEAST_PIXELS * query.pixel:
                return {"shapes": self._shapes(rows, chosen, query.pixel)}
        shown &= chosen.listed
        layers = np.array([0, 0, 1, 2, 0, 0])  # by outcome
        batches = (np.flatnonzero(shown[span]) + span.start for span in index.spans())
        points = ((index.x[at], index.y[at], layers[chosen.outcome[at]], None) for at in batches if len(at))
        return {"heat": heat_cells(query, points)}

    def details(self, name: str, filters: Filters) -> dict[str, Any]:
        """An object's card, its facts, and the outlines around it."""
        index, chosen = self._index, self._select(filters)
        row = index.row(name)
        card, scene = self._card(row, chosen, self.marks.by_row()), int(index.scene[row])
        near = np.flatnonzero(index.within(card["box"]))
        near = near[index.scene[near] == scene]
        apart = np.hypot(index.x[near] - index.x[row], index.y[near] - index.y[row])
        near = np.union1d(near[np.argsort(apart)[:_MOST_NEIGHBOURS]], [row])
        drawn = near[(chosen.outcome[near] != HIDDEN) | (near == row)]
        facts = index.values(row, "role", "id", "partner", "iou")
        partner = self._partner(row, facts, near)
        outline = index.outlines(np.array([row]))
        return card | {
            "role": facts["role"],
            "id": str(facts["id"]),
            "iou": facts["iou"],
            "partner_id": None if facts["partner"] is None else str(facts["partner"]),
            "partner": None if partner is None else self._card(partner, chosen, {}),
            "coordinate": self._layout.coordinate(point_on(outline), scene) if len(outline.xy) else None,
            "shapes": self._shapes(drawn, chosen, (card["box"][2] - card["box"][0]) / 1000),
        }

    def mark(self, name: str, filters: Filters, verdict: Verdict | None, random: bool) -> None:
        row, chosen = self._index.row(name), self._select(filters)
        if chosen.outcome[row] not in (FP, FN):
            raise InputError("review", "that object is no error", "mark a false alarm or a miss")
        card = self._card(row, chosen, {})
        properties = {key: card[key] for key in ("outcome", "kind")}
        properties |= self._index.values(row, "scene", "role", "id", "class", "score", "area")
        properties["object_id"] = properties.pop("id")  # GDAL would take `id` for a unique one
        self.marks.add(row, verdict, random, properties)

    def exported_marks(self, filters: Filters) -> dict[str, Any]:
        outcome = self._select(filters).outcome
        return self.marks.geojson((outcome == FP) | (outcome == FN))

    def _select(self, filters: Filters) -> FilteredRows:
        """The map, the gallery and its cards all ask with the same filters, so the last answer is kept."""
        marked = tuple(self.marks.by_row()) if filters.show == "marked" else ()
        for value, known in (
            (filters.label, self._index.classes),
            (filters.kind, [UNDER_THRESHOLD, *(kind.name.lower() for kind in Kind)]),
        ):
            if value is not None and value not in known:
                raise InputError(self._run.folder, f"it has no `{value}`", "clear the filters")
        in_region = self._in_region(filters)
        with self._lock:
            if self._recent is None or self._recent[0] != (filters, marked):
                chosen = select(self._index, filters, in_region, self._change, np.array(marked, np.int32))
                self._recent = (filters, marked), chosen
            return self._recent[1]

    def _in_region(self, filters: Filters) -> np.ndarray | None:
        region = filters.named_region
        return self._region_rows().get(region, np.empty(0, int)) if region else None

    def _disagreement(self, filters: Filters) -> str | None:
        if (rows := self._in_region(filters)) is None or not filters.named_region:
            return None
        outcome = self._index.outcome[rows]
        tp, fp, fn = (int(np.count_nonzero(outcome == wanted)) for wanted in (TP, FP, FN))
        return disagreement(
            self._run, "object", filters.named_region, [tp // 2, fp, fn]
        )  # a match is two rows

    def _card(self, row: int, chosen: FilteredRows, marks: dict[int, Mark]) -> dict[str, Any]:
        index, outcome = self._index, int(chosen.outcome[row])
        kind = Kind(index.kind[row]).name.lower() if index.kind[row] else None
        mark = marks.get(row) if outcome in (FP, FN) else None
        # An outline that was clipped to nothing has no place.
        x, y, reach = np.nan_to_num([index.x[row], index.y[row], index.reach[row]], posinf=0).tolist()
        half = max(reach * _CARD_MARGIN, self._usual_reach * _CARD_MARGIN * 1.2)
        return {
            "item": index.name(row),
            "scene": index.objects.scene_ids[index.scene[row]],
            "class": index.classes[index.label[row]],
            "outcome": STYLES[outcome],
            "kind": UNDER_THRESHOLD if outcome == FN and index.outcome[row] == TP else kind,
            "change": (None, "gained", "lost")[self._change[row]],
            "score": float(index.score[row]),
            "area": float(index.area[row]),
            "box": (x - half, y - half, x + half, y + half),
            "verdict": mark and mark.verdict,
        }

    def _partner(self, row: int, facts: dict[str, Any], near: np.ndarray) -> int | None:
        """The row of its match, or else of the neighbour that it overlaps most."""
        index = self._index
        if index.match[row] >= 0:
            return int(index.match[row])
        others = near[index.is_truth[near] != index.is_truth[row]].tolist()
        named = [other for other in others if index.values(other, "id")["id"] == facts["partner"]]
        return named[0] if len(named) == 1 else None

    def _shapes(self, rows: np.ndarray, chosen: FilteredRows, pixel: float) -> list[dict[str, Any]]:
        """Each ring is x and y in turn, to a fraction of a pixel of the screen."""
        index, shapes, marks = self._index, self._index.outlines(rows), self.marks.by_row()
        xy = self._layout.place(shapes.xy, np.repeat(index.scene[rows], np.diff(shapes.vertex_starts)))
        flat = xy.round(2 - int(np.floor(np.log10(pixel)))).ravel().tolist()
        rings = [flat[start:end] for start, end in pairwise((2 * shapes.ring_starts).tolist())]
        spans = pairwise(shapes.part_starts[shapes.shape_starts].tolist())
        match = index.match[rows]
        listed = chosen.listed[rows] | (chosen.listed[match] & (match >= 0))
        return [
            {
                "item": index.name(row),
                "outcome": STYLES[outcome],
                "listed": is_listed,
                "verdict": marks[row].verdict if row in marks and outcome in (FP, FN) else None,
                "rings": rings[first:end],
            }
            for row, outcome, is_listed, (first, end) in zip(
                rows.tolist(), chosen.outcome[rows].tolist(), listed.tolist(), spans, strict=True
            )
        ]

    def _review(self, tp: int, chosen: FilteredRows, marks: dict[int, Mark]) -> dict[str, Any]:
        """A sample ends at the first error that has no mark from the random order.

        What follows a skipped error is left out, since the hard cases are those that get skipped.
        """
        keys, samples, gaps = self._index.key, {}, []
        sampled = np.array([row for row, mark in marks.items() if mark.random], np.intp)
        marked = np.array(list(marks), np.intp)
        verdicts: Counter[Verdict | None] = Counter()
        for outcome in (FP, FN):
            waiting = chosen.having(outcome)
            errors, done = int(np.count_nonzero(waiting)), sampled[waiting[sampled]]
            verdicts.update(marks[row].verdict for row in marked[waiting[marked]].tolist())
            waiting[done] = False
            gaps.append(keys[waiting].min(initial=np.iinfo(np.uint64).max))
            found = Counter(marks[row].verdict for row in done[keys[done] < gaps[-1]].tolist())
            samples[STYLES[outcome]] = Verdicts(errors, found["model"], found["label"], found["unsure"])
        return {
            "marks": verdicts,
            "samples": {name: asdict(sample) for name, sample in samples.items()},
            "next": int(np.count_nonzero(chosen.listed[sampled] & (keys[sampled] < min(gaps)))),
            **corrected_rates(tp, samples["fp"], samples["fn"]),
        }
