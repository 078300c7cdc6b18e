"""GDAL's settings and caches. Each change is undone, and none goes through the environment."""

import ctypes
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

from scenescore.io.retries import TIMEOUT
from scenescore.io.session import current_session

BLOCK_CACHE_BYTES = 64 << 20
_HTTP_DEFAULTS = {
    "GDAL_HTTP_MAX_RETRY": "2",
    "GDAL_HTTP_RETRY_CODES": "0,408,429,500,502,503,504",  # 0 is a dropped connection
    "GDAL_HTTP_RETRY_DELAY": "0.2",
    "GDAL_HTTP_CONNECTTIMEOUT": str(TIMEOUT),
    "GDAL_HTTP_LOW_SPEED_TIME": str(TIMEOUT),
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES": "YES",
}


def gdal_settings(**settings: str) -> AbstractContextManager:
    """Settings for rasterio's GDAL in this thread.

    GDAL is left to find its own credentials: rasterio would ask boto3, which takes longer than a small read.
    """
    from rasterio import Env, session

    return Env(session.DummySession(), **settings)


@contextmanager
def remote_settings(has_secret: bool) -> Iterator[None]:
    """Timeouts, retries and endpoints for reading a URL.

    rasterio and pyogrio may each have their own GDAL.
    """
    with ExitStack() as stack:
        stack.enter_context(gdal_settings(**_remote_options()))
        if "pyogrio" in sys.modules:
            stack.enter_context(_shared(_pyogrio_options))
            stack.enter_context(_shared(_no_retry_warnings))
            if has_secret:
                stack.enter_context(_shared(_no_pyogrio_log))
        yield


def limit_block_cache() -> None:
    """Shrink GDAL's block cache for the session.

    Its default is 5% of the memory, and we read a block once.
    """
    if session := current_session():
        session.hold(_hold_small_block_cache)


def clear_remote_cache(prefix: str = "") -> None:
    """Make GDAL forget the remote files whose names start with `prefix`. It never checks them for changes."""
    if "rasterio" in sys.modules:
        import rasterio.crs

        # rasterio 1.4 doesn't wrap these functions of GDAL's C API. Any of its compiled modules links to
        # them.
        with suppress(AttributeError):  # Windows doesn't look through a library's dependencies
            gdal = ctypes.CDLL(rasterio.crs.__file__)
            gdal.VSICurlPartialClearCache(prefix.encode()) if prefix else gdal.VSICurlClearCache()
    if "pyogrio" in sys.modules:
        from pyogrio import vsi_curl_clear_cache

        vsi_curl_clear_cache(prefix)


def _remote_options() -> dict[str, str]:
    """Our defaults, apart from those that the environment sets."""
    options = dict(_HTTP_DEFAULTS)
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    if endpoint and "AWS_S3_ENDPOINT" not in os.environ:  # GDAL has its own names for what AWS's tools read
        parts = urlsplit(endpoint)
        options["AWS_S3_ENDPOINT"] = parts.netloc + parts.path.rstrip("/")
        options["AWS_HTTPS"] = "YES" if parts.scheme == "https" else "NO"
        options["AWS_VIRTUAL_HOSTING"] = "FALSE"
    if os.environ.get("GDAL_HTTP_BEARER"):
        options["GDAL_HTTP_AUTH"] = "BEARER"
    return {name: value for name, value in options.items() if name not in os.environ}


Change = Callable[[], AbstractContextManager]
_holders: dict[Change, tuple[int, ExitStack]] = {}
_holders_lock = threading.RLock()


@contextmanager
def _shared(change: Change) -> Iterator[None]:
    """Keep a process-wide change in force until the last thread that needs it is done."""
    with _holders_lock:
        count, undo = _holders.get(change) or (0, ExitStack())
        if not count:
            undo.enter_context(change())
        _holders[change] = count + 1, undo
    try:
        yield
    finally:
        with _holders_lock:
            count, undo = _holders.pop(change)
            if count > 1:
                _holders[change] = count - 1, undo
            else:
                undo.close()


def _hold_small_block_cache() -> AbstractContextManager:
    return _shared(_small_block_cache)


@contextmanager
def _small_block_cache() -> Iterator[None]:
    from rasterio.env import get_gdal_config, set_gdal_config

    before = get_gdal_config("GDAL_CACHEMAX")
    set_gdal_config("GDAL_CACHEMAX", min(before, BLOCK_CACHE_BYTES))
    try:
        yield
    finally:
        set_gdal_config("GDAL_CACHEMAX", before)


@contextmanager
def _pyogrio_options(options: dict[str, str] | None = None) -> Iterator[None]:
    import pyogrio

    wanted = options or _remote_options()
    unset = {name: value for name, value in wanted.items() if pyogrio.get_gdal_config_option(name) is None}
    pyogrio.set_gdal_config_options(unset)
    try:
        yield
    finally:
        pyogrio.set_gdal_config_options(dict.fromkeys(unset))


def _no_pyogrio_log() -> AbstractContextManager:
    """Outside the main thread, pyogrio's GDAL prints each retry with the whole signed URL."""
    return _pyogrio_options({"CPL_LOG": os.devnull})


@contextmanager
def _no_retry_warnings() -> Iterator[None]:
    """In the main thread pyogrio makes a warning of each retry."""
    warnings.filterwarnings("ignore", ".*(/vsicurl/|HTTP.*https?://)", RuntimeWarning)
    added = warnings.filters[0]
    try:
        yield
    finally:
        with suppress(ValueError):
            warnings.filters.remove(added)  # type: ignore[attr-defined]
