"""A run, from its config to its results."""

import sys
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from scenescore.config.schema import Config
from scenescore.errors import count_of
from scenescore.execution.engine import open_engine
from scenescore.execution.workspace import Workspace, cleaned_up
from scenescore.results.run_data import RunData
from scenescore.stages.plan import plan_run
from scenescore.stages.scan import scan_run, start_helpers
from scenescore.stages.summarize import summarize
from scenescore.stages.write import (
    Destination,
    open_run_folder,
    planned_files,
    scratch_home,
    write_run_folder,
)


def run_stages(
    config: Config,
    destination: Destination | None,
    started: float,
    fresh: bool = False,
    progress: bool = False,
) -> RunData:
    """Plan, scan, match, summarize and write. Without a destination nothing is written."""
    with (
        open_run_folder(config, destination) as folder,
        cleaned_up(scratch_home(config, folder), fresh, can_resume=folder is not None) as scratch,
        open_engine(config.cluster, folder.checkpoints if folder else None, fresh, progress) as engine,
    ):
        # Helpers take about as long to start as the headers of their scenes take to read.
        plan, workspace = plan_run(config, engine, partial(start_helpers, engine)), Workspace(engine, scratch)
        if folder:
            folder.refuse_to_overwrite(planned_files(config, plan))

        scan = scan_run(config, plan, workspace)

        matching: AbstractContextManager = nullcontext()
        if "object" in plan.views:
            from scenescore.stages.match import match_objects  # importing it takes a twentieth of a small run

            matching = match_objects(config, plan, scan, workspace, folder.staging if folder else None)
        with matching as objects:
            if progress and (resumed := engine.resumed_tasks):
                print(f"Resumed {count_of(resumed, 'task')} from checkpoints.", file=sys.stderr)
            run = summarize(config, plan, scan, objects, engine, started)
        del objects  # the matches may take as much memory as the report will

        return write_run_folder(config, plan, scan, run, folder, engine) if folder else run
