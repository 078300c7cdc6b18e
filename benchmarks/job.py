"""What a benchmark job is made of.

Commands start in the folder that holds the datasets, so they name a file as `<dataset>/<file>`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BENCHMARKS = Path(__file__).resolve().parent
PROJECT = BENCHMARKS.parent

SERVER = "<server>"
"""In a command, the URL of a loopback HTTP server that offers the datasets and counts what it sends."""


@dataclass(frozen=True)
class Dataset:
    """Files that are generated once and kept."""

    name: str
    make: Callable[[Path, float], None]
    """Fills an empty folder, whose siblings are the other datasets. The number scales the amount of data."""
    needs: tuple["Dataset", ...] = ()
    source: Path | None = None
    """Outside data that `make` reads. Without it, the dataset's jobs are skipped."""


@dataclass(frozen=True)
class Run:
    """`scenescore run` on a config. Its answer is the run's summary."""

    config: dict[str, Any] | Path
    """In a dict, `report` defaults to false."""
    cold: bool = False
    """Start with an empty numba cache."""
    writes: str = "summary.json"
    """A pattern that must match a file in the run folder, so that work left undone can't pass for speed."""


@dataclass(frozen=True)
class Cli:
    """Any other `scenescore` command. It has no answer."""

    arguments: str


@dataclass(frozen=True)
class Script:
    """A standalone script, by its path under benchmarks/.

    Its answer is the last line that it prints: JSON shaped like the parts of `summary.json` that it computes,
    nested or with dotted keys. A key `seconds` replaces the time of the whole process.
    """

    path: str
    arguments: str = ""


Command = Run | Cli | Script


@dataclass(frozen=True)
class Peer:
    label: str
    command: Command
    speedup: float | None = None
    """The target: the peer's time over ours must reach this."""
    tolerance: float | None = 1e-9
    """By how much its metrics may differ from ours; counts must be equal. None compares nothing."""
    scale: float = 1
    """Multiplies its time, for a peer that is given a smaller or larger scene than ours."""


@dataclass(frozen=True)
class Job:
    name: str
    title: str
    datasets: tuple[Dataset, ...]
    ours: Command
    peers: tuple[Peer, ...] = ()
    max_seconds: float | None = None
    max_megabytes: float | None = None
    """Of the largest process."""
    by_default: bool = True
    """False for a long job, which runs only when it or its group is named."""
