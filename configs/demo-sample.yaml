# The same layer, judged from truth in a sample of cells. See docs/guides/country.md.
scenes:
  - prediction: ../data/layer
    truth: ../data/sample/footprints.geojson
sample:
  path: ../data/sample/cells.geojson
  by: stratum
  sizes: {built: 159, empty: 97}   # the cells of each stratum, drawn or not
