"""For tests that submit to the private Slurm that the test command may run under."""

import os
import shutil
import subprocess

import pytest


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


def is_private_slurm():
    """Never a site's real queue."""
    present = "SLURM_CONF" in os.environ and shutil.which("scontrol")
    return present and "(127.0.0.1)" in ask("scontrol", "show", "config")


needs_slurm = pytest.mark.slurm


def slurm_keys(folder, **options):
    """Each test names its jobs after its folder, so it sees and cancels only its own."""
    options = {"shared_temp_directory": str(folder), "job_name": folder.name, **options}
    return {"kind": "slurm", "host": "127.0.0.1", "jobs": 1, "memory": "2GB", "options": options}


def jobs_of(folder, states="PENDING,RUNNING"):
    return ask("squeue", "-h", "-n", folder.name, "-t", states, "-o", "%i").split()
