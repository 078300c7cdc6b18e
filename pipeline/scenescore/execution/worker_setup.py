"""Dask preloads this module into each worker that scenescore starts."""

import signal
from typing import Any

from scenescore.execution.memory import reuse_large_blocks_on_worker


def dask_setup(worker: Any) -> None:
    # Ctrl-C reaches every process of the terminal, and the driver stops its workers in good order.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Dask has no switch for this server, and it lets any user of the machine in without TLS.
    worker.http_server.stop()
    # A paused worker waits for results to spill to disk. Ours are too small to spill, so it would never
    # resume.
    worker.memory_manager.memory_pause_fraction = False
    reuse_large_blocks_on_worker()
