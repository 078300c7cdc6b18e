"""Plans a run in tiles of 319² pixels and takes every job through the engine, which only counts its tiles."""

import json
import sys
import tempfile
from pathlib import Path

from scenescore.config.loading import load_config
from scenescore.execution.engine import open_engine
from scenescore.geometry.grid import cut
from scenescore.stages.plan import plan_run
from scenescore.stages.tasks import Task, cut_tasks, scenes_to_scan, task_pixels

TILE = 319


def count_tiles(job: Task) -> int:
    return sum(1 for chunk in job for _ in cut(chunk.area, chunk.tile))


config = load_config({"scenes": [{"prediction": sys.argv[1], "truth": sys.argv[2]}]}, ())
with tempfile.TemporaryDirectory() as folder, open_engine(config.cluster, Path(folder)) as engine:
    jobs = cut_tasks(scenes_to_scan(plan_run(config, engine)), TILE, 1)
    print(json.dumps({"tiles": sum(engine.reduce("", count_tiles, jobs, sum, None, task_pixels))}))
