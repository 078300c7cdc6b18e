"""No command deletes or replaces what the user or another command wrote, and a run leaves no state behind."""

import json
import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import scenescore
from scenescore.execution.batch_jobs import BatchJobs
from scenescore.redaction import redact_values
from support import STORED_RUNS
from support.factories import pixel_box, write_raster, write_vector

QUIET = "--set", "report=false"


@pytest.fixture
def config(tmp_path):
    mask = np.zeros((64, 64), "uint8")
    mask[4:12, 4:12] = mask[40:48, 40:48] = 1
    for folder in "ab":
        write_raster(tmp_path / folder / "mask.tif", mask)
    write_vector(tmp_path / "truth.gpkg", [pixel_box(4, 4, 12, 12)])
    (tmp_path / "town.yaml").write_text(
        "scenes: [{prediction: a/mask.tif, truth: truth.gpkg, image: b/mask.tif}]"
    )
    return "town.yaml"


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).glob("[!.]*/[!.]*")}


def test_a_run_into_a_folder_of_chips_keeps_them(cli, config):
    cli("run", config, *QUIET)
    assert cli("negatives", "runs/town", "--size", 16, "--output", "chips")[0] == 0
    chips = contents("chips")
    for _ in range(2):
        assert cli("run", config, "--output", "chips", *QUIET)[0] == 0
    assert chips and contents("chips") == chips and Path("chips/index.geojson").exists()


def test_an_edited_file_is_replaced_only_when_asked(cli, config):
    cli("run", config, *QUIET)
    stored = Path("runs/town/config.yaml")
    edited = stored.read_text().replace("pixel", "Pixel")  # of the same size
    stored.write_text(edited)
    status, _, errors = cli("run", config, *QUIET)
    assert (status, stored.read_text()) == (2, edited) and "--overwrite" in errors
    assert cli("run", config, "--overwrite", *QUIET)[0] == 0
    assert stored.read_text() != edited


def test_a_folder_of_format_1_is_still_the_runs_own(cli, config):
    shutil.copytree(STORED_RUNS / "format-1", "runs/town")
    sizes = {file.name: file.stat().st_size for file in Path("runs/town").iterdir()}
    Path("runs/town/.scenescore").mkdir()
    Path("runs/town/.scenescore/files.json").write_text(json.dumps(sizes))
    assert cli("run", config, *QUIET)[0] == 0
    assert not Path("runs/town/objects.parquet").exists()


def test_rasterize_replaces_a_file_only_when_asked(cli, config):
    Path("precious.tif").write_text("mine")
    command = "rasterize", "truth.gpkg", "--like", "a/mask.tif", "--output", "precious.tif"
    assert (cli(*command)[0], Path("precious.tif").read_text()) == (2, "mine")
    assert cli(*command, "--overwrite")[:2] == (0, "precious.tif: 64 building pixels\n")


def test_runs_of_different_patterns_get_different_folders(cli, config):
    for pattern in ("a/{id}.tif", "b/{id}.tif", "a/m{id}.tif", "a/{id}.tif"):
        assert cli("run", "--prediction", pattern, "--truth", "truth.gpkg", *QUIET)[0] == 0
    assert sorted(name[:2] for name in os.listdir("runs")) == ["a-", "a-", "b-"]


def test_a_default_folder_is_not_taken_from_another_run(cli, config):
    first, second = (
        ("run", "--prediction", f"{own}/mask.tif", "--truth", "truth.gpkg", *QUIET) for own in "ab"
    )
    assert [cli(*command)[0] for command in (first, first, second, (*second, "--overwrite"))] == [0, 0, 2, 0]
    Path("a/town.yaml").write_text("scenes: [{prediction: mask.tif, background: true}]")
    assert [cli("run", file, *QUIET)[0] for file in (config, config, "a/town.yaml")] == [0, 0, 2]


def test_a_poorer_report_is_announced_and_the_earlier_one_kept(cli, config):
    cli("run", config)
    whole = Path("runs/town/report.html").read_bytes()
    os.remove("b/mask.tif")
    for _ in range(2):
        status, _, notes = cli("report", "runs/town")
        assert status == 0 and "some pictures are missing" in notes
        assert Path("runs/town/report-earlier.html").read_bytes() == whole


def test_chmod_and_renaming_are_no_change_but_a_rewrite_is(cli, config):
    cli("run", config, *QUIET)
    mask, negatives = Path("a/mask.tif"), ("negatives", "runs/town", "--size", 16, "--output", "chips")
    mask.chmod(0o664)
    mask.rename("moved").rename(mask)
    assert cli(*negatives)[0] == 0
    before = mask.stat()
    mask.write_bytes(mask.read_bytes().replace(bytes([1] * 8), bytes(8), 1))
    os.utime(mask, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "have changed" in cli(*negatives)[2]


def test_a_run_on_processes_leaves_the_environment_and_logging_alone(cli, config):
    def state():
        loggers = [logging.getLogger(name) for name in ("", "distributed", "dask", "rasterio")]
        return dict(os.environ), [(log.level, [own.level for own in log.handlers]) for log in loggers]

    import distributed  # noqa: F401 (it sets up its own loggers)

    before = state()
    scenescore.run(config, settings=["report=false", "cluster={kind: distributed, jobs: 1}"])
    assert state()[0] == before[0] and state()[1] == before[1]


def test_cluster_options_reach_no_message_and_no_file(cli, config):
    options = "cluster={kind: local, options: {job_script_prologue: [export HUB_TOKEN=hushhush]}}"
    assert cli("run", config, "--set", options, *QUIET)[0] == 0
    assert b"hushhush" not in b"".join(contents("runs").values())
    for wrong in ("cluster.options=hushhush", "cluster.options.x=[hushhush"):
        status, _, errors = cli("run", config, "--set", wrong)
        assert status == 2 and "hushhush" not in errors
    log = "+ export HUB_TOKEN=hushhush\nmodule: not found"
    shown = redact_values(log, {"job_script_prologue": ["module load gdal", "export HUB_TOKEN=hushhush"]})
    assert shown == "+ export HUB_TOKEN=REDACTED\nmodule: not found"


@pytest.mark.parametrize("name", ["scenescore.e12", "scenescore-12.err", "12.head.ER", "worker-12.0.err"])
def test_each_batch_systems_log_is_found(tmp_path, name):
    class Started:
        new_spec = {"options": {"cores": 1, "log_directory": tmp_path}}
        job_script = str

    (tmp_path / name).write_text("no such module")
    (tmp_path / name.replace("12", "112")).write_text("another job")
    assert BatchJobs(Started(), None, 1, {})._log("12") == "The log of job 12 ends: no such module"


def test_a_kernel_never_runs_the_old_code_of_one_that_it_calls(tmp_path):
    package = tmp_path / "scenescore"
    package.mkdir()
    for name in ("__init__.py", "errors.py", "redaction.py", "version.py", "jit.py"):
        shutil.copy(Path(scenescore.__file__).with_name(name), package)
    kernel = "from scenescore.jit import kernel\n{}\n@kernel\ndef {}():\n    return {}\n"
    (package / "outer.py").write_text(kernel.format("from scenescore.inner import inner", "outer", "inner()"))
    for value in (1, 22):
        (package / "inner.py").write_text(kernel.format("", "inner", value))
        command = [sys.executable, "-c", "from scenescore.outer import outer; print(outer())"]
        assert subprocess.check_output(command, cwd=tmp_path, text=True) == f"{value}\n"
    assert len(list(package.rglob("outer*.nbc"))) == 2


@pytest.mark.parametrize(
    ("setting", "takes"),
    [
        ("views=[pixels]", "`pixel`, `object`"),
        ("scenes.0.truth.values=house", "`nonzero`, a number"),
        ("scenes.0.prediction.band=0", "counting from 1"),
        ("pixel.thresholds=[]", "at least one value"),
    ],
)
def test_a_wrong_value_is_told_what_the_key_takes(cli, config, setting, takes):
    with pytest.raises(scenescore.InputError, match=takes) as raised:
        scenescore.run(config, settings=[setting])
    assert "after validation" not in str(raised.value)
