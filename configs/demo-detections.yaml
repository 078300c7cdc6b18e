# An instance model's scored outlines over the same synthetic town, scored by building.
scenes:
  - prediction: ../data/detections/old-town.geojson
    truth: ../data/footprints/old-town.geojson
    image: ../data/images/old-town.tif
    tags: {setting: urban}
  - prediction: ../data/detections/harbour.geojson
    truth: ../data/footprints/harbour.geojson
    image: ../data/images/harbour.tif
    tags: {setting: urban}
  - prediction: ../data/detections/suburb.geojson
    truth: ../data/footprints/suburb.geojson
    image: ../data/images/suburb.tif
    tags: {setting: rural}
  - prediction: ../data/detections/farmland.geojson
    background: true  # no buildings here, so all that the model finds is a false alarm
    image: ../data/images/farmland.tif
    tags: {setting: rural}
object:
  iou_thresholds: [0.5, 0.75]
