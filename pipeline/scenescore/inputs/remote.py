"""The requests that we make ourselves, of web servers and object stores."""

import io
import os
from base64 import b64encode
from collections.abc import Hashable
from functools import lru_cache
from http.client import HTTPResponse
from typing import Any
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit
from urllib.request import Request, urlopen

from scenescore.errors import InputError
from scenescore.inputs.locations import encoded, is_http, redact
from scenescore.inputs.retries import TIMEOUT, RequestFailed, may_pass, request, retrying


def facts(url: str) -> tuple[int, Hashable] | None:
    """The size and the version of what a URL names, or None if nothing is there."""
    return request(url, lambda: _http_facts(url) if is_http(url) else _store_facts(url))


def facts_unless_refused(url: str) -> tuple[int, Hashable] | None:
    """For a file that may well be absent: a store that hides its listing answers 403, not 404."""

    def look() -> tuple[int, Hashable] | None:
        try:
            return facts(url)
        except RequestFailed as error:
            if may_pass(error):
                raise
            return None

    return retrying(url, look)


def read_all(url: str) -> bytes:
    def read() -> bytes:
        store, key = (None, "") if is_http(url) else _locate(url)
        with store.open_input_stream(key, compression=None) if store else _get(url) as stream:
            return stream.read()

    return request(url, read)


def entries(folder: str) -> list[tuple[str, bool]]:
    """Each URL in a folder, and whether it is a folder too."""
    if is_http(folder):
        raise InputError(
            redact(folder),
            "a web server can't be asked which files match a pattern",
            "list the scenes one by one, or take their ids from a pattern on disk or in S3",
        )
    scheme = folder.split("://")[0]
    return [(f"{scheme}://{info.path}", not info.is_file) for info in request(folder, lambda: _list(folder))]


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
        content = request(self._url, lambda: self._fetch(size)) if size else b""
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
