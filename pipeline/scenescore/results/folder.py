"""An output folder that is replaced whole or not at all. A command touches only its own files in it."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import locket

from scenescore.errors import InputError, ScenescoreError, listing
from scenescore.io.versions import sampled_checksum

PRIVATE = ".scenescore"
OVERWRITE = "add `--overwrite` (in Python, `overwrite=True`)"
Command = Literal["run", "negatives", "compare"]
# The file that each command writes last, so that a folder which has it is whole.
LAST_FILES = {"run": "summary.json", "negatives": "index.geojson", "compare": "comparison.json"}
_CHECKED_SAMPLES = 256  # all of a file of up to 1 MiB


@dataclass(frozen=True)
class Folder:
    """Files are written to `staging`, and `publish` moves them into place.

    Each command keeps a manifest of the files that it wrote. A file that has changed since is the user's.
    """

    path: Path
    command: Command
    overwrite: bool = False
    origin: str | None = None  # the config's file or the inputs, which identify the run

    @property
    def staging(self) -> Path:
        return self.path / PRIVATE / "staging"

    @property
    def scratch(self) -> Path:
        return self.path / PRIVATE / "scratch"

    @property
    def checkpoints(self) -> Path:
        return self.path / PRIVATE / "checkpoints"

    def refuse_to_overwrite(self, names: Iterable[str]) -> None:
        written = self._manifest()["files"]
        present = [name for name in names if os.path.lexists(self.path / name) and not self.overwrite]
        if foreign := [name for name in present if not self._is_unchanged(name, written.get(name))]:
            cause = f"it holds {listing(foreign)}, which this command didn't write or which changed since"
            raise InputError(
                self.path, cause, f"choose another output folder, or {OVERWRITE} to replace that"
            )

    def refuse_other_origin(self) -> None:
        """Refuse to replace another config's run.

        Two configs or predictions may have the same default folder.
        """
        earlier = self._manifest().get("origin")
        is_taken = earlier not in (None, self.origin) and (self.path / LAST_FILES[self.command]).exists()
        if is_taken and not self.overwrite:
            fix = f"name another folder with `--output`, or {OVERWRITE} to replace that run"
            raise InputError(self.path, f"it holds the run of {earlier}", fix)

    def publish(self, partial: bool = False) -> None:
        """Move the staged files in.

        Unless they are `partial`, they replace all the command's earlier ones.
        """
        files = (path for path in self.staging.rglob("*") if path.is_file())
        staged = {path.relative_to(self.staging).as_posix(): _signature(path) for path in files}
        self.refuse_to_overwrite(staged)
        before, last = self._manifest(), LAST_FILES[self.command]
        for name in staged:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        # If the process dies while files move, both the old and the new ones are still known as ours.
        self._record({**before, "files": before["files"] | {name: [] for name in staged}})
        if not partial:
            (self.path / last).unlink(missing_ok=True)
            for name in before["files"].keys() - staged.keys():
                self._drop(name, before["files"][name])
        for name in sorted(staged, key=last.__eq__):
            (self.staging / name).replace(self.path / name)
        with suppress(OSError):
            kept = {**before, "files": before["files"] | staged}
            self._record(kept if partial else {"origin": self.origin, "files": staged})

    def _manifest(self) -> dict[str, Any]:
        with suppress(FileNotFoundError, ValueError, TypeError, LookupError):
            manifest = json.loads((self.path / PRIVATE / f"{self.command}.json").read_bytes())
            return {**manifest, "files": dict(manifest["files"])}
        with suppress(FileNotFoundError, ValueError, TypeError):
            # Folders of format 1 have one manifest, which gives sizes alone and names no command.
            sizes = dict(json.loads((self.path / PRIVATE / "files.json").read_bytes()))
            if LAST_FILES[self.command] in sizes:
                return {"files": {name: [size] for name, size in sizes.items()}}
        return {"files": {}}

    def _record(self, manifest: dict[str, Any]) -> None:
        draft = self.path / PRIVATE / f"{self.command}.partial"
        draft.write_text(json.dumps(manifest, sort_keys=True))
        draft.replace(draft.with_suffix(".json"))

    def _is_unchanged(self, name: str, recorded: list[int] | None) -> bool:
        file = self.path / name
        return recorded is not None and file.is_file() and _signature(file)[: len(recorded)] == recorded

    def _drop(self, name: str, recorded: list[int]) -> None:
        file = self.path / name
        with suppress(OSError):
            if file.resolve().is_relative_to(self.path.resolve()) and self._is_unchanged(name, recorded):
                file.unlink()
                file.parent.rmdir()


def _signature(file: Path) -> list[int]:
    size = file.stat().st_size
    return [size, sampled_checksum(file, size, _CHECKED_SAMPLES)]


@contextmanager
def open_folder(
    path: str | os.PathLike, command: Command, overwrite: bool = False, origin: str | None = None
) -> Iterator[Folder]:
    """Lock the folder against other runs. A folder that is left with nothing in it is removed again."""
    folder = Folder(Path(path), command, overwrite, origin)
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
