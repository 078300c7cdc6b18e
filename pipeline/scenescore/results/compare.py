"""Stored runs side by side: paired differences, dominance, and the scenes and buildings that moved."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scenescore.curves import Curve
from scenescore.errors import InputError, listing
from scenescore.results.compare_truth import (
    Pair,
    check_pixels,
    check_rules,
    check_valid_areas,
    paired_truths,
    with_same_ids,
)
from scenescore.results.run_data import RunData
from scenescore.results.scene_rows import SceneRows
from scenescore.results.stored import read_run
from scenescore.results.summary import FORMAT, TRUTH_KEYS, VIEWS
from scenescore.stats.bootstrap import paired_intervals
from scenescore.stats.dominance import dominance
from scenescore.stats.influence import estimates, stored_influences
from scenescore.tables import table_of, text_column

MOST_RUNS, MOST_SCENES = 12, 10
# As a share of the scores' range, since the lowest scores of two models never quite agree.
FLOOR_TOLERANCE = 0.02


class Comparison(NamedTuple):
    summary: dict[str, Any]  # as comparison.json holds it
    runs: dict[str, RunData]
    truths: dict[str, pa.Table]  # each run's counted truths, with the same building in the same row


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

    first = next(iter(results))
    alike = {
        name: with_same_ids(Pair((first, name), (results[first], r)), views[0]) for name, r in results.items()
    }
    pairs = [
        Pair((earlier, other), (alike[earlier], alike[other])) for earlier, other in combinations(results, 2)
    ]
    notes = list(_notes(results, views))
    for pair in pairs:
        check_rules(pair, views)
        if "pixel" in views:
            check_pixels(pair)
        if "object" in views:
            notes += check_valid_areas(pair)
    truths: dict[str, pa.Table] = {}  # each run's, row for row with the first run's
    for pair in pairs[: len(results) - 1] if "object" in views else ():
        truths.update(zip(pair.names, paired_truths(pair), strict=True))
    comparison = {
        "format": FORMAT,
        "runs": [
            {"name": name, "folder": r.folder and os.path.abspath(r.folder)} for name, r in results.items()
        ],
        "views": views,
        "overall": {
            name: {view: estimates(r.overall(view), view) if view in views else None for view in VIEWS}
            for name, r in results.items()
        },
        "pairs": [_entry(pair, views, truths) for pair in pairs],
        "notes": notes,
    }
    return Comparison(comparison, results, truths)


def _named(runs: Sequence[str | os.PathLike | RunData]) -> dict[str, RunData]:
    """Name each run by the shortest end of its path that tells it from the others."""
    runs = [runs] if isinstance(runs, str | os.PathLike | RunData) else list(runs)
    if not 2 <= len(runs) <= MOST_RUNS:
        raise InputError(
            "compare", f"it takes 2 to {MOST_RUNS} runs, and got {len(runs)}", "list their folders"
        )
    results = [run if isinstance(run, RunData) else read_run(run) for run in runs]
    paths = [
        Path(os.path.abspath(result.folder)).parts if result.folder else (f"run {number}",)
        for number, result in enumerate(results, start=1)
    ]
    depth = 1
    while len({path[-depth:] for path in paths}) < len(set(paths)):
        depth += 1
    names = [os.path.join(*path[-depth:]) for path in paths]
    counts = Counter(names)
    names = [
        name if counts[name] == 1 else f"{name} ({number})" for number, name in enumerate(names, start=1)
    ]
    return dict(zip(names, results, strict=True))


def _entry(pair: Pair, views: list[str], truths: dict[str, pa.Table]) -> dict[str, Any]:
    each: dict[str, Any] = {view: _view(pair, view) if view in views else None for view in VIEWS}
    if objects := each["object"]:
        before, after = (_found(truths[name]) for name in pair.names)
        kinds = {
            "gained": after & ~before,
            "lost": before & ~after,
            "both": before & after,
            "neither": ~before & ~after,
        }
        objects["buildings"] = {kind: int(which.sum()) for kind, which in kinds.items()}
    return {"baseline": pair.names[0], "other": pair.names[1], **each}


def _view(pair: Pair, view: str) -> dict[str, Any]:
    overall = [result.overall(view) for result in pair.results]
    before, after = (estimates(metrics, view) for metrics in overall)
    gaps = {metric: _gap(before[metric], after[metric]) for metric in before}
    baseline, other = (stored_influences(result.tables[f"{view}_blocks"]) for result in pair.results)
    paired = paired_intervals(baseline, other, gaps)
    differences = {}
    for metric, gap in gaps.items():
        interval = (paired["interval"] or {}).get(metric)
        sides = {"baseline": before[metric], "other": after[metric]}
        differences[metric] = {
            **sides,
            "difference": gap,
            "interval": interval,
            "verdict": interval and _verdict(*interval),
        }
    truths = overall[0][TRUTH_KEYS[view]]
    has_curves = gaps["average_precision"] is not None
    curves = [_overall_curve(result, view) for result in pair.results]
    return {
        "differences": differences,
        "interval_basis": paired["interval_basis"],
        "dominance": dominance(curves[0], curves[1], truths) if has_curves else None,
        "scenes": _moved_scenes(pair, view),
    }


def _verdict(low: float, high: float) -> str:
    return "better" if low > 0 else "worse" if high < 0 else "same" if low == high else "unclear"


def _gap(before: float | None, after: float | None) -> float | None:
    return None if before is None or after is None else after - before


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


def _found(truths: pa.Table) -> np.ndarray:
    return pc.equal(truths["outcome"], "tp").to_numpy()


def changed_buildings(truths: dict[str, pa.Table]) -> pa.Table:
    """GeoParquet: for each pair, the buildings that only one run finds."""
    footprints, pieces = next(iter(truths.values())), []
    for baseline, other in combinations(truths, 2):
        gained = _found(truths[other])
        rows = np.flatnonzero(_found(truths[baseline]) != gained)
        columns = {
            "baseline": text_column([baseline], np.zeros_like(rows)),
            "other": text_column([other], np.zeros_like(rows)),
            "change": text_column(["lost", "gained"], gained[rows]),
            **{name: footprints[name].take(rows) for name in ("scene", "id", "class", "area")},
            "baseline_iou": truths[baseline]["iou"].take(rows),
            "other_iou": truths[other]["iou"].take(rows),
            "geometry": footprints["geometry"].take(rows),
        }
        pieces.append(table_of(columns))
    return pa.concat_tables(pieces).replace_schema_metadata(footprints.schema.metadata)


def _notes(results: dict[str, RunData], views: list[str]) -> Iterator[str]:
    def each(values: dict[str, Any]) -> str:
        return ", ".join(
            f"{name} {'none' if value is None else f'{value:.3g}'}" for name, value in values.items()
        )

    overall: dict[str, Any] = {name: result.summary["overall"] for name, result in results.items()}
    for view in VIEWS:
        if view not in views and (having := [name for name in results if overall[name][view]]):
            yield f"The {view} view is left out, as it was run only in {listing(having)}"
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
        ranges = {
            name: pc.min_max(result.tables["objects"]["score"]).as_py() for name, result in results.items()
        }
        floors = {name: span["min"] for name, span in ranges.items() if span["min"] is not None}
        if len(floors) > 1:
            low, high = min(floors.values()), max(ranges[name]["max"] for name in floors)
            if max(floors.values()) - low > FLOOR_TOLERANCE * (high - low):
                yield (
                    f"The score floors differ ({each(floors)}). A model cut off at a higher score has a "
                    "shorter curve, which costs it AP and recall; export all with the same low floor"
                )
