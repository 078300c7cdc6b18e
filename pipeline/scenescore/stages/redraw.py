"""The `report` command: a stored run's report, drawn again."""

import os
from pathlib import Path

from scenescore.errors import InputError
from scenescore.execution.engine import Engine, open_engine
from scenescore.report.html import write_report
from scenescore.results.folder import open_folder, writing
from scenescore.results.run_data import RunData
from scenescore.results.stored import REPORT, REPORT_FILES, read_run
from scenescore.scenes.scene import Plan
from scenescore.stages.plan import plan_stored_run

_EARLIER_REPORT = "report-earlier.html"
_MISSING_PICTURES = b'<section class="notes" id="remarks">'


def redraw(run_folder: str | os.PathLike, overwrite: bool) -> tuple[Path, list[str]]:
    """Draw a stored run again. Returns the report's path, and notes on what it lacks."""
    result = read_run(run_folder)
    with open_folder(run_folder, "run", overwrite) as folder, writing(folder), open_engine() as engine:
        folder.refuse_to_overwrite(REPORT_FILES)
        plan = find_inputs(result, engine)
        notes = [f"some pictures are missing: {why}" for why in write_report(result, folder.staging, plan)]
        page = folder.path / REPORT
        if notes and page.is_file() and _MISSING_PICTURES not in (earlier := page.read_bytes()):
            (folder.staging / _EARLIER_REPORT).write_bytes(earlier)
            notes.append(f"the earlier page, which has its pictures, is kept as {_EARLIER_REPORT}")
        folder.publish(partial=True)
    return page, notes


def find_inputs(run: RunData, engine: Engine) -> Plan | InputError:
    """A stored run's inputs for pictures, or the reason that there are none."""
    try:
        return plan_stored_run(run, engine)[1]
    except InputError as error:
        return error
