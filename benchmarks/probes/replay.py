"""The scan of a scene of any size, with the workers' reading and counting replaced by a wait.

One task is really scanned and timed, and every task then answers with its part. So the driver cuts,
fingerprints and submits real tasks, and fetches, stores and folds real parts, on a machine of few cores.
"""

import pickle
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from benchmarks.probes.loopback import Loopback

from scenescore.config.cluster import Cluster
from scenescore.config.loading import load_config
from scenescore.execution.engine import open_engine
from scenescore.execution.reduction import Reduction
from scenescore.io.session import once
from scenescore.stages.plan import plan_run
from scenescore.stages.scan import scan_run
from scenescore.stages.tasks import task_pixels


@dataclass(frozen=True)
class Replayed:
    tasks: int
    task_pixels: int
    task_bytes: int
    batch_bytes: int  # of what comes back for a batch
    scan_seconds: float  # the CPU time of the task that was really scanned
    wall_seconds: float
    cpu_seconds: dict[str, float]  # of the driver, the scheduler and the waiting workers


class _Captured(Exception):
    """Carries the scan's reduction, its first task and the others."""


class _CapturingEngine:
    def reduce(self, reduction: Reduction, tasks: Iterator, *_: object) -> Any:
        first = next(tasks)
        totals, right_units = reduction.finalize(iter([reduction.chunk(first)]))
        if not right_units:  # the scan then starts again, as it would in a run
            return totals, right_units
        raise _Captured(reduction, first, tasks)


def replay(scores: str, truth: str, side: int, cluster: Loopback, wait: float | None) -> Replayed:
    """Scan a scene of `side`² pixels whose corner is the given one, which must fill a task.

    Each task waits for `wait` seconds, or by default for as long as the real one took.
    """
    config = load_config({"scenes": [{"prediction": scores, "truth": truth}]}, ())
    with tempfile.TemporaryDirectory() as folder:
        with open_engine() as engine:
            plan = plan_run(config, engine)
            [scene] = plan.scenes
            plan = replace(plan, scenes=(replace(scene, grid=replace(scene.grid, height=side, width=side)),))
            try:
                scan_run(config, plan, _CapturingEngine())
            except _Captured as captured:
                reduction, first, tasks = captured.args
            started = time.process_time()  # now that everything is imported and compiled
            part = reduction.chunk(first)
            scan_seconds = time.process_time() - started
        content, path = pickle.dumps(part), Path(folder, "part")
        path.write_bytes(content)
        chunk = partial(wait_and_answer, reduction.chunk, scan_seconds if wait is None else wait, str(path))
        batch = reduction.combine([pickle.loads(content) for _ in range(16)])

        where = Cluster(kind="scheduler", address=cluster.address)
        with open_engine(where, Path(folder, "checkpoints")) as engine:
            warm_up = replace(reduction, chunk=partial(wait_and_answer, None, 0.2, str(path)), finalize=list)
            engine.reduce(warm_up, range(2 * engine.workers + 32))
            before, started = cluster.cpu_seconds(), time.perf_counter()
            _, whole = engine.reduce(replace(reduction, chunk=chunk), chain([first], tasks))
            assert whole, "the scan stopped early"
            wall_seconds, used = time.perf_counter() - started, cluster.cpu_seconds() - before
    pixels, sizes = task_pixels(first), (len(pickle.dumps(value)) for value in ((chunk, first), batch))
    return Replayed(side**2 // pixels, pixels, *sizes, scan_seconds, wall_seconds, dict(used))


def wait_and_answer(real_chunk: object, seconds: float, part: str, task: object) -> Any:
    """`real_chunk` only travels with the task, as it does in a real run."""
    time.sleep(seconds)
    return pickle.loads(once(Path.read_bytes, Path(part)))
