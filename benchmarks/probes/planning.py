"""Plans a run in tiles of 319² pixels, lists and fingerprints every job, and scores the first batch."""

import json
import sys
from functools import partial

from scenescore.config.loading import load_config
from scenescore.engine.fingerprints import fingerprint
from scenescore.engine.jobs import cut_jobs, job_pixels
from scenescore.engine.passes import scenes_to_scan
from scenescore.engine.pipeline import plan_run
from scenescore.engine.scan import Rules, merge_scanned, scan_job
from scenescore.engine.scheduling import open_engine
from scenescore.engine.tile import Reading
from scenescore.grid.tiling import cut

TILE = 319

config = load_config({"scenes": [{"prediction": sys.argv[1], "truth": sys.argv[2]}]}, ())
with open_engine(config.cluster) as engine:
    jobs = list(cut_jobs(scenes_to_scan(plan_run(config, engine)), TILE, 1))
    tiles = sum(1 for job in jobs for patch in job for _ in cut(patch.area, patch.tile))
    distinct = len(set(map(fingerprint, jobs)))
    next(engine.reduce("", partial(scan_job, Rules(Reading(None))), jobs, merge_scanned, None, job_pixels))
print(json.dumps({"tiles": tiles, "jobs": distinct}))
