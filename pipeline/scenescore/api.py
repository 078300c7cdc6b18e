"""The Python door."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from scenescore.config.loading import load_config
from scenescore.config.schema import Config
from scenescore.engine.pipeline import Scored, score_run
from scenescore.engine.scheduling import open_engine
from scenescore.outputs.folder import open_folder, writing
from scenescore.outputs.result import Result
from scenescore.outputs.stored import CONFIG, SUMMARY, read_result, stored_config, write_result
from scenescore.outputs.summary import build_summary


def run(
    config: str | os.PathLike | Mapping[str, Any] | Config,
    *,
    output: str | os.PathLike | None = None,
    settings: Sequence[str] = (),
    fresh: bool = False,
    progress: bool = False,
) -> Result:
    """Score the scenes of a config, and write its run folder.

    `settings` are `key.path=value` overrides. `fresh` drops the checkpoints of a run that was cut short.
    """
    started = time.perf_counter()
    loaded = load_config(config, settings)
    loaded = loaded.model_copy(update={"output": os.path.abspath(output)}) if output else loaded
    with open_folder(str(loaded.output)) as folder:
        folder.refuse_to_overwrite([SUMMARY, CONFIG])
        with open_engine(loaded.cluster, folder.checkpoints, fresh, progress) as engine:
            result = _result(loaded, score_run(loaded, engine), started)
            with writing(folder):
                write_result(result, folder.staging)
                folder.publish(last=SUMMARY)
            engine.finish()
    return replace(result, folder=folder.path)


def load(run_folder: str | os.PathLike) -> Result:
    """Open a stored run."""
    return read_result(run_folder)


def _result(config: Config, scored: Scored, started: float) -> Result:
    tables = {name: table for view in scored.views.values() for name, table in view.tables.items()}
    summary = build_summary(scored, time.perf_counter() - started)
    summary["run"]["tables"] = list(tables)
    return Result(summary, tables, stored_config(config.model_copy(update={"views": scored.plan.views})))
