import io
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from itertools import count, islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenescore.config.cluster import Cluster
from scenescore.engine.graphs import batch_graph
from scenescore.engine.scheduling import BATCH_JOBS, open_engine
from scenescore.engine.threads import Threads
from scenescore.errors import InputError
from toy_jobs import joined, listed, refuse, run_all


def threads(cores, **options):
    return open_engine(Cluster(kind="local", cores=cores), **options)


@given(st.integers(0, 100), st.integers(1, 9))
def test_results_come_in_order_and_in_the_same_batches_on_any_number_of_threads(jobs, cores):
    with threads(cores) as engine:
        assert list(engine.map("", str, range(jobs))) == [str(job) for job in range(jobs)]
        batches = list(engine.reduce("", listed, iter(range(jobs)), joined, jobs, lambda job: 1))
    assert batches == [list(range(jobs))[i : i + BATCH_JOBS] for i in range(0, jobs, BATCH_JOBS)]


def test_jobs_and_results_that_look_like_dask_tasks_stay_data():
    jobs = [(len, "abc"), ["job", 0], {"a": (sum, [1])}]
    with threads(2) as engine:
        assert run_all(engine, listed, jobs) == jobs


def test_work_starts_before_the_jobs_are_all_listed():
    endless = count()
    with threads(2) as engine:
        results = engine.reduce("", listed, endless, joined, None, lambda job: 1)
        assert joined(islice(results, 2)) == list(range(2 * BATCH_JOBS))
    assert next(endless) <= 5 * BATCH_JOBS


def test_the_next_batch_starts_while_one_job_holds_up_its_own():
    next_batch_began = threading.Event()

    def work(job):
        if job == BATCH_JOBS:
            next_batch_began.set()
        return [job != 0 or next_batch_began.wait(30)]

    with threads(2) as engine:
        assert all(run_all(engine, work, range(2 * BATCH_JOBS)))


def test_a_lone_job_runs_in_the_callers_thread():
    with threads(2) as engine:
        assert list(engine.map("", lambda job: threading.current_thread(), [0])) == [
            threading.current_thread()
        ]


def test_light_work_goes_to_the_threads_once_it_waits():
    def thread_after(seconds):
        time.sleep(seconds)
        return seconds, threading.current_thread() is threading.main_thread()

    with threads(2) as engine:
        results = list(engine.map_light("", thread_after, [0.05, 0.001, 0.002]))
    assert results == [(0.05, True), (0.001, False), (0.002, False)]


def test_every_fault_is_raised_at_the_end_and_no_result_follows_the_first():
    results = []
    with threads(2) as engine, pytest.raises(InputError) as raised:
        for result in engine.map("", partial(refuse, {3, 70}), range(80)):
            results += result
    assert results == [0, 1, 2]
    assert [error.where for error in raised.value.errors] == ["scene-3", "scene-70"]


def test_a_bug_is_raised_as_it_is_and_leaves_no_thread_or_handler():
    before = set(threading.enumerate())
    with pytest.raises(ZeroDivisionError), threads(2) as engine:
        run_all(engine, lambda job: [1 / (job - 20)], count())
    assert set(threading.enumerate()) <= before
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_an_abandoned_graph_starts_no_more_tasks():
    done, began, abandoned = [], threading.Event(), threading.Event()

    def work(job):
        began.set()
        abandoned.wait(30)
        done.append(job)

    with Threads(1) as runner:
        future = runner.submit(*batch_graph("first", "run", work, range(9), None), listed)
        began.wait(30)
        runner.abandon(future)
        abandoned.set()
        [later] = runner.wait(runner.submit(*batch_graph("second", "run", abs, [-1], None), listed))
    assert (len(done), later.result) == (1, 1)


@pytest.mark.parametrize(("terminal", "wanted"), [(True, True), (True, False), (False, True)])
def test_the_bar_shows_only_on_a_terminal(monkeypatch, capsys, terminal, wanted):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    with threads(2, progress=wanted) as engine:
        list(engine.reduce("Scoring [tiles]", listed, range(40), joined, sum(range(40)), lambda job: job))
    shown = screen.getvalue()
    assert ("Scoring [tiles]" in shown and "100%" in shown) if terminal and wanted else shown == ""
    assert capsys.readouterr().out == ""


def test_the_default_opens_no_socket_and_leaves_distributed_unloaded():
    code = """if True:
        import sys
        sys.addaudithook(lambda event, _: event == "socket.__new__" and print("socket"))
        from scenescore.engine.scheduling import Cluster, open_engine
        with open_engine(Cluster()) as engine:
            print(sum(engine.map("", abs, range(100))), "distributed" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "4950 False\n"
