"""report.html and curves.png of a run."""

from pathlib import Path

from scenescore.errors import InputError
from scenescore.io.session import open_session as open_session
from scenescore.report.html.object_errors import find_object_errors
from scenescore.report.html.pages import report_page
from scenescore.report.html.pixel_errors import find_pixel_errors
from scenescore.report.html.sources import open_sources
from scenescore.report.plots import save_curves
from scenescore.results.folder import open_folder as open_folder
from scenescore.results.folder import writing as writing
from scenescore.results.run_data import RunData
from scenescore.results.stored import CURVES, REPORT
from scenescore.results.stored import REPORT_FILES as REPORT_FILES
from scenescore.results.stored import read_run as read_run
from scenescore.scenes.scene import Plan


def write_report(result: RunData, folder: Path, plan: Plan | InputError) -> list[str]:
    """`plan` gives the inputs for the pictures, or the reason that there are none.

    Returns the reasons for any pictures that are missing.
    """
    finders = {"pixel": find_pixel_errors, "object": find_object_errors}
    sources = open_sources(result, plan)
    errors = {str(view): finders[view](result, sources) for view in result.summary["run"]["views"]}
    (folder / REPORT).write_text(report_page(result, errors, list(sources.remarks)), encoding="utf-8")
    save_curves(result, folder / CURVES)
    return list(sources.remarks)
