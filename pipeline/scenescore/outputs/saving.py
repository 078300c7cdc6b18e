"""A run from its config to its finished folder."""

import sys
from dataclasses import replace

from scenescore.config.schema import Config
from scenescore.engine.pipeline import plan_run, score_run
from scenescore.engine.scheduling import open_engine
from scenescore.inputs.plan import Plan
from scenescore.outputs.folder import open_folder, writing
from scenescore.outputs.maps import map_files, write_maps
from scenescore.outputs.result import Result
from scenescore.outputs.stored import CONFIG, REPORT_FILES, SUMMARY, TABLES, write_result
from scenescore.outputs.stored_inputs import scene_stamps
from scenescore.outputs.summary import assemble


def run_into_folder(
    config: Config,
    started: float,
    fresh: bool,
    progress: bool,
    overwrite: bool,
    origin: str,
    is_default_folder: bool = False,
) -> Result:
    with open_folder(str(config.output), "run", overwrite) as folder:
        if is_default_folder:
            folder.refuse_other_origin(origin)
        # Before a cluster starts, and again with all the names before a pixel is read.
        folder.refuse_to_overwrite([SUMMARY, CONFIG, *(REPORT_FILES if config.report else ())])
        with open_engine(config.cluster, folder.checkpoints, fresh, progress) as engine:
            plan = plan_run(config, engine)
            folder.refuse_to_overwrite(_planned_files(config, plan))
            stamps = scene_stamps(plan)
            scored = score_run(config, engine, plan)
            if progress and (jobs := engine.resumed_jobs):
                print(f"Resumed {jobs:,} job{'s' * (jobs > 1)} from checkpoints.", file=sys.stderr)
            with writing(folder):
                maps = write_maps(config, scored, engine, folder.staging) if config.maps else None
                result = assemble(config, scored, started)
                result.summary["maps"], result.summary["run"]["stamps"] = maps, stamps
                write_result(result, folder.staging)
                if config.report:
                    from scenescore.outputs.report import write_report

                    write_report(result, folder.staging, plan)
                folder.publish(origin)
            engine.finish()
    return replace(result, folder=folder.path)


def _planned_files(config: Config, plan: Plan) -> list[str]:
    tables = [f"{name}.parquet" for view in plan.views for name in TABLES[view]]
    return [*tables, *(map_files(plan).values() if config.maps else ())]
