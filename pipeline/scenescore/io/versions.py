"""Telling whether a file has changed: since a checkpoint, since a stored run, or during this run."""

import os
import stat
import zlib
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from hashlib import sha256
from typing import BinaryIO, TypeVar

from scenescore.io.companions import members, sidecars
from scenescore.io.folders import is_glob
from scenescore.io.paths import is_url
from scenescore.io.session import once
from scenescore.io.storage import remote_stat

T = TypeVar("T")
# What identifies a local file's contents, beside its size.
Identify = Callable[[str, os.stat_result], Hashable]
TakenVersions = dict[str, tuple[str, Hashable]]  # by path, with the last write

_REQUESTS_AT_ONCE = 16
_SAMPLES, _SAMPLE_BYTES = 4, 4096


def by_contents(path: str, found: os.stat_result, file: BinaryIO | None = None) -> Hashable:
    """The modification time and a sampled checksum, which catches most rewrites that kept the time.

    The change time would catch all of them, but `chmod` and renaming alter it too.
    """
    size = found.st_size
    checksum = _checksum(file, size, _SAMPLES) if file else sampled_checksum(path, size, _SAMPLES)
    return found.st_mtime_ns, found.st_ino, checksum


def by_change_time(path: str, found: os.stat_result) -> Hashable:
    """As run folders of format 1 recorded their inputs."""
    return found.st_mtime_ns, found.st_ctime_ns, found.st_ino


def file_version(path: str, identify: Identify = by_contents) -> str:
    """A digest that changes when the file does, or its sidecars, a VRT's members or a folder's contents."""
    versions = once(_versions, identify)
    return versions.get(path) or versions.setdefault(path, _file_version(path, identify))


def note_version(path: str, found: os.stat_result, file: BinaryIO) -> None:
    """Take the version of a file without sidecars or members while it is open, and at its start."""
    if path not in (versions := once(_versions, by_contents)):
        described = _with_sidecars(partial(by_contents, file=file), path, [], found)
        versions.setdefault(path, _digest({path: described}))


def file_versions(paths: list[str]) -> list[str]:
    return for_each_path(file_version, paths)


def take_versions(paths: Iterable[str]) -> TakenVersions:
    """What this session knows of these files, for `adopt_versions` in another process."""
    versions, writes = once(_versions, by_contents), once(_last_writes)
    single = (path for path in paths if path in versions and path in writes and not members(path))
    return {path: (versions[path], writes[path]) for path in single}


def adopt_versions(taken: TakenVersions) -> None:
    versions, writes = once(_versions, by_contents), once(_last_writes)
    for path, (version, last_write) in taken.items():
        versions.setdefault(path, version)
        if writes.setdefault(path, last_write) != last_write:
            writes[path] = ()  # it changed between the two looks


def changed_files() -> list[str]:
    """The local files that were written to since this session took their version."""
    return [path for path, then in once(_last_writes).copy().items() if _last_write(_stat(path)) != then]


def sampled_checksum(path: str | os.PathLike, size: int, samples: int) -> int:
    """Of evenly spread pieces of a file, or of all of a small one. It is 0 for a file that can't be read."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return _checksum(file, size, samples)
    return 0


def _checksum(file: BinaryIO, size: int, samples: int) -> int:
    step, checksum = max((size - _SAMPLE_BYTES) // (samples - 1), _SAMPLE_BYTES), 0
    if step == _SAMPLE_BYTES:  # the pieces follow one another
        return zlib.crc32(file.read(min(size, samples * step)))
    for start in range(0, size, step)[:samples]:
        file.seek(start)
        checksum = zlib.crc32(file.read(_SAMPLE_BYTES), checksum)
    return checksum


def _with_sidecars(
    identify: Identify, path: str, beside: list[str] | None = None, found: os.stat_result | None = None
) -> Hashable:
    """A caller that already knows the sidecars or the file's status passes them in."""
    if not is_url(path):
        once(_last_writes).setdefault(path, _last_write(found := found or _stat(path)))
    if not (described := _describe(path, identify, found)):
        return None
    names = sidecars(path) if beside is None else beside
    return described, tuple([(name, _describe(name, identify)) for name in names])


def _file_version(path: str, identify: Identify) -> str:
    with_sidecars = partial(_with_sidecars, identify)
    seen = {path: with_sidecars(path)}
    listed = members(path) if seen[path] else []
    while listed and (files := sorted(set(listed) - seen.keys())):
        seen.update(zip(files, for_each_path(with_sidecars, files), strict=True))
        listed = [member for file in files if seen[file] for member in members(file)]
    return _digest(seen)


def _describe(
    path: str, identify: Identify, found: os.stat_result | None = None
) -> tuple[int, Hashable] | None:
    if is_glob(path):  # the files that it matches are its members
        return 0, None
    if is_url(path):
        remote = remote_stat(path)
        return remote and (remote.size, remote.version)
    if not (found := found or _stat(path)):
        return None
    if stat.S_ISDIR(found.st_mode):
        inside = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
        return found.st_size, _digest([(file, _describe(file, identify)) for file in sorted(inside)])
    return found.st_size, identify(path, found) if stat.S_ISREG(found.st_mode) else None


def _versions(identify: Identify) -> dict[str, str]:
    return {}


def _last_writes() -> dict[str, Hashable]:
    return {}


def _last_write(found: os.stat_result | None) -> Hashable:
    return found and (found.st_size, found.st_mtime_ns)


def _stat(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (OSError, ValueError):
        return None


def for_each_path(look: Callable[[str], T], paths: list[str]) -> list[T]:
    """In parallel for URLs, since there may be thousands and each waits for a server."""
    if len(paths) <= 1 or not any(map(is_url, paths)):
        return list(map(look, paths))
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        contexts = [copy_context() for _ in paths]
        return list(pool.map(lambda context, path: context.run(look, path), contexts, paths))


def _digest(value: object) -> str:
    return sha256(ascii(value).encode()).hexdigest()[:32]
