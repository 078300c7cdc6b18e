"""What one task costs the scheduler and the driver, and so how many worker cores they can feed.

usage: python -m benchmarks.probes.overheads SCORES TRUTH SIDE...

Each SIDE is that of a square scene in pixels, which decides the size of the tasks. SCORES must be at least as
large as one task, and 32768² always is. The tasks don't wait, so no CPU time is spent idling.
"""

import json
import sys

from benchmarks.probes.loopback import loopback_cluster
from benchmarks.probes.replay import replay

with loopback_cluster(workers=1, threads=16) as cluster:
    for side in map(int, sys.argv[3:]):
        run = replay(sys.argv[1], sys.argv[2], side, cluster, wait=0)
        driver, scheduler = (run.cpu_seconds[name] / run.tasks for name in ("driver", "scheduler"))
        figures = {
            "tasks": run.tasks,
            "task_pixels": run.task_pixels,
            "task_bytes": run.task_bytes,
            "batch_bytes": run.batch_bytes,
            "worker_seconds": run.scan_seconds,
            "scheduler_seconds": scheduler,
            "driver_seconds": driver,
            "cores_fed": run.scan_seconds / (driver + scheduler),
        }
        print(json.dumps(figures), flush=True)
