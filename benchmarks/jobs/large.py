"""The main job: one large score raster against footprints in a GeoPackage."""

from benchmarks.cities import CITY_FLOAT32, CITY_UINT8, TOWN_FLOAT32
from benchmarks.job import Job, Peer, Run, Script
from benchmarks.pixel_peers import EVEN_BINS, MAX_ERROR, dask_script, decoding

TOWN_FILES = "town-float32/scores.tif town/truth.gpkg"

JOBS = [
    Job(
        "city-uint8",
        "32768² uint8, 470,000 footprints",
        (CITY_UINT8,),
        Run({"scenes": [{"prediction": "city-uint8/scores.tif", "truth": "city/truth.gpkg"}]}),
        (dask_script("city-uint8/scores.tif city/truth.gpkg", 6), decoding("city-uint8/scores.tif")),
        max_megabytes=1000,
    ),
    Job(
        "city-float32",
        "32768² float32, 470,000 footprints",
        (CITY_FLOAT32,),
        Run({"scenes": [{"prediction": "city-float32/scores.tif", "truth": "city/truth.gpkg"}]}),
        (
            dask_script("city-float32/scores.tif city/truth.gpkg", 2.5, EVEN_BINS),
            decoding("city-float32/scores.tif", within=1.4),
        ),
        max_megabytes=1000,
    ),
    Job(
        "town-float32",
        "8192² float32, 29,000 footprints",
        (TOWN_FLOAT32,),
        Run({"scenes": [{"prediction": "town-float32/scores.tif", "truth": "town/truth.gpkg"}]}),
        (
            Peer("rasterize and scikit-learn", Script("peers/whole_scene.py", TOWN_FILES), 10, MAX_ERROR),
            dask_script(TOWN_FILES, None, EVEN_BINS),
            decoding("town-float32/scores.tif"),
        ),
    ),
]
