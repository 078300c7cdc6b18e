"""Names that tell several runs apart."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from scenescore.results.run_data import RunData
from scenescore.results.stored import read_run


def named_runs(runs: Sequence[str | os.PathLike | RunData]) -> dict[str, RunData]:
    """Open the runs, and name each by the shortest end of its path that tells it from the others."""
    results = [run if isinstance(run, RunData) else read_run(run) for run in runs]
    paths = [
        Path(os.path.abspath(result.folder)).parts if result.folder else (f"run {number}",)
        for number, result in enumerate(results, start=1)
    ]
    depth = 1
    while len({path[-depth:] for path in paths}) < len(set(paths)):
        depth += 1
    names = [os.path.join(*path[-depth:]) for path in paths]
    counts = Counter(names)
    names = [
        name if counts[name] == 1 else f"{name} ({number})" for number, name in enumerate(names, start=1)
    ]
    return dict(zip(names, results, strict=True))
