"""Several files as one raster."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from scenescore.errors import InputError, raise_all
from scenescore.geometry.crs import crs_name, same_crs
from scenescore.geometry.grid import Georef, Grid, Window
from scenescore.geometry.shift import shifted_grid, unshifted_grid
from scenescore.io.raster.describe import check_size
from scenescore.io.raster.raster import Mosaic, Pixels, Raster, unless_all
from scenescore.io.raster.regrid import covering_window, whole_pixel_shift

_SHARED = {
    "dtype": "data type",
    "picked": "bands",
    "scales": "scale",
    "offsets": "offset",
    "zero_is_nodata": "nodata",
}


def join_pieces(pieces: Sequence[Raster], label: str) -> Raster:
    """One raster over the pieces' bounding box. `label` stands for its path in messages."""
    pieces = _files_of(pieces)
    first = pieces[0]
    # A shift in true metres moves each piece a little differently, so they are lined up without it.
    grids = [unshifted_grid(piece.grid, piece.source.shift) for piece in pieces]
    shifts = [whole_pixel_shift(grid, grids[0]) for grid in grids]
    errors = (_error(piece, first, shift is not None) for piece, shift in zip(pieces, shifts, strict=True))
    raise_all(error for error in errors if error)
    places = np.array(
        [(*shift, *piece.grid.window.shape) for piece, shift in zip(pieces, shifts, strict=True) if shift]
    )
    top, left = places[:, :2].min(axis=0).tolist()
    places[:, :2] -= top, left
    height, width = (places[:, :2] + places[:, 2:]).max(axis=0).tolist()
    grid = _grid_of(Window(top, left, height, width), grids[0])
    grid = shifted_grid(grid, first.source.shift) if grid.georef.crs else grid
    check_size(label, grid, "make a mosaic of each place, with a placeholder in the pattern that names it")
    return _mosaic(first, pieces, places, grid, label)


def join_on(pieces: Sequence[Raster], grid: Grid, label: str) -> Raster:
    """One raster on a scene's grid. Unlike scores, labels and imagery may come from any grids and CRSs."""
    pieces = _files_of(pieces)
    first = pieces[0]
    if grid.georef.crs is None or all(whole_pixel_shift(piece.grid, first.grid) for piece in pieces):
        return join_pieces(pieces, label).on(grid)
    raise_all(error for piece in pieces if (error := _error(piece, first, True)))
    covered = [
        (piece, at) for piece in pieces if (at := covering_window(piece.grid, piece.grid.window, grid))
    ]
    if not covered:
        return join_pieces(pieces[:1], label).on(grid)
    places = np.array([place for _, place in covered])
    return _mosaic(first, [piece.on(_grid_of(place, grid)) for piece, place in covered], places, grid, label)


def by_crs(pieces: Sequence[Raster]) -> dict[str, list[int]]:
    """The pieces' positions, under a name for each of their CRSs. The order is that of the names."""
    groups: dict[str | None, list[int]] = {}
    for position, piece in enumerate(pieces):
        crs = piece.grid.georef.crs
        groups.setdefault(next((known for known in groups if same_crs(known, crs)), crs), []).append(position)
    if len(groups) > 1 and None in groups:
        unplaced, placed = pieces[groups.pop(None)[0]], pieces[next(iter(groups.values()))[0]]
        raise_all(filter(None, [_error(unplaced, placed, True)]))
    named: dict[str, list[int]] = {}
    for name, crs in sorted((re.sub(r"\W+", "-", crs_name(crs)), crs) for crs in groups):
        named[f"{name}-{len(named) + 1}" if name in named else name] = groups[crs]
    return named


def _files_of(rasters: Sequence[Raster]) -> list[Raster]:
    """Each file once and on its stored grid, also where it is part of a mosaic already."""
    mosaics = {id(raster.mosaic or raster): raster for raster in rasters}.values()
    files = (file for raster in mosaics for file in (raster.mosaic.pieces if raster.mosaic else [raster]))
    return [
        file.on(file.stored_grid or file.grid) for file in {file.source.path: file for file in files}.values()
    ]


def _grid_of(window: Window, grid: Grid) -> Grid:
    (a, b, c, d, e, f), (top, left) = grid.georef.transform, window[:2]
    transform = a, b, c + a * left + b * top, d, e, f + d * left + e * top
    return Grid(*window.shape, Georef(grid.georef.crs, transform))


def _mosaic(first: Raster, pieces: Sequence[Raster], places: np.ndarray, grid: Grid, label: str) -> Raster:
    order = np.lexsort((places[:, 1], places[:, 0]))  # breaks ties by position, whatever the files are called
    mosaic = Mosaic(tuple(pieces[index] for index in order), places[order])
    source = first.source.model_copy(update={"path": label})
    return replace(first, source=source, grid=grid, mosaic=mosaic, lossy=any(piece.lossy for piece in pieces))


def _error(piece: Raster, first: Raster, aligned: bool) -> InputError | None:
    path, other = piece.source.path, first.source.path
    if not piece.grid.georeferenced:
        return InputError(path, "has no georeferencing, so no place in a `mosaic`", "georeference it")
    fix = "write all the pieces on one grid, since scores are never resampled, or set `mosaic: false`"
    crs, wanted = piece.grid.georef.crs, first.grid.georef.crs
    if (crs is None) != (wanted is None) or not (aligned or same_crs(crs, wanted)):
        cause = f"has {crs_name(crs)}, and {other} has {crs_name(wanted)}"
        return InputError(
            path, cause, fix if crs and wanted else "write a CRS into all the pieces, or set `crs`"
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
