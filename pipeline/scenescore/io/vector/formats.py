"""Choosing a source's reader, and keeping what it opened."""

from collections.abc import Hashable
from importlib import import_module
from types import ModuleType

from scenescore.config.schema import Source
from scenescore.errors import InputError, listing
from scenescore.io import storage
from scenescore.io.paths import suffix
from scenescore.io.session import once
from scenescore.io.vector.cache import Cache
from scenescore.io.vector.endings import ENDINGS, RASTER_ENDINGS, format_by_name
from scenescore.io.vector.header import Layer, VectorHeader
from scenescore.io.vector.points import PointSource
from scenescore.io.vector.read_errors import reading
from scenescore.io.vector.reprojection import check_degrees
from scenescore.io.vector.shard_files import holds_dota_results, holds_shapes
from scenescore.io.vector.table import Table, table_as_asked
from scenescore.io.versions import file_version

# Readers are imported on use: GDAL's brings pandas with it, which takes longer than most files do.
_READERS = {
    "geojson": "geojson",
    "geojsonl": "geojson_lines",
    "gpkg": "geopackage",
    "shp": "shapefile",
    "fgb": "ogr",
    "ogr": "ogr",
    "geoparquet": "geoparquet",
    "csv": "csv_table",
    "voc": "voc",
    "yolo": "yolo",
    "dota": "dota",
    "xbd": "xbd",
    "labelme": "labelme",
}
_WITH_LAYERS = "gpkg", "shp", "fgb", "ogr"
# These read a gzipped file as it is.
_UNZIPPING = "csv", "geojson", "geojsonl", "voc", "yolo", "dota", "xbd", "labelme"
_KEYS = (
    "format",
    "layer",
    "where",
    "crs",
    "shift",
    "score_column",
    "class_column",
    "scene_column",
    "geometry_column",
    "explode",
    "scale",
    "by",
    "attributes",
)


def format_of(source: Source) -> str | None:
    return source.format or format_by_name(source.path)


def is_vector(source: Source) -> bool:
    """Whether it is shapes, by its type or its name, or by the names in its folder. No file is opened."""
    if source.data is not None:
        return any(kind.__module__.startswith("geopandas.") for kind in type(source.data.value).__mro__)
    if name := format_of(source):
        return name != "raster"
    return suffix(source.path) not in RASTER_ENDINGS and once(holds_shapes, source.path)


def reading_key(source: Source) -> Hashable:
    """Equal for sources that give the same features, as long as the files don't change."""
    return source.path, isinstance(source, PointSource), *map(vars(source).get, _KEYS)


def open_layer(source: Source) -> Layer:
    """`open_file`, kept for the session while there is room."""
    return once(_layer_cache).get(_layer_key(source), lambda: open_file(source))


def layer_header(source: Source) -> VectorHeader:
    key = _layer_key(source)
    return once(_released).get(key) or once(_layer_cache).get(key, lambda: open_file(source)).header


def release_layer(source: Source) -> None:
    """Keep only the header of a file whose shapes are no longer needed."""
    if layer := once(_layer_cache).pop(key := _layer_key(source)):
        once(_released)[key] = layer.header


def _layer_key(source: Source) -> Hashable:
    return file_version(source.path) if source.data is None else source.data, reading_key(source)


def _released() -> dict[Hashable, VectorHeader]:
    return {}


def open_file(source: Source) -> Layer:
    with reading(source.path):
        if _is_archive(source):
            layer = _archives(source).open_layer(source, open_table, open_file)
        else:
            layer = _reader(source).open_layer(source)
    check_degrees(source.path, layer.header.crs, layer.header.extent)
    return layer


def open_table(source: Source) -> Table | None:
    """The file's rows on demand, without loading any. None where it can only be read whole."""
    with reading(source.path):
        if _is_archive(source):
            return _archives(source).open_table(source, open_table)
        reader = _reader(source)
        table = reader.open_table(source) if hasattr(reader, "open_table") else None
        return table and table_as_asked(source, table)


def _is_archive(source: Source) -> bool:
    if source.data is not None or not (name := format_of(source)) or name == "raster":
        return False
    zipped = "zip" in (name, format_by_name(source.path))
    return zipped or (suffix(source.path) == ".gz" and name not in _UNZIPPING)


def _refuse_empty(source: Source) -> None:
    """YOLO's tools write an empty file for an image without objects, and a geodatabase is a folder."""
    path = source.path
    if (
        source.data is None
        and not storage.size(path)
        and format_of(source) != "yolo"
        and suffix(path) != ".gdb"
    ):
        fix = "write it again; for no buildings, give a file with no features or `background: true`"
        raise InputError(path, "the file is empty (0 bytes)", fix)


def _archives(source: Source) -> ModuleType:
    _refuse_empty(source)
    return _module("archives")


def _module(name: str) -> ModuleType:
    return import_module(f"{__package__}.{name}")


def _reader(source: Source) -> ModuleType:
    path, name = source.path, format_of(source)
    if (
        source.data is None
        and not source.format
        and name in (None, "yolo")
        and once(holds_dota_results, path)
    ):
        name = "dota"
    if not is_vector(source) or (source.data is None and name is None):
        endings = listing((endings[0] for endings in ENDINGS.values()), 20)
        raise InputError(
            path, "it is not in a known format of shapes", f"give one of {endings}, or set `format`"
        )
    if source.layer and (source.data is not None or name not in _WITH_LAYERS):
        raise InputError(path, "its format has no layers", "remove `layer`")
    if name != "dota":  # a class without detections has an empty file
        _refuse_empty(source)
    return _module("memory" if source.data is not None else _READERS[str(name)])


def _layer_cache() -> Cache[Layer]:
    return Cache(budget=64 << 20, keep=6)
