"""Which format of shapes a file's name stands for."""

import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import urlsplit

from scenescore.io.paths import is_http, is_tile_index, suffix

# By the names that the `format` key takes. `ogr` is any other format that GDAL reads.
ENDINGS = {
    "geojson": (".geojson", ".json"),
    "geojsonl": (".geojsonl", ".geojsons", ".geojsonseq", ".jsonl", ".ndjson"),
    "geoparquet": (".parquet", ".geoparquet", ".pq"),
    "csv": (".csv", ".tsv"),
    "gpkg": (".gpkg",),
    "fgb": (".fgb",),
    "shp": (".shp",),
    "zip": (".zip", ".shz", ".kmz"),
    "ogr": (
        *(".gdb", ".kml", ".gml", ".sqlite", ".spatialite", ".tab", ".mif", ".topojson"),
        *(".dxf", ".dgn", ".gmt", ".jml"),
    ),
    "voc": (".xml",),
    "yolo": (".txt",),
}
RASTER_ENDINGS = frozenset(
    (
        *(".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".bmp", ".webp", ".gif"),
        *(".vrt", ".img", ".nc", ".h5", ".npy", ".npz", ".zarr"),
    )
)
# Files with these endings also lie beside other data, as its notes, metadata or list of contents.
NOTES, LISTS = (".txt", ".xml"), (".json", ".csv", ".tsv")
_PACKED = ".tar", ".tar.gz", ".tgz", ".xz", ".txz", ".bz2", ".tbz2", ".zst", ".lz4", ".7z", ".rar"
_DOTA_RESULTS = re.compile(r"(?:^|[/\\])Task1_([^/\\]+)\.txt(?:\.gz)?$", re.IGNORECASE)
_IN_GEODATABASE = re.compile(r"(?<=\.gdb)/.*", re.IGNORECASE)
_FORMATS = {ending: name for name, endings in ENDINGS.items() for ending in endings}


@lru_cache(maxsize=2**16)
def format_by_name(path: str) -> str | None:
    """A `.gz` at the end is looked past."""
    if suffix(path) in RASTER_ENDINGS:
        return None
    name = (urlsplit(path).path if is_http(path) else path).rstrip("/").lower()
    if is_tile_index(path) or name.endswith(".zarr.zip"):
        return None
    return "dota" if dota_class(name) else _FORMATS.get(suffix(name.removesuffix(".gz")))


def dota_class(path: str) -> str | None:
    """The class in the name of a file of DOTA's results."""
    found = _DOTA_RESULTS.search(urlsplit(path).path if is_http(path) else path)
    return found[1] if found else None


def is_packed(path: str) -> bool:
    """Whether it is named as a kind of archive that isn't read."""
    return (urlsplit(path).path if is_http(path) else path).lower().endswith(_PACKED)


def datasets_among(files: Iterable[str]) -> list[str]:
    """The files, with each geodatabase's folder in place of what it holds."""
    return list(dict.fromkeys(_IN_GEODATABASE.sub("", file) for file in files))


def main_files(files: Iterable[str]) -> list[str]:
    """Those that are named as files of shapes, but for the kinds that only annotate one image."""
    return [
        file for file in files if format_by_name(file) not in (None, "dota") and suffix(file) not in NOTES
    ]
