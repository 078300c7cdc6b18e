"""The cells of a stratified sample, and the checks of its design."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from scenescore.config.schema import Sample
from scenescore.errors import InputError, listing, raise_all
from scenescore.geometry.features import Features
from scenescore.geometry.measure import areas_km2, measure
from scenescore.geometry.overlap import OverlapTask, overlaps
from scenescore.geometry.rtree import intersecting_pairs
from scenescore.io.vector import native_georef
from scenescore.io.vector.columns import as_text, objects
from scenescore.scenes.regions import RegionMap, level_files, read_whole

MOST_SHARED = 0.005  # of a cell; reprojection and rounding leave such slivers between neighbours
MOST_AREA_RATIO = 1.1
ENOUGH_CELLS = 20  # in a stratum; with fewer, simulated intervals hold the true value under 92% of the time


@dataclass(frozen=True)
class SampleCells:
    """The arrays have an entry for each cell, in file order."""

    cells: RegionMap  # each cell is a region
    ids: np.ndarray
    stratum: np.ndarray  # a position among the sorted names
    stratum_size: np.ndarray
    areas_km2: np.ndarray | None  # None without a CRS


def read_sample(sample: Sample) -> tuple[SampleCells, list[str]]:
    """The config's sample, and notes on it."""
    (file,) = level_files("sample", sample)
    features, strata = read_whole(file)
    # A column's 1.0 is read as "1", and so is the key that names it.
    sizes = dict(zip(as_text(objects(sample.sizes)), sample.sizes.values(), strict=True))
    raise_all([*_size_errors(sample, Counter(strata), sizes), *_shape_errors(sample.path, features)])
    ids, georef = features.ids.tolist(), native_georef(file)
    cells = RegionMap(
        file, tuple(("cell", str(cell)) for cell in ids), {cell: (at,) for at, cell in enumerate(ids)}
    )
    names, stratum = np.unique(strata, return_inverse=True)
    areas = areas_km2(features.shapes, georef) if georef.crs else None
    found = SampleCells(cells, features.ids, stratum, np.array([sizes[name] for name in strata]), areas)
    any_areas = measure(features.shapes).area if areas is None else areas
    return found, [*_area_notes(names.tolist(), stratum, any_areas), *_count_notes(Counter(strata), sizes)]


def _size_errors(sample: Sample, drawn: Mapping[str, int], sizes: Mapping[str, int]) -> Iterator[InputError]:
    if len(sizes) < len(sample.sizes):
        yield InputError("sample.sizes", "it names a stratum twice", "give each stratum one size")
    if unsized := sorted(drawn.keys() - sizes.keys()):
        fix = 'add how many cells each has in the whole population; put a name such as "007" in quotes'
        yield InputError("sample.sizes", f"it has no size for the strata {listing(unsized)}", fix)
    if few := [f"{name} ({drawn.get(name, 0)})" for name in sorted(sizes) if drawn.get(name, 0) < 2]:
        cause = f"a standard error needs two cells in each stratum, and these have fewer: {listing(few)}"
        fix = "check the names in `sample.sizes`, or draw and label more cells there"
        yield InputError(sample.path, cause, fix)
    if small := [name for name in sorted(sizes) if sizes[name] < drawn.get(name, 0)]:
        each = listing(f"{name} ({sizes[name]:,} against {drawn[name]:,})" for name in small)
        fix = "give the number of cells in the whole stratum, drawn or not, and not its area or share"
        yield InputError("sample.sizes", f"some strata are smaller than their samples: {each}", fix)


def _shape_errors(path: str, features: Features) -> Iterator[InputError]:
    if len(features.skipped):
        cause = f"features {listing(map(str, features.skipped.tolist()), 5)} are no polygons"
        yield InputError(path, cause, "give each cell that was drawn its outline")
    shapes = features.shapes
    first, other = intersecting_pairs(shapes.bounds, shapes.bounds)
    first, other = first[first < other], other[first < other]
    area = measure(shapes).area
    shared = overlaps(OverlapTask(shapes, shapes, first, other)) / np.minimum(area[first], area[other])
    if (wrong := shared > MOST_SHARED).any():
        pairs = sorted(zip(*(features.ids[side[wrong]].tolist() for side in (first, other)), strict=True))
        cause = f"some cells overlap or repeat: features {listing((f'{a} and {b}' for a, b in pairs), 3)}"
        yield InputError(path, cause, "list each cell once, and draw cells from a grid that divides the land")


def _count_notes(drawn: Mapping[str, int], sizes: Mapping[str, int]) -> Iterator[str]:
    if few := [name for name in sorted(drawn) if drawn[name] < min(ENOUGH_CELLS, sizes[name])]:
        yield (
            f"The sample has under {ENOUGH_CELLS} cells in the strata {listing(few, 5)}, so its intervals "
            "may be too narrow"
        )


def _area_notes(names: Sequence[str], stratum: np.ndarray, areas: np.ndarray) -> Iterator[str]:
    each = (areas[stratum == number] for number in range(len(names)))
    if uneven := [
        name for name, of in zip(names, each, strict=True) if of.max() > MOST_AREA_RATIO * of.min()
    ]:
        yield (
            f"The sample's cells differ in area within {listing(uneven, 3)}. The estimates hold if each cell "
            "of a stratum was as likely to be drawn, and not if cells were picked by random points"
        )
