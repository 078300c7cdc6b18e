"""Files on web servers and in object stores: requests, retries and GDAL's settings for them."""

import ctypes
import io
import os
import random
import sys
import time
import warnings
from base64 import b64encode
from collections.abc import Callable, Hashable
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache
from http.client import HTTPResponse
from typing import Any, TypeVar
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit
from urllib.request import Request, urlopen

from scenescore.errors import InputError
from scenescore.inputs.locations import current_run, encoded, gdal_path, is_http, redact

T = TypeVar("T")

RETRY_DELAYS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)  # seconds
TIMEOUT = 30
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
    """Call `read` until it works, a bounded number of times. The last failure is raised as it is."""
    if _retrying.get():  # nested retries would multiply
        return read()
    _set_up_gdal()
    _forget_earlier_runs(current_run.get())
    outer = _retrying.set(True)
    try:
        for delay in RETRY_DELAYS:
            try:
                return read()
            except Exception as error:
                if not _may_pass(error):
                    raise
            _clear_gdal_cache(_gdal_folder(url))  # it keeps failures too
            time.sleep(delay * random.uniform(0.75, 1.25))
        return read()
    finally:
        _retrying.reset(outer)


def confirmed(url: str, describe: Callable[[], T]) -> T:
    """The first answer that comes twice in a row, each from requests of its own."""
    answer = describe()
    for _ in RETRY_DELAYS:
        _clear_gdal_cache(_gdal_folder(url))
        earlier, answer = answer, describe()
        if repr(earlier) == repr(answer):  # a nodata of NaN equals itself only as text
            return answer
    raise InputError(redact(url), "reads differently each time", "run again once the server is steady")


def facts(url: str) -> tuple[int, Hashable] | None:
    """The size and the version of what a URL names, or None if nothing is there."""
    return _request(url, lambda: _http_facts(url) if is_http(url) else _store_facts(url))


def facts_unless_refused(url: str) -> tuple[int, Hashable] | None:
    """For a file that may well be absent: a store that hides its listing answers 403, not 404."""
    try:
        return facts(url)
    except InputError as error:
        if _may_pass(error):
            raise
        return None


def read_all(url: str) -> bytes:
    def read() -> bytes:
        store, key = (None, "") if is_http(url) else _locate(url)
        with store.open_input_stream(key, compression=None) if store else _get(url) as stream:
            return stream.read()

    return _request(url, read)


def entries(folder: str) -> list[tuple[str, bool]]:
    """Each URL in a folder, and whether it is a folder too."""
    if is_http(folder):
        raise InputError(
            redact(folder),
            "a web server can't be asked which files match a pattern",
            "list the scenes one by one, or take their ids from a pattern on disk or in S3",
        )
    scheme = folder.split("://")[0]
    return [(f"{scheme}://{info.path}", not info.is_file) for info in _request(folder, lambda: _list(folder))]


class RangeReader(io.RawIOBase):
    """A remote file that makes one request for each read."""

    def __init__(self, url: str, size: int) -> None:
        self._url, self._size, self._position = url, size, 0
        self._object: Any = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        left = max(self._size - self._position, 0)
        size = left if size is None or size < 0 else min(size, left)
        content = _request(self._url, lambda: self._fetch(size)) if size else b""
        self._position += size
        return content

    def readinto(self, buffer: Any) -> int:
        content = self.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def _fetch(self, size: int) -> bytes:
        if is_http(self._url):
            with _get(self._url, f"{self._position}-{self._position + size - 1}") as response:
                if response.status != 206 and size < self._size:
                    raise InputError(
                        redact(self._url),
                        "the server doesn't answer range requests",
                        "download the file, or serve it from one that does",
                    )
                content = response.read()
        else:
            store, key = _locate(self._url)
            self._object = self._object or store.open_input_file(key)
            content = self._object.read_at(size, self._position)
        if len(content) != size:
            raise ConnectionError(f"got {len(content)} of {size} bytes")
        return content


def _request(url: str, call: Callable[[], T]) -> T:
    try:
        return retrying(url, call)
    except InputError:
        raise
    except Exception as error:
        fix = "check the address and the credentials"
        if _may_pass(error):
            fix = "check the address and that the server is up, then run again: finished work is kept"
        raise InputError(redact(url), redact(f"can't be read: {error}"), fix) from error


def _may_pass(error: BaseException) -> bool:
    """Whether trying again could help. GDAL reports a broken transfer as a broken file, so most may."""
    if isinstance(error, InputError):
        return error.__context__ is not None and _may_pass(error.__context__)
    if isinstance(error, HTTPError):
        return error.code >= 500 or error.code in (408, 429)
    return not isinstance(error, FileNotFoundError | PermissionError) and "ACCESS_DENIED" not in str(error)


def _get(url: str, byte_range: str | None = None) -> HTTPResponse:
    parts = urlsplit(encoded(url))
    login, _, host = parts.netloc.rpartition("@")
    request = Request(parts._replace(netloc=host).geturl(), headers={"User-Agent": "scenescore"})
    if byte_range:
        request.add_header("Range", f"bytes={byte_range}")
    if login := unquote(login) or os.environ.get("GDAL_HTTP_USERPWD", ""):
        request.add_unredirected_header("Authorization", f"Basic {b64encode(login.encode()).decode()}")
    elif token := os.environ.get("GDAL_HTTP_BEARER"):
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    return urlopen(request, timeout=TIMEOUT)


def _http_facts(url: str) -> tuple[int, Hashable] | None:
    try:
        # Not HEAD, which a URL signed for GET refuses.
        with _get(url, "0-0") as response:
            headers = response.headers
    except HTTPError as error:
        error.close()
        if error.code in (404, 410):
            return None
        if error.code == 416:  # an empty file has no first byte
            return 0, None
        raise
    length = headers.get("Content-Range", "").rpartition("/")[2] or headers.get("Content-Length", "")
    # A server that names no version may have changed the file at any time.
    version = headers.get("ETag") or headers.get("Last-Modified") or os.urandom(8)
    return int(length) if length.isdigit() else len(read_all(url)), version


def _store_facts(url: str) -> tuple[int, Hashable] | None:
    store, key = _locate(url)
    try:
        with store.open_input_file(key) as file:
            metadata = file.metadata()
            return file.size(), metadata.get("ETag") or repr(metadata)
    except (FileNotFoundError, IsADirectoryError):
        if not url.rstrip("/").lower().endswith((".zarr", ".gdb")) and "." in key.rpartition("/")[2]:
            return None
    inside = sorted((info.path, info.size, info.mtime_ns) for info in _list(url, recursive=True))
    return (len(inside), tuple(inside)) if inside else None


def _list(folder: str, recursive: bool = False) -> list[Any]:
    from pyarrow.fs import FileSelector

    store, key = _locate(folder)
    return store.get_file_info(FileSelector(key, allow_not_found=True, recursive=recursive))


def _locate(url: str) -> tuple[Any, str]:
    """An object store, and the URL's key in it."""
    scheme, key = url.split("://", 1)
    settings = tuple(item for item in os.environ.items() if item[0].startswith(("AWS_", "AZURE_", "GS_")))
    return _store(scheme.lower(), key.partition("/")[0], settings), key.rstrip("/")


@lru_cache(maxsize=16)
def _store(scheme: str, bucket: str, settings: tuple[tuple[str, str], ...]) -> Any:
    """Arrow's client for a bucket, set up by the variables that GDAL reads."""
    from pyarrow import fs

    setting = dict(settings).get

    def is_on(name: str, default: str = "NO") -> bool:
        return setting(name, default).upper() not in ("NO", "FALSE", "OFF", "0")

    if scheme == "gs":
        return fs.GcsFileSystem(anonymous=is_on("GS_NO_SIGN_REQUEST"))
    if scheme == "az":
        return fs.AzureFileSystem(
            setting("AZURE_STORAGE_ACCOUNT", ""), account_key=setting("AZURE_STORAGE_ACCESS_KEY")
        )
    endpoint = setting("AWS_S3_ENDPOINT")
    region = setting("AWS_REGION") or setting("AWS_DEFAULT_REGION") or "us-east-1"
    return fs.S3FileSystem(
        anonymous=is_on("AWS_NO_SIGN_REQUEST"),
        region=region if endpoint else fs.resolve_s3_region(bucket),
        endpoint_override=endpoint,
        scheme="https" if is_on("AWS_HTTPS", "YES") else "http",
        connect_timeout=TIMEOUT,
        request_timeout=TIMEOUT,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
    )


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
