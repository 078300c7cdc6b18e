"""Running graphs on a `distributed` cluster: one that is started here, or one that exists."""

import io
import logging
import os
import pickle
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import cloudpickle
import dask
import distributed
from dask.system import CPU_COUNT

from scenescore.config.cluster import Cluster
from scenescore.config.schema import InMemory
from scenescore.errors import ClusterError, InputError
from scenescore.execution.batch_jobs import BatchJobs, open_batch_jobs
from scenescore.execution.batch_systems import NO_DASHBOARD, WORKER_SETUP
from scenescore.execution.fingerprints import code_version
from scenescore.execution.reduction import BatchResult, Graph, Key, Running
from scenescore.execution.threads import ThreadRunner
from scenescore.io.session import leave_session
from scenescore.redaction import redact

POLL_SECONDS = 0.5
NOTICE_SECONDS = 15
SAME_CODE = "install the same scenescore on the scheduler and on every worker as here"
OWN_CLUSTER_SETTINGS = {
    "distributed.scheduler.allowed-failures": 5,  # a task also loses its worker to wall time and preemption
    "distributed.worker.profile.enabled": False,
}


@contextmanager
def open_cluster(cluster: Cluster, threads: ThreadRunner, session: str) -> Iterator["ClusterRunner"]:
    """Connect to the config's cluster, starting it if need be. A cluster that was started here is stopped."""
    with ExitStack() as stack:
        jobs = None
        if cluster.kind is None:
            client = distributed.default_client()
        elif cluster.kind == "scheduler":
            client = stack.enter_context(_connect(cluster))
        else:
            stack.enter_context(_environment_kept())
            stack.enter_context(dask.config.set(OWN_CLUSTER_SETTINGS))
            if cluster.kind == "distributed":
                started = stack.enter_context(_start_processes(cluster))
            else:
                jobs = stack.enter_context(open_batch_jobs(cluster))
                started = jobs.cluster
            if not cluster.options.get("scheduler_options", {}).get("dashboard_address"):
                started.scheduler.http_server.stop()
            client = distributed.Client(started, set_as_default=False)
            stack.callback(client.close)
        if cluster.kind in (None, "scheduler"):  # these workers outlive the run
            stack.callback(_end_session, client, session)
        yield ClusterRunner(client, jobs, threads, cluster.timeout or (3600 if jobs else 120))


def _end_session(client: distributed.Client, session: str) -> None:
    """Have the workers close the run's files and drop its caches, if they can still be reached."""
    if client.status == "running":
        with suppress(Exception):
            client.run(leave_session, session, on_error="ignore")


@contextmanager
def _environment_kept() -> Iterator[None]:
    """Restore os.environ afterwards. Dask passes variables to its worker processes by setting them here."""
    before = dict(os.environ)
    try:
        yield
    finally:
        dasks = {name for name in os.environ if "DASK_" in name}
        for name in {*dasks, *dask.config.get("distributed.nanny.pre-spawn-environ"), "PYTHONHASHSEED"}:
            if name in before:
                os.environ[name] = before[name]
            else:
                os.environ.pop(name, None)


@contextmanager
def _connect(cluster: Cluster) -> Iterator[distributed.Client]:
    try:
        client = distributed.Client(
            cluster.address, timeout=min(cluster.timeout or 20, 20), set_as_default=False
        )
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            "cluster.address",
            redact(f"can't reach a Dask scheduler at {cluster.address}: {error}"),
            "check the address, that the scheduler is running and, for tls://, Dask's TLS settings",
        ) from error
    try:
        yield client
    finally:
        client.close()


def _start_processes(cluster: Cluster) -> distributed.LocalCluster:
    cores = cluster.cores or 1
    return distributed.LocalCluster(
        n_workers=cluster.jobs or max(CPU_COUNT // cores, 1),
        threads_per_worker=cores,
        memory_limit=cluster.memory or 0,
        host="127.0.0.1",
        security=True,  # other users of the machine can reach its loopback too
        dashboard_address=NO_DASHBOARD,
        scheduler_kwargs={"dashboard": False},
        preload=[WORKER_SETUP],
        silence_logs=logging.CRITICAL,
    )


class ClusterRunner:
    """Submits graphs to a cluster, and replaces lost workers while it waits for them."""

    def __init__(self, client: Any, jobs: BatchJobs | None, threads: ThreadRunner, timeout: float):
        self._client, self._jobs, self._threads, self._timeout = client, jobs, threads, timeout
        self._idle_since: float | None = None
        self._told = False
        self._count_workers()

    @property
    def workers(self) -> int:
        return max(self._connected, self._jobs.cores if self._jobs else 1)

    def submit(self, graph: Graph, root: Key, task_done: Callable[[Key], None]) -> Running:
        try:
            sealed = {key: (_Sealed(function), *inputs) for key, (function, *inputs) in graph.items()}
        except _HoldsData:  # each task would carry a copy of the whole array
            return self._threads.submit(graph, root, task_done)
        with self._errors_explained():
            remote = self._client.get(sealed, root, sync=False, fifo_timeout="0ms")
        return _RunningOnCluster(remote, self._threads.waiters.submit(remote.result), self._wait)

    def _wait(self, fetched: Future[list[BatchResult]]) -> list[BatchResult]:
        with self._errors_explained():
            while not fetched.done():
                if time.monotonic() - self._counted_at >= POLL_SECONDS:
                    self._watch_workers()
                wait([fetched], POLL_SECONDS)
            results = fetched.result()
        if self._jobs:
            self._jobs.note_progress()
        return results

    def _count_workers(self) -> None:
        if self._client.status != "running":
            raise CancelledError
        self._connected = sum(self._client.nthreads().values())
        self._counted_at = time.monotonic()

    def _watch_workers(self) -> None:
        self._count_workers()
        if self._jobs:
            self._jobs.replace_lost()
        self._idle_since = None if self._connected else self._idle_since or self._counted_at
        waited = self._counted_at - (self._idle_since or self._counted_at)
        if waited > self._timeout:
            raise ClusterError(
                f"no worker came within {self._timeout:g} s. {self._why_no_worker()}",
                "raise `cluster.timeout`, or ask for less or another queue"
                if self._jobs
                else "start workers",
            )
        if waited > NOTICE_SECONDS and not self._told:
            self._told = True
            logging.getLogger("scenescore").warning("Waiting for workers. %s", self._why_no_worker())

    def _why_no_worker(self) -> str:
        return self._jobs.explain() if self._jobs else "The scheduler has none"

    @contextmanager
    def _errors_explained(self) -> Iterator[None]:
        try:
            yield
        except distributed.KilledWorker as error:
            raise ClusterError(
                "workers kept dying on one task, most likely for lack of memory",
                "raise `cluster.memory` or lower `tiles.size`, then run again: finished work is kept",
            ) from error
        except (ImportError, RuntimeError) as error:
            if ("scenescore" in str(error) and isinstance(error, ImportError)) or "deserializ" in str(error):
                raise ClusterError("the cluster can't load scenescore", SAME_CODE) from error
            raise
        except (CancelledError, distributed.comm.CommClosedError) as error:
            raise ClusterError(
                "the scheduler went away or dropped the work",
                "run again once it is up: finished work is kept",
            ) from error


@dataclass(frozen=True)
class _RunningOnCluster:
    remote: distributed.Future
    fetched: Future[list[BatchResult]]  # a thread downloads the result as soon as the cluster has it
    wait: Callable[[Future[list[BatchResult]]], list[BatchResult]]

    def result(self) -> list[BatchResult]:
        try:
            return self.wait(self.fetched)
        finally:
            self.cancel()

    def cancel(self) -> None:
        self.remote.release()


class _HoldsData(Exception):
    pass


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if type(value) is InMemory:
            raise _HoldsData
        return super().reducer_override(value)


class _Sealed:
    """A task as bytes. The scheduler passes it on unopened, and no log shows the signed URLs in it."""

    def __init__(self, function: Callable) -> None:
        buffer = io.BytesIO()
        _Pickler(buffer).dump(function)
        self._content, self._version = buffer.getvalue(), code_version()

    def __call__(self, *inputs: object) -> object:
        if self._version != code_version():  # its numbers could differ
            raise ClusterError("a worker has another version of scenescore", SAME_CODE)
        return pickle.loads(self._content)(*inputs)
