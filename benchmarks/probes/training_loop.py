"""What a 512² float32 chip costs in `Accumulator`, and in torchmetrics' IoU alone.

usage: python -m benchmarks.probes.training_loop

It needs PyTorch and torchmetrics, which nothing else here does. Both sides get the same tensors, take turns
in this process, and must agree on the IoU. The time is the median for a chip, from `update` alone.
"""

import statistics
import time

import torch
from torchmetrics.classification import BinaryJaccardIndex

import scenescore

BATCH, SIDE, ROUNDS = 8, 512, 12


def batch(logits: bool) -> tuple[torch.Tensor, torch.Tensor]:
    truth = torch.rand(BATCH, SIDE // 16, SIDE // 16) < 0.15
    truth = truth.repeat_interleave(16, 1).repeat_interleave(16, 2).long()
    scores = 8 * truth - 4 + 2 * torch.randn(truth.shape)
    return scores if logits else scores.sigmoid(), truth


torch.manual_seed(0)
print(f"{'scores':14}{'scorer':34}{'CPU ms':>8}{'wall ms':>9}")
for logits in (False, True):
    ours = scenescore.Accumulator(activation="sigmoid" if logits else None)
    theirs = BinaryJaccardIndex()
    scorers = {
        "scenescore": ours,
        "torchmetrics": theirs,
        "torchmetrics, validate_args=False": BinaryJaccardIndex(validate_args=False),
    }
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in scorers}
    for _ in range(ROUNDS):
        scores, truth = batch(logits)
        for name, scorer in scorers.items():
            cpu, wall = time.process_time(), time.perf_counter()
            scorer.update(scores, truth)
            times[name].append((time.process_time() - cpu, time.perf_counter() - wall))
    assert abs(ours.compute().metrics()["pixel/iou"] - float(theirs.compute())) < 1e-6
    for name, pairs in times.items():
        cpu, wall = (statistics.median(column) * 1000 / BATCH for column in zip(*pairs, strict=True))
        print(f"{'logits' if logits else 'probabilities':14}{name:34}{cpu:8.2f}{wall:9.2f}")
