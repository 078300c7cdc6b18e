"""Measures what one task costs the scheduler and the driver, and what checkpoints add to a run.

usage: python benchmarks/probes/overheads.py SCORES TRUTH

The scheduler and a worker are processes of their own, on loopback, so that each has its own CPU time.
"""

import json
import pickle
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import psutil

import scenescore
from scenescore.engine import checkpoints, clusters, scheduling

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
totals: Counter[str] = Counter()


def count_cpu(owner: object, name: str, total: str) -> None:
    function = getattr(owner, name)

    def counted(*arguments: object) -> object:
        started = time.thread_time()
        result = function(*arguments)
        totals[total] += time.thread_time() - started
        return result

    setattr(owner, name, counted)


def count_traffic() -> None:
    submit, wait = clusters.ClusterRunner.submit, clusters.ClusterRunner.wait

    def counted_submit(runner, graph, *rest):
        totals["tasks"] += len(graph)
        totals["task_bytes"] += sum(len(pickle.dumps(task)) for task in graph.values())
        return submit(runner, graph, *rest)

    def counted_wait(runner, future):
        stretches = wait(runner, future)
        totals["jobs"] += sum(stretch.jobs for stretch in stretches)
        totals["result_bytes"] += len(pickle.dumps(stretches))
        return stretches

    clusters.ClusterRunner.submit, clusters.ClusterRunner.wait = counted_submit, counted_wait


def start(stack: ExitStack, program: str, file: Path, *options: str) -> psutil.Popen:
    command = [sys.executable, "-m", f"distributed.cli.dask_{program}", "--scheduler-file", str(file)]
    process = stack.enter_context(psutil.Popen([*command, *LOOPBACK, *options], stderr=subprocess.DEVNULL))
    stack.callback(process.kill)
    return process


def cpu_seconds(processes: dict[str, psutil.Process]) -> Counter[str]:
    return Counter({name: sum(process.cpu_times()[:2]) for name, process in processes.items()})


count_traffic()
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
        before = cpu_seconds(processes)
        scenescore.run(config, output=folder / "run")
        spent = cpu_seconds(processes) - before
print(json.dumps({**totals, **{f"{name}_seconds": seconds for name, seconds in spent.items()}}))
