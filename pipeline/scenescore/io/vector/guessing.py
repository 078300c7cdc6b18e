"""Telling by its contents that a file holds shapes, once it has failed as a raster."""

from contextlib import suppress

from scenescore.errors import InputError
from scenescore.io.gdal_access import gdal_read
from scenescore.io.paths import gdal_path, suffix
from scenescore.io.vector.text_files import open_text


def shapes_under_another_name(path: str) -> InputError | None:
    """The error for a file of shapes whose name doesn't say so. None if it is no such file."""
    with suppress(InputError):
        if name := _format_by_contents(path):
            return InputError(
                path, "it holds shapes, which its name doesn't say", f"set `format: {name}` on it"
            )
    return None


def _format_by_contents(path: str) -> str | None:
    with open_text(path) as file:
        start = file.read(1 << 16)
    text = start.removeprefix(b"\xef\xbb\xbf").strip()
    if start.startswith(b"PAR1"):
        return "geoparquet"
    if text.startswith((b"{", b"\x1e")) and b'"coordinates"' in text:
        first, *others = text.splitlines()
        return "geojsonl" if text[0] == 0x1E or (others and first.rstrip().endswith(b"}")) else "geojson"
    if b"POLYGON" in text and b"\0" not in text and not text.startswith(b"<"):
        return "csv"

    import pyogrio

    dataset = ("/vsigzip/" if suffix(path) == ".gz" else "") + gdal_path(path)
    with suppress(pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError):
        if any(geometry for _, geometry in gdal_read(path, lambda: pyogrio.list_layers(dataset))):
            return "ogr"
    return None
