"""Local paths and URLs behind one set of functions. URLs go through fsspec, with retries."""

import io
import os
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple, TypeVar

from scenescore.errors import InputError
from scenescore.io.paths import below, is_http, is_url, suffix
from scenescore.io.retries import RequestFailed, is_transient, retrying
from scenescore.io.session import once
from scenescore.redaction import redact_path

T = TypeVar("T")


class RemoteStat(NamedTuple):
    size: int
    version: Hashable


def exists(path: str) -> bool:
    return remote_stat(path) is not None if is_url(path) else os.path.exists(path)


def size(path: str) -> int:
    if not is_url(path):
        return os.path.getsize(path)
    if (stat := remote_stat(path)) is None:
        raise FileNotFoundError(2, "No such file", redact_path(path))
    return stat.size


def read_bytes(path: str) -> bytes:
    if is_url(path):
        return _request(path, lambda filesystem, key: filesystem.cat_file(key))
    with open(path, "rb") as file:
        return file.read()


def read_if_present(url: str) -> bytes | None:
    """In one request, where asking first would take two."""
    return _request(url, _content)


def open_binary(path: str) -> BinaryIO:
    """A seekable file. A remote one fetches only the ranges that are read."""
    return _RangeReader(path, size(path)) if is_url(path) else open(path, "rb")  # type: ignore[return-value]


def list_files(folder: str, depth: int) -> Iterator[str]:
    """The files and folders exactly `depth` levels below, where 1 is the folder's own entries."""
    if depth == 0:
        yield folder
        return
    entries: list[tuple[str, bool]] = []
    if is_url(folder):
        scheme, listed = folder.split("://")[0], _request(folder, _entries)
        entries = [(f"{scheme}://{entry['name']}", entry["type"] != "file") for entry in listed]
    else:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as found:
            entries = [(entry.path, depth > 1 and entry.is_dir()) for entry in found]
    for path, is_folder in sorted(entries):
        if depth == 1:
            yield path
        elif is_folder:
            yield from list_files(path, depth - 1)


def remote_stat(url: str) -> RemoteStat | None:
    """The size and version of what a URL names, or None if it is absent. A session asks once."""
    if is_http(url) and suffix(url) == ".zarr":
        return once(_zarr_on_the_web, url)
    return once(_request, url, _stat)


def optional_remote_stat(url: str) -> RemoteStat | None:
    """For a file that may well be absent. A store that hides its listing answers 403 for one, not 404."""
    return once(_stat_unless_refused, url)


def _zarr_on_the_web(url: str) -> RemoteStat | None:
    """Its chunks can't be listed, so any of them may have changed at any time."""
    found = any(exists(below(url, name)) for name in ("zarr.json", ".zgroup", ".zarray"))
    return RemoteStat(1, os.urandom(8)) if found else None


def _content(filesystem: Any, key: str) -> bytes | None:
    try:
        return filesystem.cat_file(key)
    except OSError as error:
        if isinstance(error, FileNotFoundError) or getattr(error, "code", None) in (404, 410):
            return None
        raise


def _stat_unless_refused(url: str) -> RemoteStat | None:
    def ask() -> RemoteStat | None:
        try:
            return _request(url, _stat)
        except RequestFailed as error:
            if is_transient(error):
                raise
            return None

    return retrying(url, ask)


def _stat(filesystem: Any, key: str) -> RemoteStat | None:
    def described(info: dict[str, Any]) -> RemoteStat:
        return RemoteStat(info["size"], info.get("ETag") or info.get("mtime"))

    try:
        info = filesystem.info(key)
    except FileNotFoundError:
        return None
    if info["type"] == "file":
        return described(info)
    files = tuple((name, described(info)) for name, info in sorted(filesystem.find(key, detail=True).items()))
    return RemoteStat(len(files), files)


def _entries(filesystem: Any, key: str) -> list[dict[str, Any]]:
    try:
        return filesystem.ls(key, detail=True)
    except FileNotFoundError:
        return []


def _request(url: str, call: Callable[[Any, str], T]) -> T:
    from scenescore.io.filesystems import filesystem_of  # most runs need no network code

    def attempt() -> T:
        try:
            return call(*filesystem_of(url))
        except InputError:
            raise
        except Exception as error:  # each store's client has exceptions of its own
            status = getattr(error, "code", None)
            raise RequestFailed(error, status if isinstance(status, int) else None) from error

    return retrying(url, attempt)


class _RangeReader(io.RawIOBase):
    """A remote file that makes one request for each read, and tries it again if it fails."""

    def __init__(self, url: str, size: int) -> None:
        self._url, self._size, self._position = url, size, 0
        self._file: Any = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        start = self._position
        end = self._size if size is None or size < 0 else min(start + size, self._size)
        if end <= start:
            return b""

        def fetch(filesystem: Any, key: str) -> bytes:
            if self._file is None:
                self._file = filesystem.open(key, cache_type="none", size=self._size)
            self._file.seek(start)
            content = self._file.read(end - start)
            if len(content) != end - start:
                raise ConnectionError(f"got {len(content)} of {end - start} bytes")
            return content

        content = _request(self._url, fetch)
        self._position = end
        return content

    def readinto(self, buffer: Any) -> int:
        content = self.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)
