"""What the readers of plain PNG and TIFF files share."""

from collections.abc import Hashable
from typing import NamedTuple

from scenescore.geometry.grid import Transform

MOST_DECODED_BYTES = 16 << 20


class NeedsGdal(Exception):
    """The file is unusual or damaged, so GDAL has to read it or say what is wrong with it."""


class Structure(NamedTuple):
    """A file without its pixels."""

    description: Hashable  # equal for files that have the same header, but for `transform`
    transform: Transform | None


def check_decoded_size(size: int) -> None:
    if not 0 < size <= MOST_DECODED_BYTES:
        raise NeedsGdal
