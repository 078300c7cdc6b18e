"""The metrics of one or more runs as one table, with a row for each run, class, group or scene."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase

import numpy as np
import pyarrow as pa

from scenescore.errors import InputError, listing
from scenescore.results.comparison.buildings import paired_buildings
from scenescore.results.comparison.truth import (
    Pair,
    check_pixels,
    check_rules,
    check_valid_areas,
    with_same_ids,
)
from scenescore.results.flat import Columns, flat_columns, interval_names, pooled_columns
from scenescore.results.run_data import RunData
from scenescore.tables import number_column, optional_text_column

SCOPES = ("overall", "class", "group", "scene")
OVER_CLASSES = "AP, PR area, mean IoU and panoptic quality are means over the classes; the rest is pooled"
OF_SAMPLE = (
    "only the estimates hold for the population; other metrics are unweighted, over the sample's cells"
)


@dataclass(frozen=True)
class MetricTable:
    # `run`, `scope`, `tag` and `name` say whose row it is. `basis` numbers the sets of runs that can be
    # compared, if there are several, and `over_classes` says how a row combines several classes.
    labels: pa.Table
    metrics: pa.Table  # under their flat names
    chosen: list[str]  # the metrics that the user asked for, if any
    notes: list[str]  # what keeps the rows from being compared


def metric_table(runs: Mapping[str, RunData], rows: Sequence[str], columns: Sequence[str]) -> MetricTable:
    """The chosen metrics of some runs. Without `rows`, one run gives all its rows, and several one each."""
    rows = rows or (SCOPES if len(runs) == 1 else SCOPES[:1])
    bases, notes = _bases(runs)
    notes += _margin_notes(runs)
    labels, metrics, used = [], [], set(SCOPES)
    for name, run in runs.items():
        for scope, tag, names in _row_sets(run):
            positions, matched = _chosen_rows(rows, scope, tag, names)
            used |= matched
            if not positions:
                continue
            shared = {"run": name, "scope": scope, "tag": tag or None}
            texts = {key: [text] * len(positions) for key, text in shared.items()}
            texts["name"] = [names[position] or None for position in positions]
            if len(set(bases.values())) > 1:
                texts["basis"] = [str(bases[name])] * len(positions)
            if len(run.summary["classes"]) > 1:
                texts["over_classes"] = [None if scope == "class" else OVER_CLASSES] * len(positions)
            if run.config.get("sample"):
                texts["sample"] = [OF_SAMPLE] * len(positions)
            labels.append(pa.table({key: optional_text_column(column) for key, column in texts.items()}))
            metrics.append(pa.table(_row_metrics(run, scope, tag, positions)))
    if unknown := [row for row in rows if row not in used] or (not labels and rows):
        tags = sorted({tag for run in runs.values() for tag in run.summary["groups"]})
        fix = f"choose among {listing([*SCOPES, *tags], 20)}, or name a single row as in `scene=ID`"
        raise InputError("rows", f"no run has rows for `{unknown[0]}`", fix)
    table = pa.concat_tables(metrics, promote_options="permissive")
    chosen = _chosen_columns(columns, table.column_names)
    return MetricTable(pa.concat_tables(labels, promote_options="default"), table, chosen, notes)


def with_intervals(names: Sequence[str], known: Sequence[str]) -> list[str]:
    """The metrics, each followed by the ends of its interval if it has one."""
    present = set(known)
    ordered = (part for name in names for part in (name, *interval_names(name)) if part in present)
    return list(dict.fromkeys(ordered))


def _row_sets(run: RunData) -> Iterator[tuple[str, str, list[str]]]:
    yield "overall", "", [""]
    yield "class", "", list(run.summary["classes"])
    yield from (("group", tag, list(values)) for tag, values in run.summary["groups"].items())
    yield "scene", "", run.scenes.ids


def _chosen_rows(rows: Sequence[str], scope: str, tag: str, names: list[str]) -> tuple[list[int], set[str]]:
    """The positions of the names that `rows` asks for, and those of `rows` that asked."""
    whole = {row for row in rows if row in (scope, tag or scope)}
    wanted = set(rows)
    single = {row: at for at, name in enumerate(names) if (row := f"{tag or scope}={name}") in wanted}
    positions = range(len(names)) if whole else [single[row] for row in dict.fromkeys(rows) if row in single]
    return list(positions), whole | single.keys()


def _row_metrics(run: RunData, scope: str, tag: str, positions: list[int]) -> Columns:
    summary = run.summary
    if scope == "scene":
        which = number_column(np.array(positions))
        views = summary["run"]["views"]
        return flat_columns({view: run.scenes.table[view].combine_chunks().take(which) for view in views})
    if scope == "overall":
        return pooled_columns([summary["overall"]])
    pools = list((summary["groups"][tag] if scope == "group" else summary["classes"]).values())
    return pooled_columns([pools[position] for position in positions])


def _chosen_columns(patterns: Sequence[str], names: list[str]) -> list[str]:
    chosen = []
    for pattern in patterns:
        if not (found := [name for name in names if name == pattern or fnmatchcase(name, pattern)]):
            near = [name for name in names if name.partition("/")[2] == pattern]
            near = near or get_close_matches(pattern, names, n=3)
            fix = f"did you mean {' or '.join(near)}?" if near else "take a name from the heading of a CSV"
            raise InputError("columns", f"none of these rows has a value for `{pattern}`", fix)
        chosen += found
    return list(dict.fromkeys(chosen))


def _bases(runs: Mapping[str, RunData]) -> tuple[dict[str, int], list[str]]:
    """A number for each run, shared by those that can be compared, and notes on how the rest differ."""
    # Each basis is known by its first run in each view.
    firsts: list[dict[str, str]] = []
    bases, notes = {}, []
    for name, run in runs.items():
        causes = []
        for basis in firsts:
            try:
                notes += _check_alike(runs, basis, name)
                break
            except InputError as error:
                causes.append(f"{error.where}: {error.cause}")
        else:
            firsts.append({})
            notes += causes[:1]
        bases[name] = len(causes) + 1
        for view in run.summary["run"]["views"]:
            firsts[len(causes)].setdefault(view, name)
    if len(firsts) > 1:
        notes.insert(0, "Only rows of the same basis were scored on the same truth by the same rules")
    return bases, notes


def _margin_notes(runs: Mapping[str, RunData]) -> Iterator[str]:
    """These keys change only the metrics that they add, so they leave a run's basis as it is."""
    for key, metrics in (("boundary_width", "boundary IoU"), ("tolerance", "the relaxed rates")):
        given = {name: (run.config.get("pixel") or {}).get(key) for name, run in runs.items()}
        if len(set(filter(None, given.values()))) > 1:
            each = listing(f"{name} {value:g}" for name, value in given.items() if value)
            yield f"`pixel.{key}` differs ({each}), so {metrics} can't be compared"


def _check_alike(runs: Mapping[str, RunData], firsts: Mapping[str, str], name: str) -> list[str]:
    views, notes = [view for view in runs[name].summary["run"]["views"] if view in firsts], []
    if not views:
        raise InputError(f"{listing(set(firsts.values()))} and {name}", "they share no view", "")
    for view in views:
        names = firsts[view], name
        pair = Pair(names, (runs[names[0]], runs[name]))
        if any(f"{view}_ground" not in run.tables for run in pair.results):
            pair.refuse("one of them has no record of its truth", "")
        pair = Pair(names, (pair.results[0], with_same_ids(pair, view)))
        check_rules(pair, [view])
        if view == "pixel":
            check_pixels(pair)
        else:
            # `compare` can go by a threshold that both have, but a table shows each run at its own.
            ious = [[point["iou_threshold"] for point in run.overall(view)["at"]] for run in pair.results]
            if ious[0] != ious[1]:
                pair.refuse(f"`object.iou_thresholds` differs ({ious[0]} and {ious[1]})", "")
            notes += check_valid_areas(pair)
            paired_buildings({each: runs[each] for each in names})
    return notes
