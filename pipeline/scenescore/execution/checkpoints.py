"""Finished work on disk, so that a run that was cut short can resume.

A file holds the combined result of consecutive tasks. Its name is the first task's fingerprint, the number of
tasks and a digest of all their fingerprints, so it is found exactly when the same tasks come up again.
"""

import os
import pickle
import re
import stat
import zlib
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from scenescore.execution.reduction import BatchResult

_OWN_FILE = re.compile(r"([0-9a-f]{32})-(\d+)-[0-9a-f]{32}\.(checkpoint|partial)")


class Checkpoints:
    def __init__(self, folder: Path, fresh: bool) -> None:
        self._folder = folder
        if fresh:
            self.remove()
        self._lengths: dict[str, set[int]] = {}
        for found in self._own_files():
            self._lengths.setdefault(found[1], set()).add(int(found[2]))

    def load(self, keys: Sequence[str | None]) -> BatchResult | None:
        """The stored result that covers the most of these tasks, from the first on."""
        for length in sorted(self._lengths.get(keys[0] or "", ()), reverse=True):
            with suppress(OSError):
                path = self._path(keys[:length])
                # Unpickling runs code, so the file must be one that only this user could have written.
                with open(path, "rb", opener=_open_without_links) as file:
                    if not is_private(os.fstat(file.fileno())):
                        continue
                    checksum, content = file.read(4), file.read()
                if checksum == _checksum(path, content):
                    return BatchResult(length, pickle.loads(content))
        return None

    def save(self, keys: Sequence[str | None], result: object) -> None:
        """Store a result if the disk allows. A run that can't is only slower to resume."""
        if None in keys:
            return
        path = self._path(keys)
        partial = path.with_suffix(".partial")
        content = pickle.dumps(result, protocol=5)
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            partial.unlink(missing_ok=True)
            with open(partial, "xb", opener=_open_without_links) as file:
                file.write(_checksum(path, content))
                file.write(content)
            partial.replace(path)
        except OSError:
            with suppress(OSError):
                partial.unlink()

    def remove(self) -> None:
        """Delete every checkpoint, and the folder unless it holds something else."""
        for found in self._own_files():
            with suppress(OSError):
                (self._folder / found[0]).unlink()
        with suppress(OSError):
            self._folder.rmdir()

    def _path(self, keys: Sequence[str | None]) -> Path:
        digest = sha256(repr(list(keys)).encode()).hexdigest()[:32]
        return self._folder / f"{keys[0]}-{len(keys)}-{digest}.checkpoint"

    def _own_files(self) -> list[re.Match[str]]:
        try:
            return [found for found in map(_OWN_FILE.fullmatch, os.listdir(self._folder)) if found]
        except OSError:
            return []


def _checksum(path: Path, content: bytes) -> bytes:
    """A checksum detects a file that a power cut truncated, so no checkpoint has to be flushed to disk."""
    return zlib.crc32(content, zlib.crc32(path.name.encode())).to_bytes(4)


def _open_without_links(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0), 0o600)


def is_private(file: os.stat_result) -> bool:
    if not hasattr(os, "getuid"):  # Windows has no owners here; access lists guard the folder
        return True
    return file.st_uid == os.getuid() and not file.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
