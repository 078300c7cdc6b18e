"""Generates each dataset once."""

import fcntl
import shutil
import sys
from pathlib import Path

from benchmarks.job import BENCHMARKS, Dataset


def scenes_folder(size: float) -> Path:
    folder = BENCHMARKS / "scenes" / f"size-{size:g}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def missing_sources(datasets: tuple[Dataset, ...]) -> list[Path]:
    own = [dataset.source for dataset in datasets if dataset.source and not dataset.source.exists()]
    return own + [path for dataset in datasets for path in missing_sources(dataset.needs)]


def generate(datasets: tuple[Dataset, ...], size: float) -> None:
    for dataset in datasets:
        generate(dataset.needs, size)
        folder = scenes_folder(size) / dataset.name
        whole = folder / ".whole"  # an interrupted dataset is made again
        with folder.with_name(f".{dataset.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # another harness may be making it
            if not whole.exists():
                print(f"generating {dataset.name}", file=sys.stderr)
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                dataset.make(folder, size)
                whole.touch()
