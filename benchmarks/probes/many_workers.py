"""How busy one driver keeps 32 worker processes of 16 threads, on tasks that mostly wait.

usage: python -m benchmarks.probes.many_workers SCORES TRUTH [SECONDS]

SCORES must be at least 32768². Each task waits for SECONDS, or else as long as the real one worked. On two
cores the workers' own handling of tasks sets the pace if they wait for less than about 10 s.
"""

import json
import sys

from benchmarks.probes.loopback import loopback_cluster
from benchmarks.probes.replay import replay

WORKERS, THREADS = 32, 16
SIDE = 45 * 32768  # 2,025 tasks, which is four for each thread

wait = float(sys.argv[3]) if sys.argv[3:] else None
with loopback_cluster(WORKERS, THREADS) as cluster:
    run = replay(sys.argv[1], sys.argv[2], SIDE, cluster, wait)
work = run.tasks * (wait or run.scan_seconds)
figures = {
    "tasks": run.tasks,
    "task_seconds": run.scan_seconds,
    "wall_seconds": run.wall_seconds,
    "ideal_seconds": work / (WORKERS * THREADS),
    "busy_threads": work / run.wall_seconds,
    "cpu_seconds": run.cpu_seconds,
    "cores_fed": run.tasks * run.scan_seconds / (run.cpu_seconds["driver"] + run.cpu_seconds["scheduler"]),
}
print(json.dumps(figures))
