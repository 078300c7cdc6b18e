"""COCO's twelve statistics from another scorer, used as its README shows."""

import json
import sys

library, kind, results, annotations = sys.argv[1:]
if library == "hotcoco":
    from hotcoco import COCO, COCOeval
elif library == "pycocotools":
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval
else:
    from faster_coco_eval import COCO
    from faster_coco_eval import COCOeval_faster as COCOeval

truth = COCO(annotations)
evaluation = COCOeval(truth, truth.loadRes(results), kind)
evaluation.evaluate()
evaluation.accumulate()
evaluation.summarize()
print(
    json.dumps(
        {"overall.object.coco": [None if value == -1 else float(value) for value in evaluation.stats[:12]]}
    ),
    flush=True,
)
