"""Stored runs side by side: paired differences, dominance, and the scenes and buildings that moved."""

import os
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from scenescore.curves import Curve
from scenescore.errors import InputError, listing
from scenescore.results.comparison.buildings import Buildings, paired_buildings
from scenescore.results.comparison.ious import OTHER_FIRST_IOU, at_ious, iou_notes, ious_of, shared_ious
from scenescore.results.comparison.metrics import boundary_widths, compared_metrics, differences
from scenescore.results.comparison.truth import (
    Pair,
    check_pixels,
    check_rules,
    check_valid_areas,
    shift_notes,
    with_same_ids,
)
from scenescore.results.metric_names import metric_label, metric_value
from scenescore.results.run_data import RunData
from scenescore.results.run_names import named_runs
from scenescore.results.scene_rows import SceneRows
from scenescore.results.summary import FORMAT, TRUTH_KEYS, VIEWS
from scenescore.stats.dominance import dominance, ends_sooner

MOST_RUNS, MOST_SCENES = 12, 10
# As a share of the scores' range, since the lowest scores of two models never quite agree.
FLOOR_TOLERANCE = 0.02


class Comparison(NamedTuple):
    summary: dict[str, Any]  # as comparison.json holds it
    runs: dict[str, RunData]
    buildings: Buildings | None  # in the object view


def compare_runs(runs: Sequence[str | os.PathLike | RunData]) -> Comparison:
    """Every pair of the runs, with the earlier as the baseline."""
    results = _named(runs)
    views: list[str] = [view for view in VIEWS if all(result.overall(view) for result in results.values())]
    if not views:
        their_views = "; ".join(
            f"{name} has {' and '.join(r.summary['run']['views'])}" for name, r in results.items()
        )
        raise InputError(
            listing(results), f"they share no view: {their_views}", "run them with the same `views`"
        )
    for name, result in results.items():
        if any(f"{view}_{table}" not in result.tables for view in views for table in ("blocks", "ground")):
            raise InputError(
                result.folder or name, "it lacks the tables that pair runs", "run its config again"
            )

    notes, why_no_outcomes = list(_notes(results, views)), None
    if "object" in views:
        ious = shared_ious(results)
        notes += iou_notes(results, ious)
        if any(ious_of(result)[0] != ious[0] for result in results.values()):
            why_no_outcomes = OTHER_FIRST_IOU
        results = {name: at_ious(result, ious) for name, result in results.items()}
    pairs = _pairs(results, views[0])
    for pair in pairs:
        check_rules(pair, views)
        notes += shift_notes(pair)
        if "pixel" in views:
            check_pixels(pair)
        if "object" in views:
            notes += check_valid_areas(pair)
    # Pairing the buildings also proves that the truth is the same, so it is done even if they aren't shown.
    buildings = paired_buildings(results) if "object" in views else None
    buildings = None if why_no_outcomes else buildings
    paths = {view: compared_metrics(results, view) for view in views}

    def entry(pair: Pair) -> dict[str, Any]:
        each = {v: _view(pair, v, paths[v], why_no_outcomes if v == "object" else None) for v in views}
        if "object" in views:
            each["object"]["buildings"] = buildings and buildings.counts(*pair.names)
        return {"baseline": pair.names[0], "other": pair.names[1], **dict.fromkeys(VIEWS), **each}

    def values(result: RunData) -> dict[str, Any]:
        each = {v: {path: metric_value(result.overall(v), path) for path in paths[v]} for v in views}
        return {**dict.fromkeys(VIEWS), **each}

    comparison = {
        "format": FORMAT,
        "runs": [
            {"name": name, "folder": r.folder and os.path.abspath(r.folder)} for name, r in results.items()
        ],
        "views": views,
        "labels": {view: _labels(results, view, paths[view]) for view in views},
        "overall": {name: values(result) for name, result in results.items()},
        "pairs": list(map(entry, pairs)),
        "notes": notes,
    }
    return Comparison(comparison, results, buildings)


def _pairs(results: dict[str, RunData], view: str) -> list[Pair]:
    first = next(iter(results))
    alike = {
        name: with_same_ids(Pair((first, name), (results[first], r)), view) for name, r in results.items()
    }
    return [
        Pair((earlier, later), (alike[earlier], alike[later])) for earlier, later in combinations(alike, 2)
    ]


def _labels(results: dict[str, RunData], view: str, paths: list[str]) -> dict[str, str]:
    """Each metric's heading, with its unit in a run that has it."""
    runs = list(results.values())
    having = (max(runs, key=lambda r: metric_value(r.overall(view), path) is not None) for path in paths)
    return {
        path: metric_label(path, run.overall(view), len(run.summary["classes"]) > 1)
        for path, run in zip(paths, having, strict=True)
    }


def _named(runs: Sequence[str | os.PathLike | RunData]) -> dict[str, RunData]:
    runs = [runs] if isinstance(runs, str | os.PathLike | RunData) else list(runs)
    if not 2 <= len(runs) <= MOST_RUNS:
        raise InputError(
            "compare", f"it takes 2 to {MOST_RUNS} runs, and got {len(runs)}", "list their folders"
        )
    return named_runs(runs)


def _view(pair: Pair, view: str, paths: list[str], why_no_outcomes: str | None) -> dict[str, Any]:
    found = differences(pair.results, view, paths, why_no_outcomes)
    leader = shorter = None
    if found["differences"]["average_precision"]["difference"] is not None:
        baseline, other = (_overall_curve(result, view) for result in pair.results)
        truths = pair.results[0].overall(view)[TRUTH_KEYS[view]]
        leader = dominance(baseline, other, truths)
        shorter = ends_sooner(baseline, other, truths) if leader == "neither" else None
    scenes = [] if why_no_outcomes else _moved_scenes(pair, view)
    return {**found, "dominance": leader, "ends_sooner": shorter, "scenes": scenes}


def _overall_curve(result: RunData, view: str) -> Curve:
    wanted = pc.field("scope") == "overall"
    if view == "object" and (iou := result.overall(view)["at"][0]["iou_threshold"]):
        wanted &= pc.field("iou_threshold") == iou
    curve = result.tables[f"{view}_curves"].filter(wanted)
    return Curve(*(curve[name].to_numpy() for name in ("threshold", "tp", "fp")))


def _moved_scenes(pair: Pair, view: str) -> list[dict[str, Any]]:
    """The scenes that changed most, ranked by the change in their errors.

    That weighs scenes as pooling does, and includes background scenes.
    """
    names = sorted(pair.results[0].scenes.ids)
    before, after = (_scene_metrics(run.scenes, view) for run in pair.results)
    change = after["errors"] - before["errors"]
    errors, precision = (
        np.abs(np.nan_to_num(after[key] - before[key])) for key in ("errors", "average_precision")
    )
    moved = np.flatnonzero(((errors > 0) | (precision > 0)) & (len(names) > 1))

    def plain(value: float, kind: type = float) -> Any:
        return None if np.isnan(value) else kind(value)

    def row(columns: dict[str, np.ndarray], at: int) -> dict[str, Any]:
        return {key: plain(values[at], int if key == "errors" else float) for key, values in columns.items()}

    return [
        {
            "scene": names[at],
            "baseline": row(before, at),
            "other": row(after, at),
            "change": plain(change[at], int),
        }
        for at in moved[np.lexsort((-precision[moved], -errors[moved]))][:MOST_SCENES].tolist()
    ]


def _scene_metrics(scenes: SceneRows, view: str) -> dict[str, np.ndarray]:
    """In the order of the scenes' ids."""
    order = sorted(range(len(scenes)), key=scenes.ids.__getitem__)
    errors, precision = scenes.errors(view)
    columns = {"errors": errors, "f1": scenes.values(view, "at", "f1"), "average_precision": precision}
    return {key: values[order] for key, values in columns.items()}


def _score_range(result: RunData) -> tuple[float, float] | None:
    spans = (pc.min_max(batch["score"]).as_py() for batch in result.tables.batches("objects", ["score"]))
    scores = [score for span in spans for score in span.values() if score is not None]
    return (min(scores), max(scores)) if scores else None


def _notes(results: dict[str, RunData], views: list[str]) -> Iterator[str]:
    def each(values: dict[str, Any]) -> str:
        return ", ".join(
            f"{name} {'none' if value is None else f'{value:.3g}'}" for name, value in values.items()
        )

    overall: dict[str, Any] = {name: result.summary["overall"] for name, result in results.items()}
    for view in VIEWS:
        if view not in views and (having := [name for name in results if overall[name][view]]):
            yield f"The {view} view is left out, as it was run only in {listing(having)}"
    if "pixel" in views and len(boundary_widths(results)) > 1:
        yield "`pixel.boundary_width` differs, so boundary IoU is left out"
    cuts = {}
    if "pixel" in views:
        cuts["pixel.thresholds"] = {
            name: both["pixel"]["at"][0]["threshold"] if both["pixel"]["at"] else None
            for name, both in overall.items()
        }
    if "object" in views:
        cuts["object.min_score"] = {name: both["object"]["min_score"] for name, both in overall.items()}
    for key, values in cuts.items():
        if len(set(values.values())) > 1:
            yield f"`{key}` differs ({each(values)}), so precision, recall and F1 are each run's at its own"
    if "object" in views:
        ranges = {name: span for name, result in results.items() if (span := _score_range(result))}
        floors = {name: span[0] for name, span in ranges.items()}
        if len(floors) > 1:
            low, high = min(floors.values()), max(span[1] for span in ranges.values())
            if max(floors.values()) - low > FLOOR_TOLERANCE * (high - low):
                yield (
                    f"The score floors differ ({each(floors)}). A model cut off at a higher score has a "
                    "shorter curve, which costs it AP and recall; export all with the same low floor"
                )
