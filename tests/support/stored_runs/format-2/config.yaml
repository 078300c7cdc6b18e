scenes:
- prediction:
    path: data/scores/suburb.tif
  truth:
    path: data/footprints/suburb.geojson
  image:
    path: data/images/suburb.tif
  tags:
    setting: town
- prediction:
    path: data/scores/farmland.tif
  background: true
  tags:
    setting: country
views:
- pixel
- object
regions:
  path: data/districts.geojson
  by:
  - province
  - district
pixel:
  thresholds:
  - 0.5
  - 0.8
  tolerance: 1.0
object:
  iou_thresholds:
  - 0.5
  - 0.75
  min_area: 10.0
targets:
  precision:
  - 0.9
require:
- overall.pixel.roc_auc >= 0.9
output: runs/format-2
report: false
