"""Plans a run in tiles of 319² pixels, and takes each task through the engine only to count its tiles."""

import json
import sys
import tempfile
from pathlib import Path

from scenescore.config.loading import load_config
from scenescore.execution.engine import open_engine
from scenescore.execution.reduction import Reduction
from scenescore.geometry.grid import cut
from scenescore.stages.plan import plan_run
from scenescore.stages.tasks import Task, cut_tasks, scenes_to_scan

TILE = 319


def count_tiles(task: Task) -> int:
    return sum(1 for chunk in task for _ in cut(chunk.area, chunk.tile))


def add_up(counts: list[int]) -> int:
    """Unlike the builtin, it has a fingerprint, so the tasks get checkpoints as a scan's do."""
    return sum(counts)


config = load_config({"scenes": [{"prediction": sys.argv[1], "truth": sys.argv[2]}]}, ())
with tempfile.TemporaryDirectory() as folder, open_engine(config.cluster, Path(folder)) as engine:
    tasks = cut_tasks(scenes_to_scan(plan_run(config, engine)), TILE, 1)
    print(json.dumps({"tiles": engine.reduce(Reduction("", count_tiles, sum, add_up), tasks)}))
