"""Runs of a country's size, and what a cluster adds to them."""

from benchmarks.countries import COUNTRY, COUNTRY_ACROSS, DISTRICT, DISTRICT_ACROSS, PROVINCE, SHARING
from benchmarks.job import SERVER, Job, Peer, Run, Script


def mosaic(name: str, **keys: object) -> Run:
    return Run({"scenes": [{"prediction": f"{name}/scores.vrt", "truth": f"{name}/truth.parquet"}], **keys})


def on_processes(count: int) -> Run:
    return mosaic("province", cluster={"kind": "distributed", "jobs": count})


JOBS = [
    Job(
        "country",
        "100-gigapixel VRT, 10 million footprints in GeoParquet",
        (COUNTRY, DISTRICT),
        mosaic("country"),
        (
            Peer(
                "1 gigapixel, scaled up",
                mosaic("district"),
                speedup=1 / 1.3,
                tolerance=None,
                scale=(COUNTRY_ACROSS / DISTRICT_ACROSS) ** 2,
            ),
        ),
        max_megabytes=2000,
        by_default=False,
    ),
    Job(
        "shared-truth",
        "800 scenes that share that truth file, over HTTP",
        (SHARING,),
        Run({"scenes": [{"prediction": "sharing/{id}.vrt", "truth": f"{SERVER}/country/truth.parquet"}]}),
        (
            Peer(
                "fetch the file once", Script("peers/fetch.py", f"{SERVER}/country/truth.parquet"), None, None
            ),
        ),
        max_megabytes=2000,
        by_default=False,
    ),
    Job(
        "two-workers",
        "27 gigapixels on 2 worker processes",
        (PROVINCE,),
        on_processes(2),
        (Peer("1 worker process", on_processes(1), speedup=1.8, tolerance=0),),
        by_default=False,
    ),
    Job(
        "million-tiles",
        "planning and scheduling a million tiles, without scoring them",
        (COUNTRY,),
        Script("probes/planning.py", "country/scores.vrt country/truth.parquet"),
        max_seconds=10,
        max_megabytes=1000,
        by_default=False,
    ),
]
