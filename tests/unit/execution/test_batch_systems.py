"""Job scripts, for every batch system. Only Slurm is run: see test_batch_jobs.py."""

import shlex
import sys

import pytest

from scenescore.config.cluster import Cluster
from scenescore.execution.batch_systems import SYSTEMS, jobqueue_arguments

KEYS = {"cores": 4, "memory": "8GiB", "walltime": "1-01:30:00", "queue": "short", "account": "geo"}
DIRECTIVES = {
    "slurm": ["#SBATCH -p short", "#SBATCH -A geo", "--cpus-per-task=4", "--mem=8G", "-t 1-01:30:00"],
    "pbs": ["#PBS -q short", "#PBS -A geo", "ncpus=4:mem=8192MB", "walltime=25:30:00"],
    "sge": ["#$ -q short", "#$ -P geo", "h_rt=25:30:00"],
    "lsf": ["#BSUB -q short", '#BSUB -P "geo"', "#BSUB -n 4", "#BSUB -W 25:30\n"],
    "htcondor": ["accounting_group = geo", "DaskWorkerCores = 4", "allowed_execute_duration = 91800"],
}


def scheduler_for(cluster, folder):
    return SYSTEMS[cluster.kind].cluster_class()(**jobqueue_arguments(cluster, folder))


@pytest.mark.parametrize("kind", SYSTEMS)
def test_a_script_asks_for_what_the_config_says_and_holds_no_secret(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret-for-tests")
    options = {"job_script_prologue": ["module load gdal"], "worker_extra_args": ["--lifetime", "1h"]}
    with scheduler_for(Cluster(kind=kind, host="127.0.0.1", options=options, **KEYS), tmp_path) as started:
        script = started.job_script()
        assert [key.stat().st_mode & 0o777 for key in tmp_path.iterdir()] == [0o600] * 3
    safety = ["tls://127.0.0.1:", f"--tls-key {tmp_path}/", "--no-dashboard", "worker_setup"]
    for expected in [*DIRECTIVES[kind], *safety, "module load gdal", "--lifetime 1h"]:
        assert expected in script
    assert "dummy-secret" not in script and "PRIVATE KEY" not in script


def test_an_odd_path_to_python_stays_one_word(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/my envs/$HOME's/python")
    with scheduler_for(Cluster(kind="slurm", host="127.0.0.1"), tmp_path) as started:
        assert shlex.split(started.job_script().splitlines()[-1])[0] == sys.executable


def test_the_scheduler_listens_on_one_address_and_options_have_the_last_word(tmp_path, monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "login1")
    arguments = jobqueue_arguments(Cluster(kind="slurm"), tmp_path)
    assert arguments["scheduler_options"]["host"] == "login1"
    assert not arguments["scheduler_options"]["dashboard"]

    options = {"security": False, "scheduler_options": {"dashboard_address": "127.0.0.1:8787"}}
    arguments = jobqueue_arguments(Cluster(kind="slurm", interface="ib0", options=options), tmp_path)
    assert arguments["security"] is None
    assert arguments["scheduler_options"] == {"dashboard": True, "dashboard_address": "127.0.0.1:8787"}
