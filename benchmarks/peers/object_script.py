"""The vectorised script: an STRtree, `shapely.intersection` and one greedy pass.

A raster of scores first becomes polygons through `scipy.ndimage.label` and `rasterio.features.shapes`.
"""

import argparse
import json

import numpy as np
import pyogrio
import shapely
from rasterio.crs import CRS
from reading import opened, read_shapes

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("prediction")
parser.add_argument("truth")
parser.add_argument("--pixels", action="store_true", help="give the pixel view too")
options = parser.parse_args()
answer = {}

if options.prediction.endswith(".tif"):
    import rasterio.features
    import tallies
    from scipy import ndimage

    scene = opened(options.prediction)
    values, crs = scene.read(1), scene.crs
    detected = values >= tallies.binned(values)[2]
    labels, count = ndimage.label(detected)
    inside = labels[detected]
    scores = np.bincount(inside, values[detected])[1:] / np.bincount(inside)[1:]
    detections = np.empty(count, object)
    for outline, label in rasterio.features.shapes(labels, detected, transform=scene.transform):
        shell, *holes = map(np.array, outline["coordinates"])
        detections[int(label) - 1] = shapely.polygons(
            shell, [shapely.linearrings(hole) for hole in holes] or None
        )
else:
    crs = CRS.from_user_input(pyogrio.read_info(options.prediction)["crs"])
    detections, table = read_shapes(options.prediction, crs, ["score"])
    scores = table["score"].to_numpy()
truths, _ = read_shapes(options.truth, crs)

if options.pixels:
    burned = rasterio.features.rasterize(truths, values.shape, transform=scene.transform, dtype="uint8")
    answer["overall.pixel"] = tallies.metrics(tallies.tally(values, burned), values.dtype)

order = np.argsort(-scores, kind="stable")
detections, scores = detections[order], scores[order]
one, other = shapely.STRtree(truths).query(detections)
shared = shapely.area(shapely.intersection(detections[one], truths[other]))
iou = shared / (shapely.area(detections)[one] + shapely.area(truths)[other] - shared)
good = np.flatnonzero(iou >= 0.5)
good = good[np.lexsort([other[good], -iou[good], one[good]])]
hit, taken = [False] * len(detections), [False] * len(truths)
for detection, truth in zip(one[good].tolist(), other[good].tolist(), strict=True):
    if not hit[detection] and not taken[truth]:
        hit[detection] = taken[truth] = True

last_of_ties = np.flatnonzero(np.diff(scores, append=-np.inf))
tp = np.cumsum(hit)[last_of_ties]
hits, precision = int(tp[-1]), tp / (last_of_ties + 1)
answer["overall.object"] = {
    "mean_average_precision": float(np.diff(tp, prepend=0) @ precision / len(truths)),
    "at": [{"tp": hits, "fp": len(detections) - hits, "fn": len(truths) - hits}],
}
print(json.dumps(answer))
