"""The last stage: a run's files, which replace the folder's earlier run only once all are written."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

from scenescore.config.schema import Config
from scenescore.errors import InputError
from scenescore.execution.engine import Engine
from scenescore.execution.memory import return_free_memory
from scenescore.export.error_maps import map_files
from scenescore.io.session import new_token
from scenescore.results.folder import OVERWRITE, Folder, open_folder, writing
from scenescore.results.run_data import RunData
from scenescore.results.stored import CONFIG, REPORT_FILES, SUMMARY, TABLES, write_run
from scenescore.scenes.scene import Plan
from scenescore.stages.maps import write_maps
from scenescore.stages.scan import Scan


@dataclass(frozen=True)
class Destination:
    """How a run may use the folder that its config names."""

    origin: str  # the config's file, or else its inputs
    overwrite: bool = False
    is_default: bool = False  # the user named no folder, so another run may have the same one


@contextmanager
def open_run_folder(config: Config, destination: Destination | None) -> Iterator[Folder | None]:
    """Lock the folder, and refuse what can already be seen to be in the way before a cluster is started."""
    if destination is None:
        yield None
        return
    with open_folder(str(config.output), "run", destination.overwrite, destination.origin) as folder:
        if destination.is_default:
            folder.refuse_other_origin()
        folder.refuse_to_overwrite([SUMMARY, CONFIG, *(REPORT_FILES if config.report else ())])
        yield folder


def scratch_home(config: Config, folder: Folder | None) -> Path:
    """Where the run keeps its shapes if it has many. It is the same each time that the run is resumed."""
    if folder and not config.cluster.scratch:
        return folder.scratch
    name = sha256(os.fsencode(folder.path.resolve())).hexdigest()[:16] if folder else new_token()
    return Path(config.cluster.scratch or tempfile.gettempdir(), f"scenescore-{name}")


def planned_files(config: Config, plan: Plan) -> list[str]:
    tables = [
        "scenes",
        *["regions"] * bool(plan.regions),
        *(f"{view}_cells" for view in plan.views if plan.sample),
        *(name for view in plan.views for name in TABLES[view]),
    ]
    return [*(f"{name}.parquet" for name in tables), *(map_files(plan).values() if config.maps else ())]


def write_run_folder(
    config: Config, plan: Plan, scan: Scan, run: RunData, folder: Folder, engine: Engine
) -> RunData:
    if config.maps or config.report or "object" in plan.views:
        return_free_memory()
    with writing(folder):
        if config.maps:
            run.summary["maps"] = write_maps(config, plan, scan, run, folder.staging, engine)
        write_run(run, folder.staging)
        if config.report:
            from scenescore.report.html import write_report

            write_report(run, folder.staging, plan)
        folder.publish()
    engine.remove_checkpoints()
    return replace(run, folder=folder.path)


def save_run(run: RunData, output: str | os.PathLike, overwrite: bool) -> Path:
    """Store a run that was scored without a folder."""
    if run.folder:
        raise InputError(run.folder, "the result is stored there already", "copy that folder")
    if os.path.lexists(Path(output, SUMMARY)) and not overwrite:
        raise InputError(output, "it holds a run", f"choose another folder, or {OVERWRITE} to replace it")
    with open_folder(output, "run", overwrite) as folder, writing(folder):
        write_run(run, folder.staging)
        folder.publish()
    return folder.path
