"""report.html and curves.png of a run, and the same pair for a comparison of runs."""

import os
from pathlib import Path

from scenescore.inputs.plan import Plan
from scenescore.inputs.rasters import close_rasters
from scenescore.outputs.folder import open_folder, writing
from scenescore.outputs.report.object_errors import find_object_errors
from scenescore.outputs.report.pages import comparison_page, report_page
from scenescore.outputs.report.pixel_errors import find_pixel_errors
from scenescore.outputs.report.sources import open_sources
from scenescore.outputs.result import Result
from scenescore.outputs.stored import CURVES, REPORT, REPORT_FILES, read_result


def write_report(result: Result, folder: Path, plan: Plan | None) -> None:
    """Without a plan, the run is a stored one, and its inputs are looked up again for the chips."""
    from scenescore.outputs.plots import save_curves

    finders = {"pixel": find_pixel_errors, "object": find_object_errors}
    try:
        sources = open_sources(result, plan)
        errors = {view: finders[view](result, sources) for view in result.summary["run"]["views"]}
    finally:
        close_rasters()
    (folder / REPORT).write_text(report_page(result, errors, list(sources.remarks)), encoding="utf-8")
    save_curves(result, folder / CURVES)


def redraw(run_folder: str | os.PathLike) -> Path:
    """Draw a stored run again, and return the report's path."""
    result = read_result(run_folder)
    with open_folder(run_folder) as folder, writing(folder):
        folder.refuse_to_overwrite(REPORT_FILES)
        write_report(result, folder.staging, None)
        folder.publish(keep_others=True)
    return folder.path / REPORT


def write_comparison(comparison: dict, results: dict[str, Result], folder: Path) -> None:
    from scenescore.outputs.plots import save_comparison

    (folder / "comparison.html").write_text(comparison_page(comparison, results), encoding="utf-8")
    save_comparison(results, comparison["views"], folder / "comparison.png")
