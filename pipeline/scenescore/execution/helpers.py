"""Helper processes on this machine, for tasks that hold the GIL.

A helper is a new Python that imports nothing of the user's program. It takes tasks from a pipe and ends as
soon as that closes, so it needs no port and can't outlive the driver. A run never depends on one: a task goes
to a helper that is ready, and runs in this process if none is, or if its helper dies.
"""

import gc
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from queue import SimpleQueue
from typing import IO, Any, TypeVar

from scenescore.execution.fingerprints import code_version
from scenescore.io.library_settings import library_settings
from scenescore.version import __version__

T = TypeVar("T")

TASKS_FOR_EACH = 2  # one waits in the helper, which would otherwise idle while this process is busy
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_OPENING = b"scenescore helper\n"  # a site's start-up code may print before it
_BROKEN = (OSError, EOFError, ValueError)


class Helpers:
    """Shares tasks out among some helpers and one thread of this process."""

    def __init__(self, count: int, prepare: Callable[[], object]) -> None:
        """`prepare` is the first thing that each helper calls. Unpickling it imports its module."""
        self._free: SimpleQueue[_Helper | None] = SimpleQueue()
        self._free.put(None)  # this process
        self._helpers: list[_Helper] = []
        # In a frozen program, or one that embeds Python, the executable is that program.
        if os.path.basename(sys.executable or "").lower().startswith("python"):
            with suppress(OSError):
                for _ in range(count):
                    self._helpers.append(_Helper())
        self._settings = library_settings()
        calls = self._settings.apply_to_process, prepare
        self._greeter = threading.Thread(target=self._greet, args=calls, daemon=True)
        self._greeter.start()

    def __len__(self) -> int:
        return len(self._helpers)

    def run(self, task: Callable[[], T]) -> T:
        """Wait for a free place, and run the task there. Thread safe."""
        self._settings.apply_to_thread()
        while helper := self._free.get():
            try:
                succeeded, result = helper.call(task)
            except _BROKEN:
                continue
            self._free.put(helper)
            return result if succeeded else task()  # here its error has a full traceback
        try:
            return task()
        finally:
            self._free.put(None)

    def close(self) -> None:
        for helper in self._helpers:
            helper.stop()
        self.wait_until_ready()

    def wait_until_ready(self) -> None:
        """Block until each helper has started, or has failed to."""
        self._greeter.join()

    def _greet(self, *calls: Callable[[], object]) -> None:
        for helper in self._helpers:
            with suppress(*_BROKEN):
                # The package may have been upgraded since this process imported it.
                if helper.call(_build) == (True, _build()) and all(helper.call(call)[0] for call in calls):
                    for _ in range(TASKS_FOR_EACH):
                        self._free.put(helper)


class _Helper:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_ONE_THREAD | dict(os.environ),
            # Ctrl-C is for the driver alone, which then stops its helpers.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        assert self._process.stdin and self._process.stdout
        self._tasks, self._answers, self._is_open = self._process.stdin, self._process.stdout, False
        for pipe in (self._tasks, self._answers):
            _enlarge(pipe)
        self._sending, self._receiving = threading.Lock(), threading.Lock()

    def call(self, function: Callable[[], Any]) -> tuple[bool, Any]:
        """Whether the function returned, and its result."""
        message = pickle.dumps(function, protocol=5)
        with ExitStack() as my_turn:
            with self._sending:
                _send(self._tasks, message)
                my_turn.enter_context(self._receiving)  # the answers come in the order of the calls
            while not self._is_open:
                self._is_open = next(self._answers, _OPENING).endswith(_OPENING)
            answer = _receive(self._answers)
        return pickle.loads(answer)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in (self._tasks, self._answers):
            with suppress(OSError):
                pipe.close()


def serve() -> None:
    """A helper's whole life. Threads tend its pipes, so that it never waits for the driver to read."""
    answers = os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    answers.write(_OPENING)
    gc.set_threshold(200_000, 20, 20)  # a run makes many objects and few cycles
    tasks: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(tasks,), daemon=True).start()
    sender = ThreadPoolExecutor(1)
    while True:
        try:
            answer = pickle.dumps((True, pickle.loads(tasks.get())()), protocol=5)
        except Exception:
            answer = pickle.dumps((False, None))
        sender.submit(_send, answers, answer)


def _listen(tasks: SimpleQueue[bytes]) -> None:
    try:
        while True:
            tasks.put(_receive(sys.stdin.buffer))
    finally:
        os._exit(0)


def _enlarge(pipe: IO[bytes]) -> None:
    """Each refill of a pipe waits for the GIL at both ends, so a whole message should fit."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # the user's pipes have a quota
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)


def _send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(8) + message)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytes:
    length = int.from_bytes(pipe.read(8))
    if not length or len(message := pipe.read(length)) < length:
        raise EOFError
    return message


def _build() -> tuple[str, str]:
    return __version__, code_version()
