"""report.html and curves.png of a run, and the same pair for a comparison of runs."""

import os
from pathlib import Path

from scenescore.inputs.plan import Plan
from scenescore.inputs.rasters import close_rasters
from scenescore.io.session import open_session
from scenescore.outputs.folder import open_folder, writing
from scenescore.outputs.report.object_errors import find_object_errors
from scenescore.outputs.report.pages import comparison_page, report_page
from scenescore.outputs.report.pixel_errors import find_pixel_errors
from scenescore.outputs.report.sources import open_sources
from scenescore.outputs.result import Result
from scenescore.outputs.stored import CURVES, REPORT, REPORT_FILES, read_result

_EARLIER_REPORT = "report-earlier.html"
_MISSING_PICTURES = b'<section class="notes" id="remarks">'


def write_report(result: Result, folder: Path, plan: Plan | None) -> list[str]:
    """Without a plan, the run is a stored one, and its inputs are looked up again for the chips.

    Returns the reasons for any pictures that are missing.
    """
    from scenescore.outputs.plots import save_curves

    finders = {"pixel": find_pixel_errors, "object": find_object_errors}
    try:
        sources = open_sources(result, plan)
        errors = {view: finders[view](result, sources) for view in result.summary["run"]["views"]}
    finally:
        close_rasters()
    (folder / REPORT).write_text(report_page(result, errors, list(sources.remarks)), encoding="utf-8")
    save_curves(result, folder / CURVES)
    return list(sources.remarks)


def redraw(run_folder: str | os.PathLike, overwrite: bool) -> tuple[Path, list[str]]:
    """Draw a stored run again. Returns the report's path, and notes on what it lacks."""
    result = read_result(run_folder)
    with open_folder(run_folder, "run", overwrite) as folder, writing(folder), open_session():
        folder.refuse_to_overwrite(REPORT_FILES)
        notes = [f"some pictures are missing: {why}" for why in write_report(result, folder.staging, None)]
        page = folder.path / REPORT
        if notes and page.is_file() and _MISSING_PICTURES not in (earlier := page.read_bytes()):
            (folder.staging / _EARLIER_REPORT).write_bytes(earlier)
            notes.append(f"the earlier page, which has its pictures, is kept as {_EARLIER_REPORT}")
        folder.publish(partial=True)
    return page, notes


def write_comparison(comparison: dict, results: dict[str, Result], folder: Path) -> None:
    from scenescore.outputs.plots import save_comparison

    (folder / "comparison.html").write_text(comparison_page(comparison, results), encoding="utf-8")
    save_comparison(results, comparison["views"], folder / "comparison.png")
