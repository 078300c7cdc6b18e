"""Small tasks for the engine's tests. Workers import them from here."""

import os
import signal
import time
from itertools import chain
from pathlib import Path

from scenescore.errors import InputError
from scenescore.execution.reduction import Reduction


def listed(task):
    return [task]


def joined(parts):
    return list(chain.from_iterable(parts))


def run_all(engine, work, tasks):
    """The tasks' lists end to end, which shows any task that was lost, repeated or moved."""
    return engine.reduce(Reduction("Testing", work, joined, joined), tasks)


def refuse(bad, task):
    if task in bad:
        raise InputError(f"scene-{task}", "is corrupt", "copy it again")
    return [task]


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


def die_at(fatal_task, marker, task):
    """Kill this worker at one task: once if there is a marker, else every time."""
    if task == fatal_task and (marker is None or first_time(marker)):
        os.kill(os.getpid(), signal.SIGKILL)
    return [task]


def stall_at(stalled_task, marker, task):
    """The first time one task comes up, never finish it."""
    if task == stalled_task and first_time(marker):
        time.sleep(600)
    return [task]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
