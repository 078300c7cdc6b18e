"""Sizes far above real use, past which an input is refused before any work is spent on it."""

import codecs

from scenescore.errors import InputError
from scenescore.inputs import locations

MAX_VERTICES = 10_000_000  # in one feature, which may be a whole city's footprints dissolved
MAX_RING_VERTICES = 1_000_000
MAX_ANNOTATION_BYTES = 64 << 20  # one image's VOC or YOLO file
MAX_JSON_BYTES = 4 << 30


def read_text_bytes(path: str, limit: int) -> bytes:
    """A whole UTF-8 file, without its byte-order mark."""
    if (size := locations.size(path)) > limit:
        cause = f"it has {size:,} bytes, and the limit for its format is {limit:,}"
        raise InputError(path, cause, "split it, or convert it to GeoParquet or GeoPackage")
    return locations.read_bytes(path).removeprefix(codecs.BOM_UTF8)
