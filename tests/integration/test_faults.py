"""Whole runs, on every kind of cluster and through every fault, against an undisturbed run."""

import json
import os
import re
import resource
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import distributed
import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest

import scenescore
from scenescore.errors import InputError
from scenescore.stages import scan_task as scan
from support import ROOT
from support.factories import pixel_box, write_raster, write_vector
from support.servers import s3_bucket, web_server
from support.slurm import ask, jobs_of, needs_slurm, slurm_keys
from support.toy_tasks import wait_until

SLURM_CONFIG = ROOT / "configs" / "slurm.yaml"
TASKS, TASK_WIDTH = 48, 2048
CLUSTERS = [
    pytest.param(lambda folder: {"kind": "local", "cores": 2}, id="threads"),
    pytest.param(lambda folder: {"kind": "distributed", "jobs": 1}, id="processes"),
    pytest.param(slurm_keys, id="slurm", marks=needs_slurm),
]


def results(folder):
    summary = json.loads((folder / "summary.json").read_bytes())
    del summary["run"], summary["read_as"]  # these name the files
    tables = {file.stem: pq.read_table(file) for file in folder.glob("*.parquet")}
    tables["scenes"] = tables["scenes"].drop_columns(["inputs", "files_version"])
    return summary, {name: table.to_pandas().to_csv() for name, table in tables.items()}


def checkpoints(folder):
    return list(folder.rglob("*.checkpoint"))


def write_config(folder, prediction, truth, **keys):
    scenes = [{"prediction": str(prediction), "truth": str(truth)}]
    config = {"scenes": scenes, "views": ["pixel", "object"], "report": False, "output": "run", **keys}
    (folder / "config.yaml").write_text(json.dumps(config))
    return folder / "config.yaml"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """One scene of three batches. Noise spreads its tasks evenly over the file's bytes."""
    folder = tmp_path_factory.mktemp("inputs")
    scores = np.random.default_rng(0).integers(0, 16, (64, TASKS * TASK_WIDTH), "uint8")
    scores[0, scores.shape[1] // 2] = 255  # where the units are sampled, so one pass is enough
    lefts = range(100, scores.shape[1], 997)
    for left in lefts:
        scores[10:40, left : left + 60] += 130 + left % 100
    write_raster(folder / "scores.tif", scores, tiled=True, blockxsize=512, blockysize=64)
    for ending in ("gpkg", "fgb", "parquet"):
        boxes = [pixel_box(left + left % 30, 12, left + 70, 40) for left in lefts]
        write_vector(folder / f"truth.{ending}", boxes)
    return folder


@pytest.fixture(scope="module")
def expected(inputs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    scenescore.run(write_config(folder, inputs / "scores.tif", inputs / "truth.gpkg"))
    summary, tables = results(folder / "run")
    counts = summary["overall"]["pixel"]
    assert counts["truth_pixels"] + counts["background_pixels"] == 64 * TASKS * TASK_WIDTH
    return summary, tables


@pytest.fixture(scope="module")
def server(inputs):
    with web_server(inputs) as server:
        yield server


@pytest.fixture
def web(server):
    server.order()
    return server


def command(config, *more):
    return [sys.executable, "-m", "scenescore", "run", str(config), *more]


@contextmanager
def stalled_run(web, folder, cluster):
    """A run that has its first checkpoint, and can't end until the server gets new orders."""
    config = write_config(folder, f"{web.url}/scores.tif", web.folder / "truth.gpkg", cluster=cluster)
    web.order(stall_beyond=0.8)
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}

    def as_in_a_terminal():  # a test runner in the background ignores Ctrl-C, and so would its children
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with psutil.Popen(
        command(config), start_new_session=True, preexec_fn=as_in_a_terminal, **pipes
    ) as driver:
        try:
            wait_until(lambda: checkpoints(folder) or driver.poll() is not None)
            assert driver.poll() is None, driver.stderr.read()
            yield driver
        finally:
            with suppress(ProcessLookupError):
                os.killpg(driver.pid, signal.SIGKILL)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def reads_first_batch(requests):
    starts = [int(re.findall(r"\d+", asked)[0]) for _, _, asked in requests if asked]
    return any(0.1 < start / (64 * TASKS * TASK_WIDTH) < 0.3 for start in starts)


def test_a_killed_driver_resumes_inside_a_scene_unless_told_or_changed(web, tmp_path, expected):
    with stalled_run(web, tmp_path, {"kind": "distributed", "jobs": 1}) as driver:
        workers = driver.children(recursive=True)
        driver.kill()
        wait_until(lambda: all(map(has_ended, workers)))
    assert not (tmp_path / "run" / "summary.json").exists()
    saved = {file: file.read_bytes() for file in checkpoints(tmp_path)}

    def run_again(*arguments):
        for file, content in saved.items():
            file.parent.mkdir(exist_ok=True)
            file.touch(0o600)
            file.write_bytes(content)
        web.order()
        subprocess.run(
            command(tmp_path / "config.yaml", "--set", "cluster.kind=local", *arguments), check=True
        )
        assert not checkpoints(tmp_path)
        return reads_first_batch(web.order()), results(tmp_path / "run") == expected

    assert run_again() == (False, True)
    assert run_again("--fresh") == (True, True)
    assert run_again("--set", "pixel.thresholds=[0.7]") == (True, False)
    os.utime(web.folder / "scores.tif")
    assert run_again() == (True, True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "sigterm"])
@pytest.mark.parametrize("cluster", CLUSTERS)
def test_a_signal_leaves_nothing_behind_but_checkpoints(web, tmp_path, expected, cluster, number):
    with stalled_run(web, tmp_path, cluster(tmp_path)) as driver:
        family = driver.children(recursive=True)
        # A terminal signals the whole group, and a batch system or `kill` only the driver.
        (os.killpg if number == signal.SIGINT else os.kill)(driver.pid, number)
        web.order()
        said = driver.communicate(timeout=60)[1]
        assert driver.returncode == 128 + number and "Traceback" not in said, said
        wait_until(lambda: all(map(has_ended, family)), 10)
    assert cluster is not slurm_keys or not jobs_of(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["config.yaml", "run"]
    assert checkpoints(tmp_path) and not (tmp_path / "run" / "summary.json").exists()
    scenescore.run(tmp_path / "config.yaml", settings=["cluster.kind=local"])
    assert results(tmp_path / "run") == expected


@pytest.mark.parametrize("cluster", CLUSTERS[1:])
def test_a_lost_worker_or_job_changes_nothing(web, tmp_path, expected, cluster):
    with stalled_run(web, tmp_path, cluster(tmp_path)) as driver:
        if cluster is slurm_keys:
            [job] = jobs_of(tmp_path)
            ask("scancel", job)
            wait_until(lambda: set(jobs_of(tmp_path)) - {job})
        else:
            [worker] = [child for child in driver.children() if "--multiprocessing-fork" in child.cmdline()]
            worker.kill()
        web.order()
        assert "Traceback" not in driver.communicate(timeout=90)[1]
    assert results(tmp_path / "run") == expected


def test_a_second_run_into_the_folder_is_refused_and_harms_nothing(web, tmp_path, expected):
    with stalled_run(web, tmp_path, {"kind": "local", "cores": 2}) as driver:
        with pytest.raises(InputError, match="another run"):
            scenescore.run(tmp_path / "config.yaml", fresh=True)
        assert checkpoints(tmp_path)
        web.order()
        assert driver.wait(60) == 0
    assert results(tmp_path / "run") == expected


def test_a_disk_that_takes_no_more_leaves_the_earlier_run_whole(inputs, tmp_path, expected):
    config = write_config(tmp_path, inputs / "scores.tif", inputs / "truth.gpkg")
    scenescore.run(config)
    ended = subprocess.run(
        command(config, "--set", "pixel.thresholds=[0.7]"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 1 and "can't be written" in ended.stderr and "Traceback" not in ended.stderr
    assert results(tmp_path / "run") == expected


def test_one_corrupt_scene_is_named_and_the_others_are_not_scored_twice(tmp_path, monkeypatch):
    scores = np.random.default_rng(0).random((32, 32), "float32")
    sound = Path(write_raster(tmp_path / "scores" / "0.tif", scores, compress="lzw")).read_bytes()
    mask = Path(write_raster(tmp_path / "masks" / "0.tif", (scores > 0.6).astype("uint8"))).read_bytes()
    for i in range(300):
        (tmp_path / "scores" / f"{i}.tif").write_bytes(sound)
        (tmp_path / "masks" / f"{i}.tif").write_bytes(mask)
    config = write_config(tmp_path, "scores/{id}.tif", "masks/{id}.tif", views=["pixel"])
    scenescore.run(config, output=tmp_path / "undisturbed")

    (tmp_path / "scores" / "150.tif").write_bytes(sound[:-3000] + b"\xff" * 3000)
    with pytest.raises(InputError, match=r"150\.tif"):
        scenescore.run(config)
    assert not (tmp_path / "run" / "summary.json").exists()

    (tmp_path / "scores" / "150.tif").write_bytes(sound)
    scored, read_tile = set(), scan.read_tile
    monkeypatch.setattr(
        scan, "read_tile", lambda scene, *rest: scored.add(scene.id) or read_tile(scene, *rest)
    )
    scenescore.run(config)
    assert "150" in scored and len(scored) <= 32
    assert results(tmp_path / "run") == results(tmp_path / "undisturbed")


@pytest.mark.parametrize(("truth", "fault"), [("fgb", 503), ("gpkg", "drop"), ("parquet", "cut")])
def test_signed_urls_work_through_an_outage_and_stay_secret(
    web, tmp_path, expected, truth, fault, capfd, recwarn
):
    urls = [f"{web.url}/{name}?signature=hush" for name in ("scores.tif", f"truth.{truth}")]
    web.order(fault, after=12, times=4)
    scenescore.run(write_config(tmp_path, *urls))
    assert len(web.order()) > 16
    assert results(tmp_path / "run")[0] == expected[0]
    assert "hush" not in str([capfd.readouterr(), *map(str, recwarn)])
    assert not [
        file for file in (tmp_path / "run").rglob("*") if file.is_file() and b"hush" in file.read_bytes()
    ]


def test_patterns_on_s3_are_read_by_worker_processes(tmp_path):
    def run(place, output, **cluster):
        truth = {"path": place(ROOT / "data/footprints") + "/{id}.geojson", "missing": "background"}
        scenes = [{"prediction": place(ROOT / "data/scores") + "/{id}.tif", "truth": truth}]
        config = {"scenes": scenes, "views": ["pixel", "object"], "report": False, "cluster": cluster}
        scenescore.run(config, output=tmp_path / output)

    run(str, "local", kind="local")
    with s3_bucket() as upload:
        run(upload, "s3", kind="distributed", jobs=2)
    assert results(tmp_path / "s3") == results(tmp_path / "local")


def test_the_api_takes_the_active_client(inputs, tmp_path, expected):
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with (
        distributed.LocalCluster(n_workers=1, processes=False, **loopback) as cluster,
        distributed.Client(cluster),
    ):
        scenescore.run(write_config(tmp_path, inputs / "scores.tif", inputs / "truth.gpkg"))
        assert cluster.scheduler.n_tasks > TASKS
    assert results(tmp_path / "run") == expected


@needs_slurm
def test_the_shipped_slurm_config_equals_threads(tmp_path):
    here = ["cluster.host=127.0.0.1", f"cluster.options.shared_temp_directory={tmp_path}", "report=false"]
    scenescore.run(SLURM_CONFIG, output=tmp_path / "slurm", settings=here)
    scenescore.run(SLURM_CONFIG, output=tmp_path / "local", settings=[*here, "cluster.kind=local"])
    assert results(tmp_path / "slurm") == results(tmp_path / "local")
