"""Measures what one job costs the scheduler and the driver, and what checkpoints add to a run.

usage: python benchmarks/probes/overheads.py SCORES TRUTH

The scheduler and a worker are processes of their own, on loopback, so that each has its own CPU time.
An idle scheduler uses some too, so its share comes from a burst of the same jobs with no work in them.
"""

import json
import pickle
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path

import psutil

import scenescore
from scenescore.config.cluster import Cluster
from scenescore.execution import checkpoints, clusters
from scenescore.execution import engine as scheduling

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
EMPTY_JOBS = 3200
totals: Counter[str] = Counter()
jobs: list = []


def count_cpu(owner: object, name: str, total: str) -> None:
    function = getattr(owner, name)

    def counted(*arguments: object) -> object:
        started = time.thread_time()
        result = function(*arguments)
        totals[total] += time.thread_time() - started
        return result

    setattr(owner, name, counted)


def watch_traffic() -> None:
    batch_graph, wait = scheduling.batch_graph, clusters.ClusterRunner.wait

    def watched_graph(name, run, work, batch, merge):
        jobs.extend(batch if merge else ())
        totals["job_bytes"] += sum(len(pickle.dumps((work, job))) for job in batch)
        return batch_graph(name, run, work, batch, merge)

    def watched_wait(runner, future):
        stretches = wait(runner, future)
        totals["result_bytes"] += len(pickle.dumps(stretches))
        return stretches

    scheduling.batch_graph, clusters.ClusterRunner.wait = watched_graph, watched_wait


def start(stack: ExitStack, program: str, file: Path, *options: str) -> psutil.Popen:
    command = [sys.executable, "-m", f"distributed.cli.dask_{program}", "--scheduler-file", str(file)]
    process = stack.enter_context(psutil.Popen([*command, *LOOPBACK, *options], stderr=subprocess.DEVNULL))
    stack.callback(process.kill)
    return process


def cpu_seconds(processes: dict[str, psutil.Process]) -> Counter[str]:
    return Counter({f"{name}_seconds": sum(process.cpu_times()[:2]) for name, process in processes.items()})


watch_traffic()
count_cpu(checkpoints.Checkpoints, "save", "checkpoint_seconds")
count_cpu(scheduling, "fingerprint", "checkpoint_seconds")
with ExitStack() as stack:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    file = folder / "scheduler.json"
    processes = {
        "scheduler": start(stack, "scheduler", file, "--port", "0"),
        "worker": start(stack, "worker", file, "--nthreads", "1", "--no-nanny"),
        "driver": psutil.Process(),
    }
    while not file.exists() or not file.read_text().endswith("}"):
        time.sleep(0.1)
    config = {
        "scenes": [{"prediction": sys.argv[1], "truth": sys.argv[2]}],
        "cluster": {"kind": "scheduler", "address": json.loads(file.read_text())["address"]},
        "report": False,
    }
    for _ in ("to import everything", "to measure"):
        totals.clear()
        jobs.clear()
        before = cpu_seconds(processes)
        scenescore.run(config, output=folder / "run")
        totals.update(cpu_seconds(processes) - before)
    del totals["scheduler_seconds"]
    per_job = {name: total / len(jobs) for name, total in totals.items()}

    burst = list(islice(cycle(jobs), EMPTY_JOBS))
    with scheduling.open_engine(Cluster(**config["cluster"])) as engine:
        before = cpu_seconds(processes)
        sum(engine.reduce("", len, burst, sum, None, len))
        per_job["scheduler_seconds"] = (cpu_seconds(processes) - before)["scheduler_seconds"] / EMPTY_JOBS
print(json.dumps(per_job))
