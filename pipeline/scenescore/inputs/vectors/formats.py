"""Choosing a source's reader, and keeping what it opened."""

from importlib import import_module

from scenescore.config.schema import Source
from scenescore.errors import InputError, listing
from scenescore.inputs import locations
from scenescore.inputs.vectors.cache import Cache
from scenescore.inputs.vectors.globe import check_degrees
from scenescore.inputs.vectors.header import Layer

# Readers are imported on use: GDAL's brings pandas with it, which takes longer than most files do.
_READERS = {
    ".geojson": "ogr",
    ".json": "ogr",
    ".gpkg": "ogr",
    ".shp": "ogr",
    ".zip": "ogr",
    ".fgb": "ogr",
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
    "by",
)
_LAYERS: Cache[Layer] = Cache(budget=192 << 20, keep=6)


def is_vector(source: Source) -> bool:
    if source.data is not None:
        return any(kind.__module__.startswith("geopandas.") for kind in type(source.data.value).__mro__)
    return locations.suffix(source.path) in _READERS and not source.path.lower().endswith(".zarr.zip")


def open_layer(source: Source) -> Layer:
    content = locations.stamp(source.path) if source.data is None else source.data
    key = source.path, content, *(getattr(source, name, None) for name in _KEYS)
    return _LAYERS.get(key, lambda: _open(source))


def _open(source: Source) -> Layer:
    name = "memory" if source.data is not None else _READERS[locations.suffix(source.path)]
    reader = import_module(f"{__package__}.{name}")
    layer = locations.retrying(source.path, lambda: reader.open_layer(source))
    check_degrees(source.path, layer.header.crs, layer.header.extent)
    return layer
