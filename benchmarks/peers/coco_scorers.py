"""COCO's twelve statistics from a compiled scorer, used as its README shows."""

import json
import sys

library, results, annotations = sys.argv[1:]
if library == "hotcoco":
    from hotcoco import COCO, COCOeval
else:
    from faster_coco_eval import COCO
    from faster_coco_eval import COCOeval_faster as COCOeval

truth = COCO(annotations)
evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
evaluation.evaluate()
evaluation.accumulate()
evaluation.summarize()
print(json.dumps({"overall.object.coco": [float(value) for value in evaluation.stats[:12]]}), flush=True)
