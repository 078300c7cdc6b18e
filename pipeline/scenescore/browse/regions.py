"""What lies in each region."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from scenescore.browse.index import ObjectIndex
from scenescore.browse.query import COUNTS
from scenescore.config.loading import load_config
from scenescore.execution.memory import return_free_memory
from scenescore.geometry.grid import Georef
from scenescore.geometry.measure import measure
from scenescore.objects.matched import TP
from scenescore.objects.regions import BETWEEN_NAMES, COLUMN_PREFIX
from scenescore.results.regions import Level, region_levels, region_names
from scenescore.results.run_data import RunData
from scenescore.scenes.regions import read_regions
from scenescore.stages.summarize.region_outlines import outline_table


def stored_levels(run: RunData) -> dict[str, Level]:
    """A run of format 1 stored no outlines, so its file of regions is read again."""
    if "regions" not in run.tables and (regions := load_config(run.config).regions):
        table = outline_table(read_regions(regions)[0], run.summary["groups"])
        run = replace(run, tables=run.tables | {"regions": table})
    return region_levels(run)


def region_outline(levels: dict[str, Level], region: tuple[str, str]) -> Level | None:
    level, name = levels.get(region[0]), region[1]
    if level is None or name not in level.names:
        return None
    return Level([name], level.shapes.take(np.array([level.names.index(name)])), level.crs)


def region_rows(run: RunData, index: ObjectIndex) -> dict[tuple[str, str], np.ndarray]:
    """By level and name, the rows that the run counted there."""
    if not any(name.startswith(COLUMN_PREFIX) for name in index.objects.schema.names):
        return _rows_by_outline(run, index)
    found: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
    levels = {level: set(names) for level, names in region_names(run).items()}
    for group, span in zip(index.objects.groups(), index.spans(), strict=True):
        for level, names in levels.items():
            texts: dict[str, int] = defaultdict(count(1).__next__)
            codes = group.mapped(COLUMN_PREFIX + level, texts.__getitem__)
            order = np.argsort(codes, kind="stable").astype(np.int32)
            parts = np.split(order + span.start, np.searchsorted(codes[order], np.arange(len(texts)) + 1))
            for text, rows in zip(texts, parts[1:], strict=True):
                for name in [text] if text in names else text.split(BETWEEN_NAMES):
                    found[level, name].append(rows)
    return {region: np.sort(np.concatenate(parts)) for region, parts in found.items()}


def _rows_by_outline(run: RunData, index: ObjectIndex) -> dict[tuple[str, str], np.ndarray]:
    """For a run of format 1, whose objects name no region."""
    levels, georef = stored_levels(run), Georef(index.objects.crs)
    found: dict[tuple[str, str], list[np.ndarray]] = defaultdict(list)
    for span in index.spans():
        rows = (np.flatnonzero(index.is_truth[span] | (index.outcome[span] != TP)) + span.start).astype(
            np.int32
        )
        points = measure(index.outlines(rows)).centroid
        for column, level in levels.items():
            held = level.holding(points, georef)
            order = np.argsort(held.sets, kind="stable")
            present, starts = np.unique(held.sets[order], return_index=True)
            for number, inside in zip(present, np.split(rows[held.rows[order]], starts[1:]), strict=False):
                found[column, level.names[number]] += inside, index.match[inside[index.outcome[inside] == TP]]
        return_free_memory()
    return {region: np.concatenate(parts) for region, parts in found.items()}


def disagreement(run: RunData, view: str, region: tuple[str, str], found: Sequence[int]) -> str | None:
    """A remark for the page, if the TP, FP and FN found in a region aren't those that the run has."""
    metrics: Any = run.summary["groups"][region[0]][region[1]].get(view)
    stored = [metrics["at"][0][name] if metrics else 0 for name in COUNTS]
    if stored == list(found):
        return None
    cause = "some lie on its border" if "regions" in run.tables else "the file of regions may have changed"
    then, now = (" / ".join(f"{each:,}" for each in counts) for counts in (stored, found))
    return f"The run counted TP / FP / FN of {then} in {region[1]}, but {now} are found there now: {cause}."
