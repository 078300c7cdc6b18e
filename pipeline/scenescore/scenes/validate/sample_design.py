"""Checks that a sample's strata and cells can give estimates of the population."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from scenescore.config.schema import Sample
from scenescore.errors import InputError, listing
from scenescore.geometry.features import Features
from scenescore.geometry.measure import measure
from scenescore.geometry.overlap import OverlapTask, overlaps
from scenescore.geometry.rtree import intersecting_pairs

MOST_SHARED = 0.005  # of a cell; reprojection and rounding leave such slivers between neighbours
MOST_AREA_RATIO = 1.1
ENOUGH_CELLS = 20  # in a stratum; with fewer, simulated intervals hold the true value under 92% of the time


def size_errors(sample: Sample, drawn: Mapping[str, int], sizes: Mapping[str, int]) -> Iterator[InputError]:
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


def shape_errors(path: str, features: Features) -> Iterator[InputError]:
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


def count_notes(drawn: Mapping[str, int], sizes: Mapping[str, int]) -> Iterator[str]:
    if few := [name for name in sorted(drawn) if drawn[name] < min(ENOUGH_CELLS, sizes[name])]:
        yield (
            f"The sample has under {ENOUGH_CELLS} cells in the strata {listing(few, 5)}, so its intervals "
            "may be too narrow"
        )


def area_notes(names: Sequence[str], stratum: np.ndarray, areas: np.ndarray) -> Iterator[str]:
    each = (areas[stratum == number] for number in range(len(names)))
    if uneven := [
        name for name, of in zip(names, each, strict=True) if of.max() > MOST_AREA_RATIO * of.min()
    ]:
        yield (
            f"The sample's cells differ in area within {listing(uneven, 3)}. The estimates hold if each cell "
            "of a stratum was as likely to be drawn, and not if cells were picked by random points"
        )
