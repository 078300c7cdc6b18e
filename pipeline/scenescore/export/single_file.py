"""An output that is a single file, which appears whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scenescore.errors import InputError
from scenescore.results.folder import OVERWRITE


def refuse_to_replace(output: Path, overwrite: bool) -> None:
    if os.path.lexists(output) and not overwrite:
        raise InputError(output, "it exists already", f"choose another `--output`, or {OVERWRITE}")


@contextmanager
def draft_of(output: Path) -> Iterator[Path]:
    """A path to write to, which becomes `output` unless the block raises."""
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".scenescore-", dir=output.parent) as scratch:
            draft = Path(scratch, output.name)
            yield draft
            draft.replace(output)
    except OSError as error:
        cause = f"it can't be written: {error.strerror or error}"
        raise InputError(output, cause, "choose another path") from None
