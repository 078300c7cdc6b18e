"""Ending a run in good order when the process is told to stop."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def exit_on_signals() -> Iterator[Callable[[], None]]:
    """Make SIGTERM and a closed terminal unwind as Ctrl-C does, unless the program handles them itself.

    Yields a function that ignores all three from then to the end of the block.
    """
    defaults = (signal.SIG_DFL, signal.default_int_handler)
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    in_main_thread = threading.current_thread() is threading.main_thread()
    taken = {n: signal.getsignal(n) for n in numbers if in_main_thread and signal.getsignal(n) in defaults}

    def ignore() -> None:
        for number in taken:
            signal.signal(number, lambda number, frame: None)

    for number in taken.keys() - {signal.SIGINT}:
        signal.signal(number, lambda number, frame: sys.exit(128 + number))
    try:
        yield ignore
    finally:
        for number, handler in taken.items():
            signal.signal(number, handler)
