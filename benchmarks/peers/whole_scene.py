"""The usual script: rasterize the whole scene, then scikit-learn's curves.

Usage: whole_scene.py SCORES TRUTH
"""

import json
import sys

import geopandas
import numpy as np
import rasterio
from rasterio.features import rasterize
from sklearn.metrics import auc, precision_recall_curve, roc_curve

with rasterio.open(sys.argv[1], num_threads="all_cpus") as scene:
    scores = scene.read(1).ravel()
    footprints = geopandas.read_file(sys.argv[2]).to_crs(scene.crs)
    truth = rasterize(footprints.geometry, scene.shape, transform=scene.transform, dtype="uint8").ravel()

false_rate, true_rate, _ = roc_curve(truth, scores)
precision, recall, _ = precision_recall_curve(truth, scores)
average_precision = float(-np.diff(recall) @ precision[:-1])
print(
    json.dumps(
        {"overall.pixel": {"roc_auc": auc(false_rate, true_rate), "average_precision": average_precision}}
    )
)
