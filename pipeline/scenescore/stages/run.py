"""A run, from its config to its results."""

import sys

from scenescore.config.schema import Config
from scenescore.execution.engine import open_engine
from scenescore.results.run_data import RunData
from scenescore.stages.match import match_objects
from scenescore.stages.plan import plan_run
from scenescore.stages.scan import scan_run
from scenescore.stages.summarize import summarize
from scenescore.stages.write import Destination, open_run_folder, planned_files, write_run_folder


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
        open_engine(config.cluster, folder.checkpoints if folder else None, fresh, progress) as engine,
    ):
        plan = plan_run(config, engine)
        if folder:
            folder.refuse_to_overwrite(planned_files(config, plan))

        scan = scan_run(config, plan, engine)
        if progress and (resumed := engine.resumed_tasks):
            print(f"Resumed {resumed:,} task{'s' * (resumed > 1)} from checkpoints.", file=sys.stderr)

        objects = match_objects(config, plan, scan, engine) if "object" in plan.views else None

        run = summarize(config, plan, scan, objects, engine, started)
        del objects  # the tables have their own copy of the outlines

        return write_run_folder(config, plan, scan, run, folder, engine) if folder else run
