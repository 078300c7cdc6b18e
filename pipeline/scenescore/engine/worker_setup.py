"""Dask preloads this module into each worker that scenescore starts."""

from typing import Any


def dask_setup(worker: Any) -> None:
    # Dask has no switch for this server, and it lets any user of the machine in without TLS.
    worker.http_server.stop()
    # A paused worker waits for results to spill. Ours are small, so it would wait for ever.
    worker.memory_manager.memory_pause_fraction = False
