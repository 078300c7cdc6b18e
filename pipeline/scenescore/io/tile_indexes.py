"""The tiles that a tile index lists, as GDAL's GTI driver reads them."""

import os
from typing import Any

import numpy as np

from scenescore.io.paths import gdal_path, is_url, sibling, suffix
from scenescore.io.storage import read_bytes

_XML_NAMES = {
    "IndexDataset": "DATASET",
    "IndexLayer": "TILE_INDEX_LAYER",
    "LocationField": "LOCATION_FIELD",
    "SortField": "SORT_FIELD",
    "SortFieldAsc": "SORT_FIELD_ASC",
    "Filter": "FILTER",
}


def read_tile_index(path: str) -> tuple[list[str], list[Any], str | None]:
    """The tiles' names and bounds from the bottom to the top, and the CRS of those bounds."""
    import pyogrio.raw
    import shapely

    settings = _xml_settings(path) if suffix(path) not in (".gpkg", ".fgb") else {}
    index = gdal_path(_beside(path, settings["DATASET"]) if settings else path)
    settings = (pyogrio.read_info(index, layer=0)["dataset_metadata"] or {}) | settings
    layer = settings.get("TILE_INDEX_LAYER")
    settings = (pyogrio.read_info(index, layer=layer)["layer_metadata"] or {}) | settings
    meta, fids, shapes, values = pyogrio.raw.read(
        index, layer=layer, where=settings.get("FILTER"), return_fids=True
    )
    columns = {name.lower(): column for name, column in zip(meta["fields"], values, strict=True)}
    order = np.argsort(fids)
    if field := settings.get("SORT_FIELD"):
        ranks = np.unique(columns[field.lower()], return_inverse=True)[1]
        descending = settings.get("SORT_FIELD_ASC", "yes").lower() in ("no", "false", "off", "0")
        order = np.lexsort((fids, -ranks if descending else ranks))
    names = columns[settings.get("LOCATION_FIELD", "location").lower()]
    bounds = shapely.bounds(shapely.from_wkb(shapes))
    rows = [row for row in order if names[row] and np.isfinite(bounds[row]).all()]
    return [_beside(path, names[row]) for row in rows], bounds[rows].tolist(), meta["crs"]


def _xml_settings(path: str) -> dict[str, str]:
    from defusedxml.ElementTree import fromstring

    root = fromstring(read_bytes(path))
    return {name: text.strip() for tag, name in _XML_NAMES.items() if (text := root.findtext(tag))}


def _beside(path: str, name: str) -> str:
    """As in GDAL, a relative name starts from the index's folder, or else from the working directory."""
    if is_url(name) or os.path.isabs(name):
        return name
    if is_url(path):
        return sibling(path, name)
    joined = sibling(path, name)
    return joined if os.path.exists(joined) else name
