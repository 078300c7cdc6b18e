"""How busy one driver keeps 32 worker processes of 16 threads, on tasks that wait as long as real ones work.

usage: python -m benchmarks.probes.many_workers SCORES TRUTH [SIDE]

SCORES must be at least 32768². The workers take about 7 GB of memory between them.
"""

import json
import sys

from benchmarks.probes.loopback import loopback_cluster
from benchmarks.probes.replay import replay

WORKERS, THREADS = 32, 16

with loopback_cluster(WORKERS, THREADS) as cluster:
    run = replay(sys.argv[1], sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else 2**21, cluster, wait=None)
work = run.tasks * run.scan_seconds
figures = {
    "tasks": run.tasks,
    "task_seconds": run.scan_seconds,
    "wall_seconds": run.wall_seconds,
    "ideal_seconds": work / (WORKERS * THREADS),
    "busy_threads": work / run.wall_seconds,
    "cpu_seconds": run.cpu_seconds,
    "cores_fed": work / (run.cpu_seconds["driver"] + run.cpu_seconds["scheduler"]),
}
print(json.dumps(figures))
