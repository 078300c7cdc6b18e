"""Aligned files as one raster."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from scenescore.errors import InputError, raise_all
from scenescore.geometry.crs import crs_name, same_crs
from scenescore.geometry.grid import Georef, Grid, Window
from scenescore.io.raster.describe import check_size
from scenescore.io.raster.raster import Mosaic, Pixels, Raster, unless_all
from scenescore.io.raster.regrid import whole_pixel_shift

_SHARED = {
    "dtype": "data type",
    "picked": "bands",
    "scales": "scale",
    "offsets": "offset",
    "zero_is_nodata": "nodata",
}


def join_pieces(pieces: Sequence[Raster], label: str) -> Raster:
    """One raster over the pieces' bounding box. `label` stands for its path in messages."""
    first = pieces[0]
    shifts = [whole_pixel_shift(piece.grid, first.grid) for piece in pieces]
    errors = (_error(piece, first, shift is not None) for piece, shift in zip(pieces, shifts, strict=True))
    raise_all(error for error in errors if error)
    places = np.array(
        [(*shift, *piece.grid.window.shape) for piece, shift in zip(pieces, shifts, strict=True) if shift]
    )
    top, left = places[:, :2].min(axis=0).tolist()
    places[:, :2] -= top, left
    height, width = (places[:, :2] + places[:, 2:]).max(axis=0).tolist()
    a, b, c, d, e, f = first.grid.georef.transform
    georef = Georef(first.grid.georef.crs, (a, b, c + a * left + b * top, d, e, f + d * left + e * top))
    grid = Grid(height, width, georef)
    check_size(label, grid, "make a mosaic of each place, with a placeholder in the pattern that names it")
    order = np.lexsort((places[:, 1], places[:, 0]))  # breaks ties by position, whatever the files are called
    mosaic = Mosaic(tuple(pieces[index] for index in order), places[order])
    source = first.source.model_copy(update={"path": label})
    return replace(first, source=source, grid=grid, mosaic=mosaic, lossy=any(piece.lossy for piece in pieces))


def _error(piece: Raster, first: Raster, aligned: bool) -> InputError | None:
    path, other = piece.source.path, first.source.path
    if not piece.grid.georeferenced:
        return InputError(path, "has no georeferencing, so no place in a `mosaic`", "georeference it")
    fix = "write all the pieces on one grid, since scores are never resampled, or set `mosaic: false`"
    if not same_crs(crs := piece.grid.georef.crs, first.grid.georef.crs):
        return InputError(
            path, f"has {crs_name(crs)}, and {other} has {crs_name(first.grid.georef.crs)}", fix
        )
    if not aligned:
        return InputError(path, f"its pixels don't line up with those of {other}", fix)
    differing = [name for key, name in _SHARED.items() if getattr(piece, key) != getattr(first, key)]
    if differing or len(piece.bands) != len(first.bands):
        cause = f"differs in its {(differing or ['bands'])[0]} from {other}, of the same `mosaic`"
        return InputError(path, cause, "write all the pieces alike")
    return None


def read_mosaic(
    raster: Raster, mosaic: Mosaic, window: Window, read: Callable[[Raster, Window], Pixels]
) -> Pixels:
    """Each pixel from the piece whose centre is nearest, among those that have a value there."""
    mosaic = mosaic.near(window)
    places = [Window(*place) for place in mosaic.places.tolist()]
    values = np.zeros((len(raster.bands), *window.shape), raster.dtype)
    owner = np.full(window.shape, -1, np.int32)
    extent = np.zeros(window.shape, bool)
    for index, (piece, place) in enumerate(zip(mosaic.pieces, places, strict=True)):
        part = place.intersection(window)
        pixels = read(piece, part._replace(row=part.row - place.row, col=part.col - place.col))
        if len(places) == 1 and part == window:
            return pixels
        wins = np.ones(part.shape, bool) if pixels.valid is None else pixels.valid.copy()
        zeros = np.logical_and.reduce(pixels.values == 0) if piece.zero_is_nodata else None
        for rival, rival_place in enumerate(places[:index]):
            if (shared := rival_place.intersection(part)).pixels:
                held = owner[shared.slices_in(window)] == rival
                better = _nearer(place, rival_place, shared)
                if zeros is not None:  # a nodata of 0 may be a collar, so any other value outranks it
                    zero, rival_zero = (
                        zeros[shared.slices_in(part)],
                        ~values[:, *shared.slices_in(window)].any(axis=0),
                    )
                    better = np.where(zero == rival_zero, better, rival_zero)
                wins[shared.slices_in(part)] &= ~held | better
        # Where no piece has a value, the first one's stored value shows what its marker hides.
        np.copyto(
            values[:, *part.slices_in(window)], pixels.values, where=wins | ~extent[part.slices_in(window)]
        )
        extent[part.slices_in(window)] |= True if pixels.extent is None else pixels.extent
        np.copyto(owner[part.slices_in(window)], index, where=wins)
    return Pixels(values, unless_all(owner >= 0), unless_all(extent))


def _nearer(window: Window, other: Window, shared: Window) -> np.ndarray:
    """Where the first window has the strictly nearer centre.

    The unit is half a pixel, so the sums are exact.
    """
    rows = 2 * np.arange(shared.row, shared.row + shared.height) + 1
    cols = 2 * np.arange(shared.col, shared.col + shared.width) + 1
    down = (rows - 2 * window.row - window.height) ** 2 - (rows - 2 * other.row - other.height) ** 2
    across = (cols - 2 * window.col - window.width) ** 2 - (cols - 2 * other.col - other.width) ** 2
    return down[:, None] < -across
