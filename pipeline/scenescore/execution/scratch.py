"""Large values that tasks hand to later tasks, through files on a disk that all workers see.

A file holds only the bytes of a value's arrays. The rest of the value is pickled into its small handle, which
travels with tasks and checkpoints. So no code is ever loaded from the scratch folder, and a task that needs a
slice of an array reads only that slice.
"""

import mmap
import os
import pickle
import shutil
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, Generic, TypeVar

from scenescore.errors import InputError
from scenescore.execution.checkpoints import is_private
from scenescore.io.session import new_token

T = TypeVar("T")

_ALIGNMENT = 64
_FEW_BYTES = 4096  # not worth a file
_WORTH_MAPPING = 1 << 20  # a smaller file is read whole, since each map keeps a file descriptor open


@dataclass(frozen=True)
class Stored(Generic[T]):
    """A handle to a value, which is either in it or in a file."""

    value: Any = None
    path: str | None = None
    pickled: bytes = b""
    sizes: tuple[int, ...] = ()  # of the arrays in the file

    def load(self) -> T:
        if self.path is None:
            return self.value
        spans, start = [], 0
        for size in self.sizes:
            spans.append(slice(start, start + size))
            start += size + -size % _ALIGNMENT
        try:
            with open(self.path, "rb") as file:
                if os.fstat(file.fileno()).st_size != start:
                    raise OSError(0, "It was cut short")
                # A private map is writable, as numba's kernels expect, and never changes the file.
                is_large = start > _WORTH_MAPPING
                data = (
                    mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
                    if is_large
                    else bytearray(file.read())
                )
        except OSError as error:
            fix = "set `cluster.scratch` to a folder that every worker sees, and run again with `--fresh`"
            raise InputError(self.path, f"this scratch file can't be read: {error.strerror}", fix) from None
        return pickle.loads(self.pickled, buffers=[memoryview(data)[span] for span in spans])


@dataclass(frozen=True)
class Scratch:
    folder: str | None = None  # without one, values stay in their handles

    def put(self, value: T, reproducible: bool = False) -> Stored[T]:
        """Equal values get one `reproducible` handle, so tasks that hold it keep their checkpoints."""
        if self.folder is None:
            return Stored(value)
        buffers: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        arrays = [buffer.raw() for buffer in buffers]
        if sum(map(len, arrays)) < _FEW_BYTES and not reproducible:
            return Stored(pickle.loads(pickle.dumps(value)))  # a copy, since a view would keep its base alive
        draft = path = os.path.join(self.folder, new_token())
        try:
            with open(draft, "xb") as file:
                for array in arrays:
                    file.write(array)
                    file.write(bytes(-len(array) % _ALIGNMENT))
            if reproducible:
                path = os.path.join(self.folder, sha256(b"".join(arrays) + pickled).hexdigest()[:32])
                os.replace(draft, path)
        except OSError as error:
            raise unwritable(self.folder, error) from None
        return Stored(None, path, pickled, tuple(map(len, arrays)))


def unwritable(folder: object, error: OSError) -> InputError:
    fix = "make room, or set `cluster.scratch` to a larger disk that every worker sees"
    return InputError(folder, f"the run's scratch files can't be written there: {error.strerror}", fix)


def open_scratch(home: Path) -> Scratch:
    """The folder in `home` that an interrupted run left, or else a new one.

    Its name is random and is part of each task's fingerprint, so if it is deleted, no checkpoint that points
    into it is used again.
    """
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not is_private(home.lstat()):
            raise OSError(0, "Another user owns it or may write to it")
        folder = min(home.iterdir(), default=home / new_token())
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise unwritable(home, error) from None
    return Scratch(str(folder.absolute()))


def remove_scratch(home: Path, only_if_empty: bool = False) -> None:
    if not only_if_empty:
        shutil.rmtree(home, ignore_errors=True)
    with suppress(OSError):
        for folder in (*home.iterdir(), home):
            folder.rmdir()


def can_write(scratch: Scratch, _: int) -> str | None:
    """The path of a file that this worker has made in the folder, or None if it can't."""
    with suppress(InputError):
        return scratch.put(None, reproducible=True).path
    return None
