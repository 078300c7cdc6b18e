"""What the pixel peers share: histograms of scores by truth, and the metrics that follow from them."""

import warnings

import numpy as np

FLOAT_BINS = 65536
CHUNK = 2**20  # bincount widens its input to 64 bits, which is faster in pieces that fit the cache

warnings.filterwarnings("ignore", "Dataset has no geotransform")  # spurious, from rasterize in threads


def binned(scores):
    """Each score's bin, the number of bins, and the first bin at or above 0.5."""
    if scores.dtype.kind == "u":
        bins = np.iinfo(scores.dtype).max + 1
        return scores, bins, bins // 2
    if scores.dtype == np.float16:  # positive floats sort as their bits do
        return scores.view(np.uint16), FLOAT_BINS, int(np.float16(0.5).view(np.uint16))
    return np.minimum(scores * FLOAT_BINS, FLOAT_BINS - 1).astype(np.uint16), FLOAT_BINS, FLOAT_BINS // 2


def tally(scores, truth):
    """Background and building pixels in each bin. A truth of 2 is ignored."""
    total = 0
    for start in range(0, scores.size, CHUNK):
        codes, bins, _ = binned(scores.ravel()[start : start + CHUNK])
        keys = truth.ravel()[start : start + CHUNK].astype(np.uint16 if bins == 256 else np.uint32)
        keys *= bins
        keys += codes
        total = total + np.bincount(keys, minlength=2 * bins)[: 2 * bins]
    return total.reshape(2, -1)


def curves(counts):
    """False positive rate, recall and precision, from the highest score down."""
    fp, tp = counts[:, counts.any(axis=0)][:, ::-1].cumsum(axis=1)
    return fp / fp[-1], tp / tp[-1], tp / (tp + fp)


def counts_at_half(counts, dtype):
    cut = binned(np.zeros(1, dtype))[2]
    (tn, fn), (fp, tp) = counts[:, :cut].sum(axis=1).tolist(), counts[:, cut:].sum(axis=1).tolist()
    return {"tp": tp, "fp": fp, "fn": fn, "tn": tn}


def metrics(counts, dtype):
    false_rate, recall, precision = curves(counts)
    return {
        "roc_auc": float(np.trapezoid(np.r_[0, recall], np.r_[0, false_rate])),
        "average_precision": float(np.diff(recall, prepend=0) @ precision),
        "at": [counts_at_half(counts, dtype)],
    }
