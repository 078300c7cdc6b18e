"""Plans a run in tiles of 319² pixels and takes every job through the engine, which only counts its tiles."""

import json
import sys
import tempfile
from pathlib import Path

from scenescore.config.loading import load_config
from scenescore.engine.jobs import Job, cut_jobs, job_pixels
from scenescore.engine.passes import scenes_to_scan
from scenescore.engine.pipeline import plan_run
from scenescore.engine.scheduling import open_engine
from scenescore.grid.tiling import cut

TILE = 319


def count_tiles(job: Job) -> int:
    return sum(1 for patch in job for _ in cut(patch.area, patch.tile))


config = load_config({"scenes": [{"prediction": sys.argv[1], "truth": sys.argv[2]}]}, ())
with tempfile.TemporaryDirectory() as folder, open_engine(config.cluster, Path(folder)) as engine:
    jobs = cut_jobs(scenes_to_scan(plan_run(config, engine)), TILE, 1)
    print(json.dumps({"tiles": sum(engine.reduce("", count_tiles, jobs, sum, None, job_pixels))}))
