"""A Dask scheduler and its workers on loopback, as separate processes whose CPU times can be told apart."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import distributed
import psutil

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# Many workers share a few cores here, and would spend them on watching themselves. The clusters that
# scenescore starts have no profiler either.
QUIET = {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL": "10s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "10s",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
}


@dataclass(frozen=True)
class Loopback:
    address: str
    processes: dict[str, list[psutil.Process]]

    def cpu_seconds(self) -> Counter[str]:
        """So far, for the scheduler, the workers and the driver."""
        return Counter(
            {name: sum(sum(each.cpu_times()[:2]) for each in group) for name, group in self.processes.items()}
        )


@contextmanager
def loopback_cluster(workers: int, threads: int) -> Iterator[Loopback]:
    with ExitStack() as stack:
        file = Path(stack.enter_context(tempfile.TemporaryDirectory()), "scheduler.json")

        def start(program: str, *options: str) -> psutil.Process:
            command = [sys.executable, "-m", f"distributed.cli.dask_{program}", "--scheduler-file", str(file)]
            environment = {**os.environ, **(QUIET if program == "worker" else {})}
            process = psutil.Popen(
                [*command, *LOOPBACK, *options], env=environment, stderr=subprocess.DEVNULL
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        processes = {"driver": [psutil.Process()], "scheduler": [start("scheduler", "--port", "0")]}
        while not file.exists() or not file.read_text().endswith("}"):
            time.sleep(0.1)
        options = (
            "--nthreads",
            str(threads),
            "--no-nanny",
            "--memory-limit",
            "0",
            "--preload",
            __package__ + ".replay",
        )
        processes["workers"] = [start("worker", *options) for _ in range(workers)]
        address = json.loads(file.read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=600)
        yield Loopback(address, processes)
