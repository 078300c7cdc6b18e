"""The files that a mosaic, a VRT or a tile index is made of, so that each can be judged by itself."""

from typing import NamedTuple

from scenescore.geometry.grid import Window
from scenescore.io.raster.files import with_reader
from scenescore.io.raster.raster import Raster, Reader
from scenescore.io.raster.virtual import VirtualReader
from scenescore.redaction import redact


class Piece(NamedTuple):
    path: str
    raster: Raster  # says how its pixels are read
    place: Window  # in the whole


def pieces_in(raster: Raster, window: Window) -> list[Piece] | None:
    """Those that reach into the window. None for a single file, or if the pieces are resampled as one."""
    if raster.stored_grid is not None:
        return None
    if raster.mosaic is not None:
        near = raster.mosaic.near(window)
        return [
            Piece(piece.source.path, piece, Window(*place).intersection(raster.grid.window))
            for piece, place in zip(near.pieces, near.places.tolist(), strict=True)
        ]
    if raster.driver not in ("VRT", "GTI"):
        return None

    def members(reader: Reader) -> list[Piece] | None:
        band = reader.joined_band(raster.bands[0]) if isinstance(reader, VirtualReader) else None
        if band is None:
            return None
        return [
            Piece(f"{raster.source.path}, member {redact(member.name)}", raster, place)
            for member, place in band.places_near(window, raster.grid.window)
        ]

    keep_as = None if window == raster.grid.window else raster.version
    return with_reader(raster.source, members, raster.driver, keep_as)
