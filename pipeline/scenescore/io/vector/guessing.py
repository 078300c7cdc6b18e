"""Telling what a file holds when its name doesn't."""

import re
from contextlib import suppress

from scenescore.errors import InputError
from scenescore.io.gdal_access import gdal_read
from scenescore.io.paths import gdal_path, suffix
from scenescore.io.vector.endings import is_packed
from scenescore.io.vector.text_files import first_bytes

_WKT = re.compile(rb"POLYGON\s*Z?M?\s*(\(|EMPTY)")


def why_no_raster(path: str) -> InputError | None:
    """For a file that has failed as a raster, the error if it is packed or holds shapes."""
    if is_packed(path):
        return packed_error(path)
    if name := format_by_contents(path):
        return InputError(path, "it holds shapes, which its name doesn't say", f"set `format: {name}` on it")
    return None


def packed_error(path: str) -> InputError:
    cause = "it is packed in a way that scenescore doesn't read"
    return InputError(path, cause, "unpack it; shapes may also be given as a .zip file")


def format_by_contents(path: str) -> str | None:
    """None for a file that holds no shapes, or can't be read."""
    try:
        return _format_of(path, first_bytes(path, 1 << 16))
    except InputError:
        return None


def _format_of(path: str, text: bytes) -> str | None:
    if text.startswith(b"PAR1"):
        return "geoparquet"
    if text.startswith((b"{", b"\x1e")) and b'"coordinates"' in text:
        first, *others = text.splitlines()
        return "geojsonl" if text[0] == 0x1E or (others and first.rstrip().endswith(b"}")) else "geojson"
    if b"\0" not in text and not text.startswith((b"<", b"{")):  # plain text, which isn't worth GDAL's import
        return "csv" if _WKT.search(text) else None

    import pyogrio

    dataset = ("/vsigzip/" if suffix(path) == ".gz" else "") + gdal_path(path)
    with suppress(pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError):
        if any(geometry for _, geometry in gdal_read(path, lambda: pyogrio.list_layers(dataset))):
            return "ogr"
    return None
