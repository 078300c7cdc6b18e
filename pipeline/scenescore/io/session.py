"""The owner of a run's caches, open files and changed settings, all of which end with the run."""

import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

# A worker learns of a run from its tasks. If it is never told that the run has ended, later runs evict it.
_MOST_JOINED = 4
_ABSENT: Any = object()


class Session:
    """What one process keeps for one run. The driver and each worker have their own, under one token."""

    def __init__(self, token: str) -> None:
        self.token = token
        self._values: dict[Hashable, Any] = {}
        self._contexts = ExitStack()

    def once(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """The function's result for these arguments, computed on first use and kept to the session's end."""
        key = function, arguments
        if (value := self._values.get(key, _ABSENT)) is _ABSENT:
            return self._values.setdefault(key, function(*arguments))
        return value

    def hold(self, context: Callable[[], AbstractContextManager]) -> None:
        """Enter a context on first use, and leave it when the session ends."""
        self.once(self._enter, context)

    def close(self) -> None:
        self._values.clear()
        self._contexts.close()

    def _enter(self, context: Callable[[], AbstractContextManager]) -> None:
        self._contexts.enter_context(context())


_current: ContextVar[Session | None] = ContextVar("session", default=None)
_opened: dict[str, Session] = {}
_joined: dict[str, Session] = {}
_lock = threading.Lock()


def new_token() -> str:
    return os.urandom(8).hex()


def current_session() -> Session | None:
    return _current.get()


def once(function: Callable[..., T], *arguments: Hashable) -> T:
    """`Session.once` of the current session. Outside a session nothing is kept."""
    session = _current.get()
    return session.once(function, *arguments) if session else function(*arguments)


@contextmanager
def open_session() -> Iterator[Session]:
    """Start a session in this thread, and close it at the end of the block."""
    token = new_token()
    session = _opened[token] = Session(token)
    try:
        with _as_current(session):
            yield session
    finally:
        _opened.pop(token).close()


def join_session(token: str) -> AbstractContextManager[None]:
    """Work in a run's session from another thread or process."""
    with _lock:
        session = _opened.get(token) or _joined.setdefault(token, Session(token))
        if len(_joined) > _MOST_JOINED:
            leave_session(next(iter(_joined)))
    return _as_current(session)


def leave_session(token: str) -> None:
    """Close what this process kept for a run that another process drives."""
    if session := _joined.pop(token, None):
        session.close()


@contextmanager
def _as_current(session: Session) -> Iterator[None]:
    previous = _current.set(session)
    try:
        yield
    finally:
        _current.reset(previous)
