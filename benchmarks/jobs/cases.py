"""Each format and feature on an 8192² scene, beside the tuned Dask script doing the same."""

from typing import Any

import rasterio

from benchmarks.cities import TOWN_UINT8
from benchmarks.job import SERVER, Dataset, Job, Run
from benchmarks.pixel_peers import EVEN_BINS, EXACT, dask_script, decoding
from benchmarks.towns import CLASS_NAMES, CLASSES, LAYOUTS, SURVEYED, TRUTHS, VILLAGE, osm, typed

SPEEDUP = 2


def case(
    name: str,
    title: str,
    dataset: Dataset = TOWN_UINT8,
    *,
    scores: str = "town-uint8/scores.tif",
    truth: str = "town/truth.gpkg",
    flags: str = "",
    tolerance: float = EXACT,
    scene: dict[str, Any] | None = None,
    writes: str = Run.writes,
    **config: Any,
) -> Job:
    """`scene` and `config` add keys to our config; `flags` asks the same of the peer."""
    ours = Run({"scenes": [{"prediction": scores, "truth": truth} | (scene or {})], **config}, writes=writes)
    peer = dask_script(f"{scores} {truth} {flags}", SPEEDUP, tolerance)
    floor = decoding(f"{scores} {truth}" if truth.endswith(".tif") else scores)
    return Job(name, f"8192², {title}", (dataset,), ours, (peer, floor))


def own_files(name: str, title: str, dataset: Dataset, **options: Any) -> Job:
    files = {"scores": f"{dataset.name}/scores.tif", "truth": f"{dataset.name}/truth.gpkg"}
    return case(name, title, dataset, **files, **options)


def score_type(dtype: str, **options: Any) -> Job:
    return case(dtype, f"{dtype} scores", typed(dtype), scores=f"town-{dtype}/scores.tif", **options)


JOBS = [
    case("uint8", "uint8 scores, 29,000 footprints"),
    own_files("osm-porto", "11,396 OSM footprints of Porto", osm("porto"), flags="--repair"),
    own_files("osm-monaco", "23,336 OSM footprints around Monaco", osm("monaco"), flags="--repair"),
    case("geojson", "GeoJSON truth in EPSG:4326", TRUTHS, truth="town-truths/truth.geojson"),
    case("geoparquet", "GeoParquet truth in EPSG:4326", TRUTHS, truth="town-truths/truth.parquet"),
    case("raster-truth", "raster truth", TRUTHS, truth="town-truths/truth.tif"),
    case("striped", "striped", LAYOUTS, scores="town-layouts/striped.tif"),
    case("lzw", "LZW", LAYOUTS, scores="town-layouts/lzw.tif"),
    case("zstd", "ZSTD", LAYOUTS, scores="town-layouts/zstd.tif"),
    score_type("uint16", scene={"prediction": {"path": "town-uint16/scores.tif", "scale": 1 / 65535}}),
    *([score_type("float16")] if rasterio.dtypes.check_dtype("float16") else []),  # since rasterio 1.5
    score_type("float64", tolerance=EVEN_BINS),
    case(
        "nodata-aoi",
        "nodata and an AOI",
        SURVEYED,
        scores="town-surveyed/scores.tif",
        scene={"aoi": "town-surveyed/aoi.geojson"},
        flags="--aoi town-surveyed/aoi.geojson",
    ),
    own_files("mostly-empty", "98% empty", VILLAGE),
    own_files(
        "classes", "10 classes", CLASSES, classes=CLASS_NAMES, flags=f"--classes {' '.join(CLASS_NAMES)}"
    ),
    case(
        "ignore-boundary", "`ignore_boundary: 3`", pixel={"ignore_boundary": 3}, flags="--ignore-boundary 3"
    ),
    case("tolerance", "`tolerance: 3`", pixel={"tolerance": 3}, flags="--tolerance 3"),
    case("maps", "an error map", maps=True, writes="maps/**/*.tif", flags="--map"),
    case("report", "the report (the peer draws two curves)", report=True, writes="*.html", flags="--plot"),
    case("remote", "a COG over HTTP", LAYOUTS, scores=f"{SERVER}/town-layouts/cog.tif"),
]
