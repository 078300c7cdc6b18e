"""The object view on a country's buildings, in the layouts in which they are published."""

from benchmarks.footprint_layers import CELLS, FILES, FOLDERS, UNSORTED
from benchmarks.job import Dataset, Job, Peer, Run, Script


def run_on(dataset: Dataset, ending: str = "", report: bool = False, **keys: str) -> Run:
    files = {role: f"{dataset.name}/{role}{ending}" for role in ("prediction", "truth")}
    return Run({"scenes": [files | keys], "views": ["object"], "report": report})


SEDONA = Script("peers/sedona_join.py", f"{FILES.name}/prediction.parquet {FILES.name}/truth.parquet")

JOBS = [
    Job(
        "outlines-3m",
        "3 million real outlines a side, in two GeoParquet files",
        (FILES,),
        run_on(FILES, ".parquet"),
        (Peer("SedonaDB's join and IoU", SEDONA, 4),),
        max_megabytes=1200,
        by_default=False,
    ),
    Job(
        "outlines-30m",
        "30 million a side, in folders of GeoParquet",
        (FOLDERS, FILES),
        run_on(FOLDERS),
        (Peer("3 million, scaled up", run_on(FILES, ".parquet"), 1 / 1.3, tolerance=None, scale=10),),
        max_megabytes=2000,
        by_default=False,
    ),
    Job(
        "outlines-30m-report",
        "the same with the report",
        (FOLDERS,),
        run_on(FOLDERS, report=True),
        max_megabytes=2000,
        by_default=False,
    ),
    Job(
        "outlines-10m-csv",
        "10 million from unsorted .csv.gz, against GeoParquet",
        (UNSORTED,),
        run_on(UNSORTED),
        max_megabytes=2000,
        by_default=False,
    ),
    Job(
        "outlines-aoi",
        "scattered cells that hold 1% of the 30 million",
        (CELLS,),
        run_on(FOLDERS, aoi=f"{CELLS.name}/aoi.geojson"),
        (Peer("all 30 million", run_on(FOLDERS), 10, tolerance=None),),
        max_megabytes=600,
        by_default=False,
    ),
]
