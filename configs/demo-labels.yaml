# A good model against flawed labels. See docs/guides/label-errors.md.
scenes:
  - prediction: ../data/detections/old-town.geojson
    truth: {path: ../data/old-labels.geojson}
    image: ../data/images/old-town.tif
