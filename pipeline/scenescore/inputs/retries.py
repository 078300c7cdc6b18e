"""Reading through a server's bad spells: bounded retries, and GDAL's settings and cache."""

import ctypes
import os
import random
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache
from http.client import HTTPException
from typing import TypeVar
from urllib.error import HTTPError
from urllib.parse import urlsplit

from scenescore.errors import InputError
from scenescore.inputs.locations import current_run, gdal_path, redact

T = TypeVar("T")

RETRY_DELAYS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)  # seconds
TIMEOUT = 30
MOST_UNANSWERED = 3
TRY_LATER = "check the address and that the server is up, then run again: finished work is kept"
_GDAL_TRANSFER = re.compile("HTTP response code|HTTP error code|CURL error|Range downloading")
_REFUSAL = re.compile("ACCESS_DENIED|Range downloading not supported")  # GDAL's 404 may be a sidecar's
# Through the environment, because rasterio and pyogrio may each bring a GDAL of their own.
GDAL_DEFAULTS = {
    "GDAL_HTTP_MAX_RETRY": "2",
    "GDAL_HTTP_RETRY_CODES": "0,408,429,500,502,503,504",  # 0 is a dropped connection
    "GDAL_HTTP_RETRY_DELAY": "0.2",
    "GDAL_HTTP_CONNECTTIMEOUT": str(TIMEOUT),
    "GDAL_HTTP_LOW_SPEED_TIME": str(TIMEOUT),
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES": "YES",
}

_retrying: ContextVar[bool] = ContextVar("retrying", default=False)


def retrying(url: str, read: Callable[[], T]) -> T:
    """Call `read` until it works, a bounded number of times.

    The server's failure becomes an InputError. Any other is raised as it is, for the reader to name.
    """
    if _retrying.get():  # nested retries would multiply
        return read()
    _set_up_gdal()
    run, server = current_run.get(), "/".join(url.split("/")[:3])
    _forget_earlier_runs(run)
    unanswered = _unanswered(run, server) if run else set()
    if len(unanswered) >= MOST_UNANSWERED:  # or thousands of files would each wait out their retries
        raise InputError(redact(server), "has stopped answering", TRY_LATER)
    outer = _retrying.set(True)
    try:
        result = _attempts(url, read)
    except Exception as error:
        if (failure := _transfer_failure(error)) is None:
            raise
        if may_pass(error):
            unanswered.add(url)
        fix = TRY_LATER if may_pass(error) else "check the address, the credentials and the server's settings"
        raise InputError(redact(url), redact(f"can't be read: {failure}"), fix) from error
    finally:
        _retrying.reset(outer)
    unanswered.clear()
    return result


def _attempts(url: str, read: Callable[[], T]) -> T:
    for delay in RETRY_DELAYS:
        try:
            return read()
        except Exception as error:
            if not may_pass(error):
                raise
        _clear_gdal_cache(_gdal_folder(url))  # it keeps failures too
        time.sleep(delay * random.uniform(0.75, 1.25))
    return read()


@lru_cache(maxsize=64)
def _unanswered(run: str, server: str) -> set[str]:
    """The files that used up their retries since the server last answered."""
    return set()


def confirmed(url: str, describe: Callable[[], T]) -> T:
    """The first answer that comes twice in a row, each from requests of its own."""
    answer = describe()
    for _ in RETRY_DELAYS:
        _clear_gdal_cache(_gdal_folder(url))
        earlier, answer = answer, describe()
        if repr(earlier) == repr(answer):  # a nodata of NaN equals itself only as text
            return answer
    raise InputError(redact(url), "reads differently each time", "run again once the server is steady")


class RequestFailed(OSError):
    """Wraps what urllib and Arrow raise, to tell it from a fault in a file's contents."""


def request(url: str, call: Callable[[], T]) -> T:
    def attempt() -> T:
        try:
            return call()
        except (OSError, HTTPException, ValueError) as error:
            raise RequestFailed(str(error)) from error

    return retrying(url, attempt)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _transfer_failure(error: BaseException) -> BaseException | None:
    """The innermost cause that blames a request."""
    blamed = [e for e in _causes(error) if isinstance(e, RequestFailed) or _GDAL_TRANSFER.search(str(e))]
    return blamed[-1] if blamed else None


def may_pass(error: BaseException) -> bool:
    """Whether trying again could help. GDAL reports a broken transfer as a broken file, so most may."""
    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, HTTPError):
            return cause.code >= 500 or cause.code in (408, 429)
        if isinstance(cause, FileNotFoundError | PermissionError) or _REFUSAL.search(str(cause)):
            return False
    return not isinstance(causes[-1], InputError)


def _set_up_gdal() -> None:
    if "pyogrio" in sys.modules:
        import pyogrio  # waits, if another thread is still importing it

        # Its GDAL reports each retry, with the whole signed URL: as a warning, or in a thread by printing.
        warnings.filterwarnings("ignore", ".*(/vsicurl/|HTTP.*https?://)", RuntimeWarning)
        pyogrio.set_gdal_config_options({"CPL_LOG": os.environ.get("CPL_LOG", os.devnull)})
    defaults = dict(GDAL_DEFAULTS)
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    if endpoint and "AWS_S3_ENDPOINT" not in os.environ:  # GDAL has its own names for what AWS's tools read
        parts = urlsplit(endpoint)
        defaults["AWS_S3_ENDPOINT"] = parts.netloc + parts.path.rstrip("/")
        defaults["AWS_HTTPS"] = "YES" if parts.scheme == "https" else "NO"
        defaults["AWS_VIRTUAL_HOSTING"] = "FALSE"
    for name, value in defaults.items():
        os.environ.setdefault(name, value)


@lru_cache(maxsize=4)
def _forget_earlier_runs(run: str | None) -> None:
    """A notebook or a worker outlives a run, and GDAL never asks whether what it fetched has changed."""
    _clear_gdal_cache("")


def _gdal_folder(url: str) -> str:
    return gdal_path(url).partition("?")[0].rpartition("/")[0]


def _clear_gdal_cache(folder: str) -> None:
    """Of one folder, or given "", of all."""
    if "rasterio" in sys.modules:
        import rasterio._base

        # Before 1.5 rasterio doesn't wrap these, so they are called in the GDAL that it links to.
        with suppress(AttributeError):  # Windows doesn't look through a library's dependencies
            gdal = ctypes.CDLL(rasterio._base.__file__)
            gdal.VSICurlPartialClearCache(folder.encode()) if folder else gdal.VSICurlClearCache()
    if "pyogrio" in sys.modules:
        from pyogrio import vsi_curl_clear_cache

        vsi_curl_clear_cache(folder)
