"""Stored runs side by side: paired differences, dominance, and the scenes and buildings that moved."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from scenescore.analysis.dominance import dominance
from scenescore.analysis.influence import estimates, stored_influences
from scenescore.analysis.intervals import paired_intervals
from scenescore.errors import InputError, listing
from scenescore.outputs.comparison_truth import (
    TRUTH_KEYS,
    Pair,
    check_object_ground,
    check_pixels,
    check_rules,
    paired_truths,
    with_same_ids,
)
from scenescore.outputs.folder import open_folder, writing
from scenescore.outputs.result import Result
from scenescore.outputs.stored import FORMAT, SUMMARY, json_bytes, read_result
from scenescore.outputs.summary import VIEWS
from scenescore.results import Metrics
from scenescore.tables import table_of, text_column

COMPARISON, BUILDINGS = "comparison.json", "buildings.parquet"
MOST_RUNS, MOST_SCENES = 12, 10
FLOOR_TOLERANCE = 0.02  # of the scores' range: the lowest scores of two models never quite agree


def compare_runs(
    runs: Sequence[str | os.PathLike | Result],
    output: str | os.PathLike | None = None,
    overwrite: bool = False,
) -> dict:
    """Every pair of the runs, the earlier as the baseline. With `output`, also write a folder of results."""
    results = _named(runs)
    views = [view for view in VIEWS if all(result.summary["overall"][view] for result in results.values())]
    if not views:
        own = "; ".join(
            f"{name} has {' and '.join(r.summary['run']['views'])}" for name, r in results.items()
        )
        raise InputError(listing(results), f"they share no view: {own}", "run them with the same `views`")
    for name, result in results.items():
        if any(f"{view}_{table}" not in result.tables for view in views for table in ("blocks", "ground")):
            raise InputError(
                result.folder or name, "it lacks the tables that pair runs", "run its config again"
            )

    first = next(iter(results))
    alike = {
        name: with_same_ids(Pair((first, name), (results[first], r)), views[0]) for name, r in results.items()
    }
    pairs = [Pair((one, other), (alike[one], alike[other])) for one, other in combinations(results, 2)]
    notes = list(_notes(results, views))
    for pair in pairs:
        check_rules(pair, views)
        if "pixel" in views:
            check_pixels(pair)
        if "object" in views:
            notes += check_object_ground(pair)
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
            name: {
                view: estimates(r.summary["overall"][view], view) if view in views else None for view in VIEWS
            }
            for name, r in results.items()
        },
        "pairs": [_entry(pair, views, truths) for pair in pairs],
        "notes": notes,
    }
    if output is not None:
        _write(comparison, results, truths, Path(output), overwrite)
    return comparison


def _named(runs: Sequence[str | os.PathLike | Result]) -> dict[str, Result]:
    """By the shortest ends of their paths that tell them apart."""
    runs = [runs] if isinstance(runs, str | os.PathLike | Result) else list(runs)
    if not 2 <= len(runs) <= MOST_RUNS:
        raise InputError(
            "compare", f"it takes 2 to {MOST_RUNS} runs, and got {len(runs)}", "list their folders"
        )
    results = [run if isinstance(run, Result) else read_result(run) for run in runs]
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
    each = {view: _view(pair, view) if view in views else None for view in VIEWS}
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


def _view(pair: Pair, view: str) -> Metrics:
    overall = [result.summary["overall"][view] for result in pair.results]
    before, after = (estimates(metrics, view) for metrics in overall)
    gaps = {metric: _gap(before[metric], after[metric]) for metric in before}
    one, other = (stored_influences(result.tables[f"{view}_blocks"]) for result in pair.results)
    paired = paired_intervals(one, other, gaps)
    differences = {}
    for metric, gap in gaps.items():
        limits = (paired["interval"] or {}).get(metric)
        sides = {"baseline": before[metric], "other": after[metric]}
        differences[metric] = {
            **sides,
            "difference": gap,
            "interval": limits,
            "verdict": limits and _verdict(*limits),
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


def _overall_curve(result: Result, view: str) -> tuple[np.ndarray, np.ndarray]:
    wanted = pc.field("scope") == "overall"
    if view == "object" and (iou := result.summary["overall"][view]["at"][0]["iou_threshold"]):
        wanted &= pc.field("iou_threshold") == iou
    curve = result.tables[f"{view}_curves"].filter(wanted)
    return curve["tp"].to_numpy(), curve["fp"].to_numpy()


def _moved_scenes(pair: Pair, view: str) -> list[Metrics]:
    """By the change in errors, which weighs scenes as pooling does and lets background scenes in."""

    def figures(result: Result, scene: str) -> Metrics:
        metrics = result.summary["scenes"][scene][view]
        own, at = estimates(metrics, view), metrics["at"]
        errors = at[0]["fp"] + at[0]["fn"] if at else None
        return {"errors": errors, "f1": own["f1"], "average_precision": own["average_precision"]}

    names, moved = sorted(pair.results[0].summary["scenes"]), []
    for scene in names if len(names) > 1 else ():
        before, after = (figures(result, scene) for result in pair.results)
        change = _gap(before["errors"], after["errors"])
        size = abs(change or 0), abs(_gap(before["average_precision"], after["average_precision"]) or 0)
        if any(size):
            moved.append((size, {"scene": scene, "baseline": before, "other": after, "change": change}))
    return [entry for _, entry in sorted(moved, key=lambda item: item[0], reverse=True)[:MOST_SCENES]]


def _found(truths: pa.Table) -> np.ndarray:
    return pc.equal(truths["outcome"], "tp").to_numpy()


def _changed_buildings(truths: dict[str, pa.Table]) -> pa.Table:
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


def _notes(results: dict[str, Result], views: list[str]) -> Iterator[str]:
    def each(values: dict[str, Any]) -> str:
        return ", ".join(
            f"{name} {'none' if value is None else f'{value:.3g}'}" for name, value in values.items()
        )

    overall = {name: result.summary["overall"] for name, result in results.items()}
    for view in VIEWS:
        if view not in views and (having := [name for name in results if overall[name][view]]):
            yield f"The {view} view is left out, as it was run only in {listing(having)}"
    cuts = {}
    if "pixel" in views:
        cuts["pixel.thresholds"] = {
            name: own["pixel"]["at"][0]["threshold"] if own["pixel"]["at"] else None
            for name, own in overall.items()
        }
    if "object" in views:
        cuts["object.min_score"] = {name: own["object"]["min_score"] for name, own in overall.items()}
    for key, values in cuts.items():
        if len(set(values.values())) > 1:
            yield f"`{key}` differs ({each(values)}), so precision, recall and F1 are each run's at its own"
    if "object" in views:
        ranges = {
            name: pc.min_max(result.tables["objects"]["score"]).as_py() for name, result in results.items()
        }
        floors = {name: own["min"] for name, own in ranges.items() if own["min"] is not None}
        if len(floors) > 1:
            low, high = min(floors.values()), max(ranges[name]["max"] for name in floors)
            if max(floors.values()) - low > FLOOR_TOLERANCE * (high - low):
                yield (
                    f"The score floors differ ({each(floors)}). A model cut off at a higher score has a "
                    "shorter curve, which costs it AP and recall; export all with the same low floor"
                )


def _write(
    comparison: dict, results: dict[str, Result], truths: dict[str, pa.Table], output: Path, overwrite: bool
) -> None:
    from scenescore.outputs.report import write_comparison

    if os.path.lexists(output / SUMMARY):
        raise InputError(output, "it holds a run", "give the comparison a folder of its own")
    with open_folder(output, "compare", overwrite) as folder, writing(folder):
        if truths:
            with (folder.staging / BUILDINGS).open("wb") as file:
                pq.write_table(_changed_buildings(truths), file)
        write_comparison(comparison, results, folder.staging)
        (folder.staging / COMPARISON).write_bytes(json_bytes(comparison))
        folder.publish()
