"""Small jobs for the engine's tests. Workers import them from here."""

import os
import signal
import time
from itertools import chain
from pathlib import Path

from scenescore.errors import InputError


def listed(job):
    return [job]


def joined(parts):
    return list(chain.from_iterable(parts))


def run_all(engine, work, jobs):
    """The jobs' lists end to end, which shows any job that was lost, repeated or moved."""
    return joined(engine.reduce("Testing", work, jobs, joined, None, lambda job: 1))


def refuse(bad, job):
    if job in bad:
        raise InputError(f"scene-{job}", "is corrupt", "copy it again")
    return [job]


def read_source(source):
    text = Path(source.path).read_text()
    if text == "corrupt":
        raise InputError(source.path, "is corrupt", "copy it again")
    return [text]


def first_time(marker):
    try:
        Path(marker).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def die_at(fatal_job, marker, job):
    """Kill this worker at one job: once if there is a marker, else every time."""
    if job == fatal_job and (marker is None or first_time(marker)):
        os.kill(os.getpid(), signal.SIGKILL)
    return [job]


def stall_at(stalled_job, marker, job):
    """The first time one job comes up, never finish it."""
    if job == stalled_job and first_time(marker):
        time.sleep(600)
    return [job]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
