"""SedonaDB's spatial join and IoU, then one greedy pass over the few pairs that compete.

Nearly all the time of a plain join goes to `ST_Intersection`. This one first drops the pairs whose areas and
boxes rule out a match, which are most neighbours.
"""

import json
import sys

import numpy as np
import sedonadb

PAIRS = """
SELECT d.id AS detection, t.id AS truth, d.confidence AS score, d.area + t.area AS areas,
    ST_Area(ST_Intersection(d.geometry, t.geometry)) AS shared
FROM (SELECT *, ST_Area(geometry) AS area, {sides} FROM detections) AS d
JOIN (SELECT *, ST_Area(geometry) AS area, {sides} FROM truths) AS t ON ST_Intersects(d.geometry, t.geometry)
WHERE d.area + t.area <= 3.001 * least(
    d.area,
    t.area,
    (least(d.xmax, t.xmax) - greatest(d.xmin, t.xmin)) * (least(d.ymax, t.ymax) - greatest(d.ymin, t.ymin))
)
""".format(sides=", ".join(f"ST_{side}(geometry) AS {side}" for side in ("xmin", "ymin", "xmax", "ymax")))

database, counts = sedonadb.connect(), {}
for name, path in zip(("detections", "truths"), sys.argv[1:], strict=True):
    (layer := database.read_parquet(path)).to_view(name)
    counts[name] = layer.count()
detection, truth, score, areas, shared = (c.to_numpy() for c in database.sql(PAIRS).to_arrow_table().columns)

iou = (shared / (areas - shared)).round(8)
good = np.flatnonzero(iou >= 0.5)
competes = np.zeros(len(good), bool)
for ids in (detection[good], truth[good]):
    competes |= np.bincount(ids)[ids] > 1
rest = good[competes]
rest = rest[np.lexsort([truth[rest], -iou[rest], detection[rest], -score[rest]])]
hit, taken = set(), set()
for chooser, chosen in zip(detection[rest].tolist(), truth[rest].tolist(), strict=True):
    if chooser not in hit and chosen not in taken:
        hit.add(chooser)
        taken.add(chosen)
tp = len(good) - len(rest) + len(hit)
point = {"tp": tp, "fp": counts["detections"] - tp, "fn": counts["truths"] - tp}
print(json.dumps({"overall.object.at.0": point}))
