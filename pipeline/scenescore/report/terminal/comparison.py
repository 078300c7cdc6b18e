"""A comparison of runs as tables for a terminal."""

from collections.abc import Iterator
from typing import Any

from scenescore.errors import printable
from scenescore.report.comparison_phrases import (
    DIGITS,
    difference_texts,
    dominance_text,
    lead_text,
    verdict_text,
    worth_showing,
)
from scenescore.report.phrases import APART
from scenescore.report.text import Row, number, short_names, text_table

MOST_SCENES = 3


def comparison_text(comparison: dict[str, Any]) -> str:
    blocks, names = [], short_names(comparison["overall"])
    for view in comparison["views"]:
        overall = [both[view] for both in comparison["overall"].values()]
        labels = comparison["labels"][view]
        paths = worth_showing(overall)
        blocks.append(f"{view.capitalize()} view: {lead_text(comparison, view)}")
        if len(overall) > 2:
            rows = [[labels[path], *(number(run[path], DIGITS) for run in overall)] for path in paths]
            blocks.append(text_table([["", *names.values()], *rows]))
        blocks += ["\n".join(_pair_lines(pair, view, paths, labels, names)) for pair in comparison["pairs"]]
    return printable("\n\n".join([*blocks, APART] if len(comparison["views"]) > 1 else blocks))


def _pair_lines(
    pair: dict[str, Any], view: str, paths: list[str], labels: dict[str, str], names: dict[str, str]
) -> Iterator[str]:
    compared = pair[view]
    rows: list[Row] = [["", names[pair["baseline"]], names[pair["other"]], "difference", "95% interval", ""]]
    for path in paths:
        entry = compared["differences"][path]
        sides = [number(entry[side], DIGITS) for side in ("baseline", "other")]
        rows.append([labels[path], *sides, *difference_texts(entry), verdict_text(entry)])
    yield f"{pair['other']} against {pair['baseline']}"
    yield text_table(rows)
    if reason := compared["interval_basis"]["reason"]:
        yield f"No intervals: {reason}."
    yield dominance_text(pair, view)
    if buildings := compared.get("buildings"):
        counts = "{gained:,} gained, {lost:,} lost, {both:,} found by both, {neither:,} by neither"
        yield f"Buildings: {counts.format(**buildings)}"
    scenes = short_names(scene["scene"] for scene in compared["scenes"][:MOST_SCENES])
    if scenes:
        yield (
            "Scenes that moved most:"
            if len(scenes) < MOST_SCENES
            else f"The {len(scenes)} scenes that moved most:"
        )
    for scene in compared["scenes"][:MOST_SCENES]:
        changes = [
            f"{labels.get(key, key)} {number(before)} to {number(scene['other'][key])}"
            for key, before in scene["baseline"].items()
            if before != scene["other"][key]
        ]
        yield f"  {scenes[scene['scene']]}: {', '.join(changes)}"
