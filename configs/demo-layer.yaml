# A published layer, judged by district where the truth is complete. See docs/guides/country.md.
scenes:
  - prediction: ../data/layer        # a folder of shards is one layer
    truth: ../data/footprints
    aoi: ../data/districts.geojson   # the land that the truth covers
regions: {path: ../data/districts.geojson, by: [province, district]}
require:
  - overall.object.at[0].f1 >= 0.75
  - groups.district.*.object.at[0].recall >= 0.7
  - groups.district.*.object.at[0].fp <= 20
