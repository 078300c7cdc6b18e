"""One chip in memory, scored again and again as in a training loop; prints the median call's seconds.

Usage: warm_chip.py scenescore|scikit-learn SCORES TRUTH
"""

import json
import statistics
import sys
import time

import geopandas
import rasterio
from rasterio.features import rasterize

CALLS = 21

with rasterio.open(sys.argv[2]) as chip:
    scores = chip.read(1)
    footprints = geopandas.read_file(sys.argv[3]).to_crs(chip.crs)
    truth = rasterize(footprints.geometry, chip.shape, transform=chip.transform, dtype="uint8")


def with_scenescore():
    import scenescore

    pixel = scenescore.evaluate(scores, truth).summary["overall"]["pixel"]
    return pixel["roc_auc"], pixel["average_precision"]


def with_scikit_learn():
    from sklearn.metrics import average_precision_score, roc_auc_score

    return roc_auc_score(truth.ravel(), scores.ravel()), average_precision_score(
        truth.ravel(), scores.ravel()
    )


score = {"scenescore": with_scenescore, "scikit-learn": with_scikit_learn}[sys.argv[1]]
seconds = []
for _ in range(CALLS):
    start = time.perf_counter()
    roc_auc, average_precision = score()
    seconds.append(time.perf_counter() - start)
answer = {"roc_auc": roc_auc, "average_precision": average_precision}
print(json.dumps({"seconds": statistics.median(seconds), "overall.pixel": answer}))
