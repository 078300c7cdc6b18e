# A segmentation model's score rasters over a synthetic town, scored by pixel and by building.
scenes:
  - prediction: ../data/scores/old-town.tif
    truth: ../data/footprints/old-town.geojson
    image: ../data/images/old-town.tif
    tags: {setting: urban}
  - prediction: ../data/scores/harbour.tif
    truth: ../data/footprints/harbour.geojson
    image: ../data/images/harbour.tif
    tags: {setting: urban}
  - prediction: ../data/scores/suburb.tif
    truth: ../data/footprints/suburb.geojson
    image: ../data/images/suburb.tif
    tags: {setting: rural}
  - prediction: ../data/scores/farmland.tif
    background: true  # no buildings here, so all that the model finds is a false alarm
    image: ../data/images/farmland.tif
    tags: {setting: rural}
views: [pixel, object]
pixel:
  thresholds: [0.5]
object:
  iou_thresholds: [0.5]
