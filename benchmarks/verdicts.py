"""Turns measurements into a record for each job: figures, agreement and targets."""

from statistics import median
from typing import Any

from benchmarks.job import Job, Peer
from benchmarks.measure import Measurement

Record = dict[str, Any]


def judge(job: Job, series: list[list[Measurement]]) -> Record:
    ours = figures(series[0])
    targets = {}
    if job.max_seconds:
        targets[f"under {job.max_seconds:g} s"] = ours["seconds"] < job.max_seconds
    if job.max_megabytes:
        targets[f"under {job.max_megabytes:g} MB"] = ours["megabytes"] < job.max_megabytes
    peers = [judge_peer(peer, done, series[0]) for peer, done in zip(job.peers, series[1:], strict=True)]
    return {**ours, "targets": targets, "peers": peers}


def judge_peer(peer: Peer, theirs: list[Measurement], ours: list[Measurement]) -> Record:
    record = {"label": peer.label, **figures(theirs)}
    speedup = record["seconds"] * peer.scale / figures(ours)["seconds"]
    targets = {f"{peer.speedup:.3g}×": speedup >= peer.speedup} if peer.speedup else {}
    faults = None if peer.tolerance is None else differences(ours[0].answer, theirs[0].answer, peer.tolerance)
    return record | {"speedup": speedup, "targets": targets, "differences": faults}


def figures(series: list[Measurement]) -> Record:
    record = {
        "seconds": median(run.seconds for run in series),
        "cpu_seconds": median(run.cpu_seconds for run in series),
        "megabytes": max(run.megabytes for run in series),
        "runs": [run.seconds for run in series],
    }
    if series[0].requests:
        record |= {"requests": series[0].requests, "megabytes_sent": series[0].megabytes_sent}
    return record


def differences(ours: dict[str, Any], theirs: dict[str, Any], tolerance: float) -> list[str]:
    def agree(mine: Any, other: Any) -> bool:
        if isinstance(other, float) and isinstance(mine, int | float):
            return abs(mine - other) <= tolerance
        return mine == other

    if not theirs:
        return ["the peer gave no answer"]
    pairs = {key: (ours.get(key, "absent"), value) for key, value in theirs.items()}
    return [
        f"{key}: {mine} against {other}" for key, (mine, other) in pairs.items() if not agree(mine, other)
    ]


def went_wrong(record: Record) -> bool:
    """A missed target is a result. A crash or a different answer is a fault."""
    return "failed" in record or any(peer["differences"] for peer in record.get("peers", ()))
