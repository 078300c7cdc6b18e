"""Choosing a source's reader, and keeping what it opened."""

from importlib import import_module

from scenescore.config.schema import Source
from scenescore.errors import InputError, listing
from scenescore.io import storage
from scenescore.io.paths import is_tile_index, suffix
from scenescore.io.session import once
from scenescore.io.vector.cache import Cache
from scenescore.io.vector.header import Layer
from scenescore.io.vector.read_errors import reading
from scenescore.io.vector.reprojection import check_degrees
from scenescore.io.versions import file_version

# Readers are imported on use: GDAL's brings pandas with it, which takes longer than most files do.
_READERS = {
    ".geojson": "geojson",
    ".geojsonl": "geojson",
    ".geojsons": "geojson",
    ".json": "geojson",
    ".gpkg": "ogr",
    ".shp": "shapefile",
    ".zip": "shapefile",
    ".fgb": "ogr",
    ".parquet": "geoparquet",
    ".geoparquet": "geoparquet",
    ".csv": "csv_table",
    ".csv.gz": "csv_table",
    ".xml": "voc",
    ".txt": "yolo",
}
_KEYS = (
    "layer",
    "where",
    "crs",
    "score_column",
    "class_column",
    "scene_column",
    "geometry_column",
    "explode",
    "scale",
    "by",
)


def is_vector(source: Source) -> bool:
    """Whether it is shapes, by its type or its name. The file is not opened."""
    if source.data is not None:
        return any(kind.__module__.startswith("geopandas.") for kind in type(source.data.value).__mro__)
    return _ending(source.path) in _READERS and not is_tile_index(source.path)


def open_layer(source: Source) -> Layer:
    content = file_version(source.path) if source.data is None else source.data
    key = source.path, content, *(getattr(source, name, None) for name in _KEYS)
    return once(_layer_cache).get(key, lambda: _open(source))


def _ending(path: str) -> str:
    last = suffix(path)
    doubles = (
        double for double in (".csv.gz", ".zarr.zip") if double.endswith(last) and double in path.lower()
    )
    return next(doubles, last)


def _open(source: Source) -> Layer:
    path = source.path
    if not is_vector(source):
        raise InputError(
            path, "it is not in a known format of shapes", f"give one of {listing(_READERS, 20)}"
        )
    name = "memory" if source.data is not None else _READERS[_ending(path)]
    if source.layer and name not in ("ogr", "shapefile"):
        raise InputError(path, "its format has no layers", "remove `layer`")
    with reading(path):
        # YOLO's tools write an empty file for an image without objects.
        if name != "memory" and not storage.size(path) and name != "yolo":
            fix = "write it again; for no buildings, give a file with no features or `background: true`"
            raise InputError(path, "the file is empty (0 bytes)", fix)
        layer = import_module(f"{__package__}.{name}").open_layer(source)
    check_degrees(path, layer.header.crs, layer.header.extent)
    return layer


def _layer_cache() -> Cache[Layer]:
    return Cache(budget=64 << 20, keep=6)
