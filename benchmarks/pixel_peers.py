"""The peers that several groups of pixel jobs use."""

from benchmarks.job import Peer, Script

EXACT = 1e-9
MAX_ERROR = 1e-4  # what scenescore promises for floats
EVEN_BINS = 2e-3  # the error of the script's 65,536 even bins, which is far larger


def dask_script(arguments: str, speedup: float | None, tolerance: float = EXACT) -> Peer:
    return Peer("tuned Dask script", Script("peers/dask_tiles.py", arguments), speedup, tolerance)


def decoding(scores: str, within: float | None = None) -> Peer:
    return Peer("decoding alone", Script("peers/decode.py", scores), within and 1 / within, tolerance=None)
