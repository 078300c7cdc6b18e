import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from scenescore.config.cluster import Cluster
from scenescore.errors import ClusterError, InputError
from scenescore.execution import batch_jobs
from scenescore.execution.engine import open_engine
from support import ROOT
from support.slurm import ask, jobs_of, needs_slurm, slurm_keys
from support.toy_tasks import listed, run_all, stall_at, wait_until


def failure(keys, error):
    with pytest.raises(error) as raised, open_engine(Cluster(**keys)) as engine:
        run_all(engine, listed, range(3))
    return str(raised.value)


@needs_slurm
def test_jobs_that_are_cancelled_in_the_queue_or_at_work_are_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=os.pathsep)
    stalled = tmp_path / "stalled"

    def next_job(*earlier):
        wait_until(lambda: set(jobs_of(tmp_path)) - set(earlier))
        [job] = set(jobs_of(tmp_path)) - set(earlier)
        return job

    def cancel_twice():
        ask("scancel", first := next_job())
        ask("scontrol", "release", second := next_job(first))
        wait_until(stalled.exists)
        ask("scancel", second)  # SIGTERM, as at the end of a job's wall time
        ask("scontrol", "release", third := next_job(first, second))
        return third

    # Each job waits to be released, since Slurm can lose the signal to a job that it is just starting.
    keys = slurm_keys(tmp_path, job_extra_directives=["--hold"])
    with open_engine(Cluster(**keys)) as engine, ThreadPoolExecutor() as operator:
        [private] = tmp_path.iterdir()
        assert private.stat().st_mode & 0o077 == 0
        cancelled = operator.submit(cancel_twice)
        assert run_all(engine, partial(stall_at, 21, stalled), range(50)) == list(range(50))
        assert jobs_of(tmp_path) == [cancelled.result()]
    assert not jobs_of(tmp_path) and not private.exists()


@needs_slurm
def test_without_a_worker_in_time_the_queue_gives_its_reason(tmp_path):
    keys = slurm_keys(tmp_path, job_extra_directives=["--hold"]) | {"timeout": 1}
    assert "PENDING (JobHeldUser)" in failure(keys, ClusterError)
    assert not jobs_of(tmp_path)


@needs_slurm
def test_jobs_that_keep_failing_show_their_log(tmp_path, monkeypatch):
    monkeypatch.setattr(batch_jobs, "LOSSES_PER_JOB", 2)
    message = failure(slurm_keys(tmp_path, python="/absent/python"), ClusterError)
    assert "2 jobs in a row" in message and "/absent/python: No such file" in message


@needs_slurm
@pytest.mark.parametrize(
    ("keys", "options", "cause"),
    [
        ({"queue": "absent"}, {}, "invalid partition specified: absent"),
        ({}, {"colour": "red"}, "unexpected keyword argument 'colour'"),
        ({}, {"job_script_prologue": ["export AWS_SECRET_ACCESS_KEY=abc"]}, "credential would stand"),
    ],
)
def test_a_job_that_cannot_be_submitted_names_the_cause(tmp_path, keys, options, cause):
    assert cause in failure(slurm_keys(tmp_path, **options) | keys, InputError)
    assert not jobs_of(tmp_path) and not list(tmp_path.iterdir())


@needs_slurm
def test_a_limit_on_queued_jobs_leaves_the_run_with_those_that_were_taken(tmp_path, monkeypatch):
    limited = tmp_path / "sbatch"
    limited.write_text(f'#!/bin/sh\nmkdir {tmp_path}/taken && exec {shutil.which("sbatch")} "$@"\n')
    limited.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with open_engine(Cluster(**slurm_keys(tmp_path) | {"jobs": 3})) as engine:
        assert list(engine.map("", abs, range(5))) == list(range(5))
        assert len(jobs_of(tmp_path)) == 1


def test_a_machine_without_the_batch_system_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "`bsub` is not on the PATH" in failure(slurm_keys(tmp_path) | {"kind": "lsf"}, InputError)
