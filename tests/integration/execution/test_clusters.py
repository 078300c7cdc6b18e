import os
import platform
import resource
import socket
from functools import partial

import distributed
import numpy as np
import psutil
import pytest

from scenescore.config.cluster import Cluster
from scenescore.config.schema import InMemory, Source
from scenescore.errors import ClusterError, InputError
from scenescore.execution import clusters
from scenescore.execution.engine import open_engine
from scenescore.execution.reduction import Reduction
from support import ROOT
from support.toy_tasks import die_at, listed, refuse, run_all, wait_until

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}


@pytest.fixture(autouse=True)
def importable_tasks(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=os.pathsep)


@pytest.fixture
def running():
    """Someone else's cluster, with its worker in this process."""
    with distributed.LocalCluster(n_workers=1, threads_per_worker=3, processes=False, **LOOPBACK) as cluster:
        yield cluster


def on_worker(task):
    try:
        return [bool(distributed.get_worker())]
    except ValueError:
        return [False]


def listening():
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return {port.laddr for one in family for port in one.net_connections() if port.status == "LISTEN"}


def test_worker_processes_are_private_survive_a_kill_and_all_end(tmp_path):
    before = listening()
    with open_engine(Cluster(kind="distributed", jobs=2)) as engine:
        ports = listening() - before
        assert {port.ip for port in ports} == {"127.0.0.1"}
        assert len(ports) == 5  # the scheduler, two nannies and two workers: none for HTTP
        assert engine._cluster._client.scheduler.address.startswith("tls://")
        workers = set(engine.map("", lambda task: os.getpid(), range(40)))
        assert os.getpid() not in workers
        assert run_all(engine, partial(die_at, 21, tmp_path / "died"), range(70)) == list(range(70))
        assert (tmp_path / "died").exists()
    assert listening() <= before
    assert not any(map(psutil.pid_exists, workers))


def test_a_task_that_kills_every_worker_ends_the_run(monkeypatch):
    monkeypatch.setitem(clusters.OWN_CLUSTER_SETTINGS, "distributed.scheduler.allowed-failures", 0)
    with (
        open_engine(Cluster(kind="distributed", jobs=1)) as engine,
        pytest.raises(ClusterError, match="memory"),
    ):
        run_all(engine, partial(die_at, 1, None), range(3))


def test_a_running_scheduler_is_used_and_left_as_it_was(running):
    with open_engine(Cluster(kind="scheduler", address=running.scheduler_address)) as engine:
        assert engine.workers == 3
        assert run_all(engine, on_worker, range(20)) == [True] * 20
        with pytest.raises(InputError, match=r"(?s)scene-2:.*scene-30:"):
            run_all(engine, partial(refuse, {2, 30}), range(40))
    wait_until(lambda: not running.scheduler.tasks)
    assert len(running.scheduler.workers) == 1


def test_the_active_client_is_used_unless_the_config_names_a_kind(running):
    with distributed.Client(running) as client:
        for kind, expected in [(None, True), ("local", False)]:
            with open_engine(Cluster(kind=kind)) as engine:
                assert run_all(engine, on_worker, range(2)) == [expected] * 2
        with open_engine(Cluster()) as engine:
            engine.reduce(Reduction("", listed, next), range(1000))
        wait_until(lambda: not running.scheduler.tasks)
        assert client.status == "running"


def test_arrays_in_memory_stay_in_this_process(running):
    source = Source(path="array", data=InMemory(np.zeros(2)))
    with open_engine(Cluster(kind="scheduler", address=running.scheduler_address)) as engine:
        assert all(result is source for result in run_all(engine, listed, [source] * 3))


def test_a_worker_with_other_code_does_no_work(monkeypatch):
    task = clusters._Sealed(list)
    monkeypatch.setattr(clusters, "code_version", lambda: "another")
    with pytest.raises(ClusterError, match="another version"):
        task()


def test_a_scheduler_without_workers_times_out_and_one_that_goes_away_is_named():
    with distributed.LocalCluster(n_workers=0, **LOOPBACK) as empty:
        cluster = Cluster(kind="scheduler", address=empty.scheduler_address, timeout=1)
        with open_engine(cluster) as engine:
            with pytest.raises(ClusterError, match="no worker came within 1 s"):
                run_all(engine, listed, range(2))
            empty.close()
            with pytest.raises(ClusterError, match="went away"):
                run_all(engine, listed, range(2))


def test_an_address_without_a_scheduler_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with (
            pytest.raises(InputError, match=address),
            open_engine(Cluster(kind="scheduler", address=address, timeout=0.2)),
        ):
            pass


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the allocator's limits are glibc's")
def test_a_worker_reuses_the_memory_of_its_tiles():
    def page_faults(task):
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        for _ in range(50):
            np.ones(2 << 20, np.uint8)
        return [resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before]

    with open_engine(Cluster(kind="distributed", jobs=1)) as engine:
        faults = run_all(engine, page_faults, range(2))
    assert max(faults) < 2000  # a tile has 512 pages, so fresh memory for each would cost 25,600
