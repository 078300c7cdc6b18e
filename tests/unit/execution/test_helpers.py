"""Helper processes take tasks, and a run neither depends on them nor leaves one behind."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import psutil
import pyogrio
import pytest
from rasterio import env

from scenescore.execution.helpers import Helpers


def test_a_helper_takes_tasks_and_its_death_loses_none():
    with closing(Helpers(1, int)) as helpers:
        helpers.wait_until_ready()
        [helper] = {helpers.run(os.getpid) for _ in range(3)} - {os.getpid()}
        assert [helpers.run(partial(bytes, size)) for size in (1, 10**6, 2)] == [b"\0", bytes(10**6), b"\0\0"]
        for _ in range(3):
            with pytest.raises(ValueError, match="invalid literal"):
                helpers.run(partial(int, "x"))
        psutil.Process(helper).kill()
        assert {helpers.run(os.getpid) for _ in range(3)} == {os.getpid()}
    assert not psutil.pid_exists(helper)


def test_gdals_options_hold_wherever_a_task_runs():
    def start():
        with env.Env(GTIFF_SRS_SOURCE="EPSG"):  # for this thread alone, as in a web server
            return Helpers(1, int)

    pyogrio.set_gdal_config_options({"SHAPE_ENCODING": "CP1252"})
    try:
        with (
            env.Env(GTIFF_POINT_GEO_IGNORE=True),  # for the whole process
            ThreadPoolExecutor(1) as caller,
            ThreadPoolExecutor(1) as pool,
            closing(caller.submit(start).result()) as helpers,
        ):
            helpers.wait_until_ready()
            for get, name, value in (
                (env.get_gdal_config, "GTIFF_SRS_SOURCE", "EPSG"),
                (env.get_gdal_config, "GTIFF_POINT_GEO_IGNORE", True),
                (pyogrio.get_gdal_config_option, "SHAPE_ENCODING", "CP1252"),
            ):
                assert list(pool.map(helpers.run, [partial(get, name)] * 3)) == [value] * 3
            assert len(set(pool.map(helpers.run, [os.getpid] * 3))) == 2
    finally:
        pyogrio.set_gdal_config_options({"SHAPE_ENCODING": None})


def test_a_program_that_embeds_python_starts_no_helper(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/opt/qgis")
    with closing(Helpers(2, int)) as helpers:
        assert (len(helpers), helpers.run(os.getpid)) == (0, os.getpid())


def test_a_script_needs_no_guard_and_its_helper_ends_when_it_is_killed(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from scenescore.execution.helpers import Helpers\n"
        "helpers = Helpers(1, int)\n"
        "helpers.wait_until_ready()\n"
        "print('ready', flush=True)\n"
        "input()\n"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, script], **pipes) as driver:
        assert driver.stdout.readline().strip() == b"ready"
        [helper] = psutil.Process(driver.pid).children(recursive=True)
        assert not helper.net_connections()
        driver.kill()
        # The helper holds the driver's standard error open for as long as it lives.
        assert driver.communicate(timeout=60) == (b"", b"")
