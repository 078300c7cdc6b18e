"""comparison.html and comparison.png."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from scenescore.errors import InputError
from scenescore.report import comparison_phrases, series
from scenescore.report.html.changed_buildings import find_changes
from scenescore.report.html.pages import render_page
from scenescore.report.html.script_data import NAME_LENGTH, chart_data, curve_data
from scenescore.report.html.sources import Sources, open_sources
from scenescore.report.plots import save_comparison
from scenescore.report.text import short_names
from scenescore.report.thresholds import ShortThresholds
from scenescore.results.comparison.runs import MOST_SCENES, Comparison
from scenescore.results.run_data import RunData
from scenescore.scenes.scene import Plan

PICTURED_PAIRS = 3  # so that the page stays small enough to mail


def write_comparison(
    comparison: Comparison, folder: Path, find_inputs: Callable[[RunData], Plan | InputError]
) -> None:
    summary, runs, buildings = comparison
    sources: dict[str, Sources] = {}
    changes = {}
    for pair in summary["pairs"][:PICTURED_PAIRS] if buildings else ():
        names = pair["baseline"], pair["other"]
        if buildings and (pair["object"]["buildings"]["gained"] or pair["object"]["buildings"]["lost"]):
            sources |= {n: open_sources(runs[n], find_inputs(runs[n])) for n in names if n not in sources}
            changes[names] = find_changes(buildings, {name: (runs[name], sources[name]) for name in names})
    remarks = list(dict.fromkeys(remark for each in sources.values() for remark in each.remarks))
    page = render_page(
        "comparison",
        ("charts", "chips", "comparison"),
        {view: _curves(runs, view) for view in summary["views"]},
        comparison=summary,
        runs=runs,
        names=short_names(runs, NAME_LENGTH),
        scene_names=short_names((scene for run in runs.values() for scene in run.scenes.ids), NAME_LENGTH),
        changes=changes,
        remarks=remarks,
        phrases=comparison_phrases,
        MOST_SCENES=MOST_SCENES,
    )
    (folder / "comparison.html").write_text(page, encoding="utf-8")
    save_comparison(runs, summary["views"], folder / "comparison.png")


def _curves(runs: Mapping[str, RunData], view: str) -> dict[str, Any]:
    curves, names = series.overall_curves(runs, view), short_names(runs, NAME_LENGTH)
    drawn = [
        curve_data(names[name], curve, ShortThresholds(runs[name], view), curve.metrics.get("min_score"))
        for name, curve in curves.items()
    ]
    return {**chart_data(view, list(curves.values())), "curves": drawn}
