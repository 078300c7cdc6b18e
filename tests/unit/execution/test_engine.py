import io
import signal
import subprocess
import sys
import threading
from functools import partial
from itertools import count, islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenescore.config.cluster import Cluster
from scenescore.errors import InputError
from scenescore.execution.engine import BATCH_TASKS, open_engine
from scenescore.execution.reduction import Reduction, batch_graph
from scenescore.execution.threads import ThreadRunner
from support.toy_tasks import joined, listed, refuse, run_all


def threads(cores, **options):
    return open_engine(Cluster(kind="local", cores=cores), **options)


@given(st.integers(0, 100), st.integers(1, 9))
def test_results_come_in_order_and_in_the_same_batches_on_any_number_of_threads(tasks, cores):
    with threads(cores) as engine:
        assert list(engine.map("", str, range(tasks))) == [str(task) for task in range(tasks)]
        batches = engine.reduce(Reduction("", listed, list, joined), iter(range(tasks)))
    assert batches == [list(range(tasks))[i : i + BATCH_TASKS] for i in range(0, tasks, BATCH_TASKS)]


def test_tasks_and_results_that_look_like_dask_tasks_stay_data():
    tasks = [(len, "abc"), ["task", 0], {"a": (sum, [1])}]
    with threads(2) as engine:
        assert run_all(engine, listed, tasks) == tasks


def test_work_starts_before_the_tasks_are_all_listed():
    endless = count()
    with threads(2) as engine:
        first_two = Reduction("", listed, lambda parts: joined(islice(parts, 2)), joined)
        assert engine.reduce(first_two, endless) == list(range(2 * BATCH_TASKS))
    assert next(endless) <= 5 * BATCH_TASKS


def test_the_next_batch_starts_while_one_task_holds_up_its_own():
    next_batch_began = threading.Event()

    def work(task):
        if task == BATCH_TASKS:
            next_batch_began.set()
        return [task != 0 or next_batch_began.wait(30)]

    with threads(2) as engine:
        assert all(run_all(engine, work, range(2 * BATCH_TASKS)))


def test_a_lone_task_runs_in_the_callers_thread():
    with threads(2) as engine:
        assert list(engine.map("", lambda task: threading.current_thread(), [0])) == [
            threading.current_thread()
        ]


def test_serial_work_stays_in_the_callers_thread():
    with threads(2) as engine:
        used = engine.map("", lambda task: threading.current_thread(), range(40), "serial")
    assert set(used) == {threading.current_thread()}


def test_every_fault_is_raised_at_the_end_and_no_result_follows_the_first():
    results = []
    with threads(2) as engine, pytest.raises(InputError) as raised:
        engine.reduce(Reduction("", partial(refuse, {3, 70}), results.extend), range(80))
    assert results == [[0], [1], [2]]
    assert [error.where for error in raised.value.errors] == ["scene-3", "scene-70"]


def test_a_bug_is_raised_as_it_is_and_leaves_no_thread_or_handler():
    before = set(threading.enumerate())
    with pytest.raises(ZeroDivisionError), threads(2) as engine:
        run_all(engine, lambda task: [1 / (task - 20)], count())
    assert set(threading.enumerate()) <= before
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_an_abandoned_graph_starts_no_more_tasks():
    done, began, abandoned = [], threading.Event(), threading.Event()

    def work(task):
        began.set()
        abandoned.wait(30)
        done.append(task)

    with ThreadRunner(1) as runner:
        first = runner.submit(*batch_graph("first", "run", Reduction("", work, list), range(9)), listed)
        began.wait(30)
        first.cancel()
        abandoned.set()
        [later] = runner.submit(
            *batch_graph("second", "run", Reduction("", abs, list), [-1]), listed
        ).result()
    assert (len(done), later.part) == (1, 1)


@pytest.mark.parametrize(("terminal", "wanted"), [(True, True), (True, False), (False, True)])
def test_the_bar_shows_only_on_a_terminal(monkeypatch, capsys, terminal, wanted):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    with threads(2, progress=wanted) as engine:
        engine.reduce(
            Reduction("Scoring [tiles]", listed, list, joined), range(40), sum(range(40)), lambda task: task
        )
    shown = screen.getvalue()
    assert ("Scoring [tiles]" in shown and "100%" in shown) if terminal and wanted else shown == ""
    assert capsys.readouterr().out == ""


def test_the_default_opens_no_socket_and_leaves_distributed_unloaded():
    code = """if True:
        import sys
        sys.addaudithook(lambda event, _: event == "socket.__new__" and print("socket"))
        from scenescore.execution.engine import Cluster, open_engine
        with open_engine(Cluster()) as engine:
            print(sum(engine.map("", abs, range(100))), "distributed" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "4950 False\n"
