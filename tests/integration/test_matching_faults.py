"""Matching in partitions survives the faults that the scan does, on worker processes and on Slurm."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import pytest
import shapely

import scenescore
from scenescore.execution import workspace
from support import ROOT
from support.factories import NORTH, WEST, write_vector
from support.partitions import assert_same_run, use_partitions
from support.slurm import ask, jobs_of, needs_slurm, slurm_keys
from support.toy_tasks import wait_until

CLUSTERS = [
    pytest.param(lambda folder: {"kind": "distributed", "jobs": 1}, id="processes"),
    pytest.param(slurm_keys, id="slurm", marks=needs_slurm),
]
# The command line, with small partitions. It pauses at the first matched one for as long as `paused` exists.
DRIVER = """if __name__ == "__main__":
    import pathlib, signal, time, pytest
    from scenescore import cli
    from scenescore.results.table_writer import TableWriter
    from support.partitions import use_partitions

    def pause_once(writer, table):
        TableWriter.append = append
        (paused := pathlib.Path("paused")).touch()
        while paused.exists():
            time.sleep(0.01)
        append(writer, table)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    use_partitions(pytest.MonkeyPatch(), 60)
    append, TableWriter.append = TableWriter.append, pause_once
    cli.main()
"""


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """Fifty terraces of fifty houses, each detection of which lies on two houses."""
    folder, rng = tmp_path_factory.mktemp("terraces"), np.random.default_rng(0)
    x, y = np.mgrid[:50, :50].reshape(2, -1) * [[8], [20]] + [[WEST], [NORTH]]
    x = x + (x - WEST) // 40 * 9  # a gap after every fifth
    shift = rng.uniform(0.5, 4, len(x))
    found = shapely.buffer(shapely.box(x + shift, y, x + shift + 8, y + 10), 0.1, quad_segs=1)
    return {
        "prediction": write_vector(folder / "found.parquet", found, score=rng.random(len(x))),
        "truth": write_vector(folder / "truth.parquet", shapely.box(x, y, x + 8, y + 10)),
    }


@pytest.fixture(scope="module")
def expected(scene):
    return scenescore.evaluate(**scene)


@contextmanager
def paused_run(scene, folder, cluster):
    (folder / "config.yaml").write_text(
        json.dumps({"scenes": [scene], "report": False, "output": "run", "cluster": cluster})
    )
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(ROOT / "tests"), *filter(None, [os.getenv("PYTHONPATH")])])
    }
    options = {
        "cwd": folder,
        "env": environment,
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.PIPE,
        "text": True,
    }
    with psutil.Popen(
        [sys.executable, "-c", DRIVER, "run", "config.yaml"], start_new_session=True, **options
    ) as driver:
        try:
            wait_until(lambda: (folder / "paused").exists() or driver.poll() is not None, 120)
            assert driver.poll() is None, driver.stderr.read()
            yield driver
        finally:
            with suppress(ProcessLookupError):
                os.killpg(driver.pid, signal.SIGKILL)


@pytest.mark.parametrize("cluster", CLUSTERS)
def test_a_worker_or_job_that_is_lost_while_matching_changes_nothing(scene, expected, tmp_path, cluster):
    with paused_run(scene, tmp_path, cluster(tmp_path)) as driver:
        if cluster is slurm_keys:
            ask("scancel", *jobs_of(tmp_path))
        else:
            [worker] = [child for child in driver.children() if "--multiprocessing-fork" in child.cmdline()]
            worker.kill()
        (tmp_path / "paused").unlink()
        said = driver.communicate(timeout=120)[1]
    assert driver.returncode == 0 and "Traceback" not in said and "don't see" not in said, said
    assert_same_run(scenescore.load(tmp_path / "run"), expected)
    assert not (tmp_path / "run" / ".scenescore" / "scratch").exists()


@pytest.mark.parametrize(
    ("cluster", "number"),
    [
        pytest.param(*CLUSTERS[0].values, signal.SIGKILL, id="processes-killed"),
        pytest.param(slurm_keys, signal.SIGTERM, id="slurm-stopped", marks=needs_slurm),
    ],
)
def test_a_driver_that_ends_while_matching_resumes_on_threads(
    scene, expected, tmp_path, monkeypatch, capsys, cluster, number
):
    with paused_run(scene, tmp_path, cluster(tmp_path)) as driver:
        driver.send_signal(number)
        driver.wait(60)
    assert cluster is not slurm_keys or not jobs_of(tmp_path)
    assert not (tmp_path / "run" / "summary.json").exists()
    use_partitions(monkeypatch, 60)
    result = scenescore.run(tmp_path / "config.yaml", settings=["cluster.kind=local"], progress=True)
    assert "Resumed 18 tasks" in capsys.readouterr().err  # the two files, and a batch of partitions
    assert_same_run(result, expected)


def test_workers_that_cannot_see_the_scratch_folder_leave_matching_to_the_driver(
    scene, expected, monkeypatch, caplog
):
    import distributed

    use_partitions(monkeypatch, 600)
    monkeypatch.setattr(workspace, "can_write", lambda *_: None)
    with distributed.Client(
        processes=False, n_workers=1, host="127.0.0.1", protocol="tcp://", dashboard_address="127.0.0.1:0"
    ):
        assert_same_run(scenescore.evaluate(**scene), expected)
    assert "cluster.scratch" in caplog.text
