"""A folder of rasters, or a path with `*`, as one mosaic."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from scenescore.config.schema import Source
from scenescore.errors import InputError, listing
from scenescore.geometry.grid import Grid
from scenescore.geometry.measure import box_areas
from scenescore.geometry.rtree import intersecting_pairs
from scenescore.geometry.shift import unshifted_grid
from scenescore.io import storage
from scenescore.io.folders import files_in, is_folder, is_glob
from scenescore.io.paths import suffix
from scenescore.io.raster import Raster
from scenescore.io.raster.mosaic import by_crs, join_on, join_pieces
from scenescore.io.raster.regrid import covering_window, whole_pixel_shift
from scenescore.io.vector import is_vector
from scenescore.io.vector.endings import RASTER_ENDINGS
from scenescore.io.vector.header import PassedOver
from scenescore.io.vector.read_errors import reading
from scenescore.io.vector.stray_files import MOST_OPENED, check_finished, is_sidecar

# Two files or scenes that share this much of the larger one's area show one place, and are not neighbours.
SAME_PLACE = 0.9
_INSIDE_A_DATASET = re.compile(r"(\.zarr|\.gdb)/.*", re.IGNORECASE)
# Any other file is read, so that a piece in a rare format is never left out unseen.
_BESIDE_RASTERS = re.compile(
    r"\.(aux|ovr|msk|rrd|(?!raw)\w\ww|tiff?w|wld|prj|hdr|stx|rpb|imd|qml|sld|xml|json|txt|md|csv|tsv|ya?ml|html?|pdf"
    r"|log|crc|md5|sha\d*|db|ini|done|ok)|"
)
# How TIFF, PNG, JPEG, JPEG 2000, HDF5, NetCDF, NumPy, Erdas and VRT files start.
_SIGNATURES = (
    *(b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"\x89PNG", b"\xff\xd8\xff", b"\0\0\0\x0cjP"),
    *(b"\x89HDF", b"CDF", b"\x93NUMPY", b"EHFA", b"<VRTDataset"),
)
_SPELLINGS = {".tiff": ".tif", ".jpeg": ".jpg"}


@dataclass(frozen=True)
class RasterFolder:
    """The files of a folder, joined as far as their pixels line up."""

    path: str
    mosaics: tuple[Raster, ...]
    passed_over: PassedOver = field(default_factory=dict)

    @property
    def files(self) -> list[Raster]:
        return [piece for raster in self.mosaics if raster.mosaic for piece in raster.mosaic.pieces]

    def zones(self) -> dict[str, Raster]:
        """A mosaic for each CRS, on its files' grid."""
        groups = by_crs(self.mosaics)
        return {
            crs: join_pieces([self.mosaics[at] for at in members], f"{self.path} ({crs})")
            if len(groups) > 1
            else self.whole()
            for crs, members in groups.items()
        }

    def whole(self) -> Raster:
        """Raises unless all the files share one grid."""
        if len(self.mosaics) == 1:
            return self.mosaics[0]
        cause = "its files lie on several grids, and the scene needs one, since scores are never resampled"
        others = f"{_first_file(self.mosaics[0])} and {_first_file(self.mosaics[1])}"
        raise InputError(
            self.path, f"{cause}: compare {others}", f"write them on one grid, or {self.per_file}"
        )

    def around(self, grid: Grid) -> Raster:
        """Only the files that a scene on this grid reads, since thousands of chips may share the folder."""
        near = []
        for raster in self.mosaics if grid.georeferenced else ():
            if (raster.grid.georef.crs is None) != (grid.georef.crs is None):
                continue
            window = covering_window(grid, grid.window, raster.grid)
            if window and (trimmed := raster.near(window)).mosaic and trimmed.mosaic.pieces:
                near.append(trimmed)
        return join_on(near, grid, self.path) if len(near) > 1 else (near or self.mosaics)[0]

    @property
    def per_file(self) -> str:
        return _per_file(_first_file(self.mosaics[0]))

    def has_gaps(self) -> bool:
        import shapely

        area = shapely.union_all(shapely.box(*_bounds(self.whole()).T)).area
        return bool(area < self.whole().grid.window.pixels)

    def check_places_differ(self, role: str) -> None:
        """Two files of one place are rather two dates, models or products than neighbours."""
        for raster in self.mosaics:
            bounds = _bounds(raster)
            first, second = intersecting_pairs(bounds, bounds)
            low, high = np.maximum(bounds[first], bounds[second]), np.minimum(bounds[first], bounds[second])
            shared = np.prod(high[:, 2:] - low[:, :2], axis=1)
            larger = np.maximum(box_areas(bounds)[first], box_areas(bounds)[second])
            for pair in np.flatnonzero((first < second) & (shared >= SAME_PLACE * larger))[:1]:
                assert raster.mosaic is not None
                paths = sorted(raster.mosaic.pieces[at[pair]].source.path for at in (first, second))
                fix = "narrow the path with `*`, or tell them apart with a placeholder such as `{date}`"
                fix += "; if they are pieces of one mosaic, set `mosaic: true`" * (role == "prediction")
                raise InputError(self.path, f"two of its files cover the same place: {listing(paths)}", fix)


def is_raster_folder(source: Source) -> bool:
    """A Zarr store is a folder too, but is one dataset."""
    if source.data is not None or is_vector(source):
        return False
    return is_glob(source.path) or (suffix(source.path) not in RASTER_ENDINGS and is_folder(source.path))


def rasters_in(source: Source) -> tuple[list[Source], PassedOver]:
    """Each raster with the folder's keys, and the other files that are no known sidecars."""
    found = list(dict.fromkeys(_INSIDE_A_DATASET.sub(r"\1", path) for path in files_in(source.path)))
    if any(path.endswith(("/zarr.json", "/.zarray")) for path in found):
        raise InputError(source.path, "holds a Zarr store", "end the store's name in .zarr")
    check_finished(found)
    unnamed = [path for path in found if not suffix(path) and not is_sidecar(path)]
    for path in unnamed[:MOST_OPENED]:
        if f"{path}.hdr" in found or _starts_as_raster(path):
            fix = "give it the ending of its format, such as .tif; if it is not meant, move it away"
            raise InputError(path, "it is a raster without an ending, and would be left out", fix)
    paths = [path for path in found if not _BESIDE_RASTERS.fullmatch(suffix(path))]
    if not paths:
        cause = f"has no raster, but {listing(found, 3)}" if found else "no file matches"
        fix = "check the path and its letter case" + ", or set `format` if they hold shapes" * bool(found)
        raise InputError(source.path, cause, fix)
    if len(endings := sorted({_SPELLINGS.get(suffix(path), suffix(path)) for path in paths})) > 1:
        fix = "end the path in `*` and the ending that is meant, such as `*.tif`"
        raise InputError(source.path, f"has files of several kinds: {listing(endings)}", fix)
    return [source.model_copy(update={"path": path}) for path in paths], {"no rasters": tuple(unnamed)}


def _starts_as_raster(path: str) -> bool:
    with reading(path), storage.open_binary(path) as file:
        return file.read(16).startswith(_SIGNATURES)


def join_folder(path: str, pieces: Sequence[Raster], passed_over: PassedOver) -> RasterFolder:
    aligned: dict[Grid, list[Raster]] = {}
    for piece in pieces:
        if not piece.grid.georeferenced:
            cause = f"would be one mosaic, but {piece.source.path} has no georeferencing"
            raise InputError(path, cause, _per_file(piece.source.path))
        grid = unshifted_grid(piece.grid, piece.source.shift)
        first = next((first for first in aligned if whole_pixel_shift(grid, first)), grid)
        aligned.setdefault(first, []).append(piece)
    return RasterFolder(path, tuple(join_pieces(group, path) for group in aligned.values()), passed_over)


def _per_file(example: str) -> str:
    return f"write `{example.rpartition('/')[0]}/{{id}}{suffix(example)}` to make each file a scene"


def _first_file(raster: Raster) -> str:
    assert raster.mosaic is not None
    return raster.mosaic.pieces[0].source.path


def _bounds(raster: Raster) -> np.ndarray:
    assert raster.mosaic is not None
    row, col, height, width = raster.mosaic.places.T
    return np.column_stack([col, row, col + width, row + height]).astype(np.float64)
