"""Reading through GDAL where a file, or a member of a VRT, is remote."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import TypeVar

from scenescore.errors import InputError
from scenescore.io import retries
from scenescore.io.companions import members, sidecars
from scenescore.io.gdal_config import clear_remote_cache, gdal_settings, remote_settings
from scenescore.io.paths import gdal_path, is_url, suffix
from scenescore.io.session import once
from scenescore.redaction import redact_path

T = TypeVar("T")


def gdal_read(path: str, read: Callable[[], T]) -> T:
    """Call `read`. If it reaches for a URL, set GDAL up for that and try again when it fails."""
    url = path if is_url(path) else next(filter(is_url, members(path)), None)
    if url is None:
        return read()
    once(clear_remote_cache)  # a notebook or a worker outlives a run, and the files may have changed since
    # Looking for sidecars costs GDAL some thirty requests a file.
    alone = suffix(path) in (".tif", ".tiff") and not sidecars(path)
    no_listing = gdal_settings(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR") if alone else nullcontext()
    with remote_settings(has_secret=redact_path(url) != url), no_listing:
        return retries.retrying(url, read, partial(_forget_folder, url))


def confirmed_header(path: str, describe: Callable[[], T]) -> T:
    """Read a header until two answers in a row agree, if the file has remote sidecars.

    GDAL carries on without a sidecar that fails to load, so a single answer may lack a mask or a nodata
    value.
    """
    answer = describe()
    if not (is_url(path) and sidecars(path)):
        return answer
    for _ in retries.RETRY_DELAYS:
        _forget_folder(path)
        earlier, answer = answer, describe()
        if repr(earlier) == repr(answer):  # a nodata of NaN equals itself only as text
            return answer
    raise InputError(path, "reads differently each time", "run again once the server is steady")


def _forget_folder(url: str) -> None:
    """GDAL caches failed requests too."""
    clear_remote_cache(gdal_path(url).partition("?")[0].rpartition("/")[0])
