"""Trying a remote read again, a bounded number of times."""

import random
import re
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TypeVar

from scenescore.errors import InputError
from scenescore.io.session import once

T = TypeVar("T")

RETRY_DELAYS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)  # seconds
TIMEOUT = 30
MOST_UNANSWERED = 3
_TRY_LATER = "check the address and that the server is up, then run again: finished work is kept"
_CHECK_ACCESS = "check the address, the credentials and the server's settings"
_GDAL_TRANSFER = re.compile("HTTP response code|HTTP error code|CURL error|Range downloading")
# GDAL's 404 is not among these, since it may be that of a sidecar.
_REFUSAL = re.compile("ACCESS_DENIED|Range downloading not supported|Unable to locate credentials")

_retrying: ContextVar[bool] = ContextVar("retrying", default=False)


class RequestFailed(OSError):
    """A request failed, as opposed to a file's contents being wrong."""

    def __init__(self, reason: object, status: int | None = None) -> None:
        super().__init__(str(reason))
        self.status = status


def retrying(url: str, read: Callable[[], T], before_retry: Callable[[], None] = lambda: None) -> T:
    """Call `read` until it works. A server's failure becomes an InputError, and any other passes through."""
    if _retrying.get():  # nested retries would multiply
        return read()
    server = "/".join(url.split("/")[:3])
    unanswered = once(_unanswered_files, server)
    if len(unanswered) >= MOST_UNANSWERED:  # otherwise thousands of files would each wait for their retries
        raise InputError(server, "has stopped answering", _TRY_LATER)
    outer = _retrying.set(True)
    try:
        result = _attempts(read, before_retry)
    except Exception as error:
        if (failure := _transfer_failure(error)) is None:
            raise
        if is_transient(error):
            unanswered.add(url)
        fix = _TRY_LATER if is_transient(error) else _CHECK_ACCESS
        raise InputError(url, f"can't be read: {failure}", fix) from error
    finally:
        _retrying.reset(outer)
    unanswered.clear()
    return result


def is_transient(error: BaseException) -> bool:
    """Whether trying again could help.

    GDAL reports a broken transfer as a broken file, so most errors may.
    """
    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, RequestFailed) and cause.status:
            return cause.status >= 500 or cause.status in (408, 429)
        if isinstance(cause, FileNotFoundError | PermissionError) or _REFUSAL.search(str(cause)):
            return False
    return not isinstance(causes[-1], InputError)


def _attempts(read: Callable[[], T], before_retry: Callable[[], None]) -> T:
    for delay in RETRY_DELAYS:
        try:
            return read()
        except Exception as error:
            if not is_transient(error):
                raise
        before_retry()
        time.sleep(delay * random.uniform(0.75, 1.25))
    return read()


def _unanswered_files(server: str) -> set[str]:
    """The files that have used up their retries since the server last answered."""
    return set()


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _transfer_failure(error: BaseException) -> BaseException | None:
    """The innermost cause in the chain that is a failed request."""
    blamed = [e for e in _causes(error) if isinstance(e, RequestFailed) or _GDAL_TRANSFER.search(str(e))]
    return blamed[-1] if blamed else None
