"""An output folder that is replaced whole or not at all, and in which only our own files are touched."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import locket

from scenescore.errors import InputError, ScenescoreError, listing

PRIVATE = ".scenescore"


@dataclass(frozen=True)
class Folder:
    """Files are written to `staging`, and `publish` moves them into place."""

    path: Path

    @property
    def staging(self) -> Path:
        return self.path / PRIVATE / "staging"

    @property
    def checkpoints(self) -> Path:
        return self.path / PRIVATE / "checkpoints"

    def refuse_to_overwrite(self, names: Iterable[str]) -> None:
        own = self._own_files()
        if foreign := [name for name in names if name not in own and os.path.lexists(self.path / name)]:
            cause = f"it holds {listing(foreign)}, which scenescore didn't write and would replace"
            raise InputError(self.path, cause, "choose another output folder, or move that away")

    def publish(self, last: str | None = None, keep_others: bool = False) -> None:
        """Move the staged files in, and drop our older ones. `last` goes last, to mark the folder whole."""
        files = (path for path in self.staging.rglob("*") if path.is_file())
        staged = {path.relative_to(self.staging).as_posix(): path.stat().st_size for path in files}
        self.refuse_to_overwrite(staged)
        before = self._own_files()
        for name in staged:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        self._record(before | staged)
        if last:
            (self.path / last).unlink(missing_ok=True)
        for name in () if keep_others else before.keys() - staged.keys():
            self._drop(self.path / name, before[name])
        for name in sorted(staged, key=lambda name: name == last):
            (self.staging / name).replace(self.path / name)
        if not keep_others:
            with suppress(OSError):
                self._record(staged)

    def _own_files(self) -> dict[str, int]:
        """Each one's size, by its path in the folder."""
        try:
            return dict(json.loads((self.path / PRIVATE / "files.json").read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return {}

    def _record(self, files: dict[str, int]) -> None:
        draft = self.path / PRIVATE / "files.partial"
        draft.write_text(json.dumps(files, sort_keys=True))
        draft.replace(draft.with_suffix(".json"))

    def _drop(self, file: Path, size: int) -> None:
        with suppress(OSError):
            # One of another size has been replaced or edited since, so it is the user's now.
            if file.resolve().is_relative_to(self.path.resolve()) and file.stat().st_size == size:
                file.unlink()
                file.parent.rmdir()


@contextmanager
def open_folder(path: str | os.PathLike) -> Iterator[Folder]:
    """Hold the folder against other runs. One that ends with nothing to keep is removed again."""
    folder = Folder(Path(path))
    private = folder.path / PRIVATE
    made = [parent for parent in (private, *private.parents) if not os.path.lexists(parent)]
    try:
        private.mkdir(parents=True, exist_ok=True)
        lock = locket.lock_file(str(private.resolve() / "lock"), timeout=0)
        lock.acquire()
    except locket.LockError:
        cause = "another run is writing to it"
        raise InputError(path, cause, "wait for that one to end, or choose another output folder") from None
    except OSError as error:
        raise InputError(
            path, f"it can't be written: {error.strerror}", "choose another output folder"
        ) from None
    try:
        shutil.rmtree(folder.staging, ignore_errors=True)
        with writing(folder):
            folder.staging.mkdir()
        yield folder
    finally:
        shutil.rmtree(folder.staging, ignore_errors=True)
        with suppress(OSError):
            if made and os.listdir(private) == ["lock"]:
                (private / "lock").unlink()
                for parent in made:
                    parent.rmdir()
        lock.release()


@contextmanager
def writing(folder: Folder) -> Iterator[None]:
    """Turn a full disk into a message."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise ScenescoreError(
            f"{folder.path}: the results can't be written: {cause}.\n"
            "  Fix: free some space or choose another output folder, then run the same command again."
        ) from None
