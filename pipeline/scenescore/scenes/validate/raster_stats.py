"""A few numbers about each raster file, gathered by tile. They merge in any order."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce

import numpy as np
from msgspec import Struct, structs

from scenescore.geometry.masks import inside
from scenescore.io.raster import Raster
from scenescore.pixel.counting import RasterTile
from scenescore.pixel.histogram import ScoreHistogram
from scenescore.pixel.scores import Part, Scaling
from scenescore.pixel.sharing import without_shared
from scenescore.scenes.labels import LOSSY_CUT
from scenescore.scenes.validate.raster_layout import Footprints, ValueRuns

END_VALUES = 9
FEW_VALUES = 2 * END_VALUES - 2
TOPS_OF_SCALES = (1, 100, 255, 65535)
GREYS = (48, 208)  # JPEG's ringing around a mask's 0 and 255 stays outside this range


class RasterStats(Struct):
    """A run has one for each file, and a `Struct` is much quicker to copy and send than a dataclass."""

    # From the header and the config.
    as_labels: bool = False  # it is read as labels or ids, and not as scores
    as_stored: bool = False  # its scores have no scale, offset or activation
    is_plain_integer: bool = False  # and they are of an integer type, so the run's divisor applies
    has_palette: bool = False
    is_listed: bool = False  # the config lists the labels of its buildings
    is_coloured: bool = False  # its labels are colours
    lossy: bool = False
    top_marker: float | None = None  # its nodata, where that is the value at which masks or scores end
    nodata: tuple[float, ...] = ()  # the values that are markers
    # From the pixels.
    pixels: int = 0
    ignored: int = 0  # by its own markers or gaps
    marked: int = 0  # under its markers, where the other inputs would let them be scored
    marked_buildings: int = 0  # those that are buildings in the truth
    # Where markers need explaining: the pixels that count, and those with a building or a score from 0.5.
    shown: int = 0
    likely: int = 0
    zeros: int = 0  # among labels or ids
    infinities: tuple[float, ...] = ()
    has_holes: bool = False
    # The lowest and highest distinct stored values. For labels, only the nonzero ones that aren't listed.
    values: tuple[float, ...] = ()
    low: float = math.inf  # the lowest score, or 0 where labels show background
    high: float = -math.inf  # the highest score, or 1 where labels show a building
    zero_as_nodata: bool = False  # it holds zeros, and its header calls 0 nodata
    greys: int = 0  # of a lossy file
    whites: int = 0
    # Of integer scores that stay low in a run of graded ones: the pixels of 1 and of more, and how many of
    # each are buildings.
    ones: int = 0
    building_ones: int = 0
    higher: int = 0
    building_higher: int = 0
    footprints: Footprints | None = None
    runs: ValueRuns = ValueRuns()

    @property
    def is_graded(self) -> bool:
        """Whether its values change from pixel to pixel, where labels and ids fill areas."""
        return self.runs.are_graded

    @property
    def has_few_values(self) -> bool:
        return len(self.values) <= FEW_VALUES

    @property
    def is_whole(self) -> bool:
        return all(map(float.is_integer, self.values))

    def add(self, other: "RasterStats") -> None:
        for name, value, default in zip(
            self.__struct_fields__, structs.astuple(other), _DEFAULTS, strict=True
        ):
            if value is not default:
                setattr(self, name, _MERGES[name](getattr(self, name), value))


def end_values(values: Iterable[float]) -> tuple[float, ...]:
    ordered = sorted(set(values))
    return tuple(ordered[:END_VALUES] + ordered[END_VALUES:][-END_VALUES:])


def _fullest(a: Footprints | None, b: Footprints | None) -> Footprints | None:
    """A file that serves several scenes keeps the layout of the one that shows most."""
    return max(filter(None, (a, b)), key=lambda found: tuple(vars(found).values()), default=None)


_DEFAULTS = structs.astuple(RasterStats())  # merging with one of these changes nothing
_BY_TYPE: dict[object, Callable] = {int: int.__add__, bool: bool.__or__}
_MERGES: dict[str, Callable] = {
    **{field.name: _BY_TYPE[field.type] for field in structs.fields(RasterStats) if field.type in _BY_TYPE},
    "top_marker": lambda a, b: a or b,
    "values": lambda a, b: end_values(a + b),
    "nodata": lambda a, b: end_values(a + b) if a != b else a,
    "infinities": lambda a, b: end_values(a + b) if b else a,
    "runs": ValueRuns.__add__,
    "low": min,
    "high": max,
    "footprints": _fullest,
}


def count(mask: np.ndarray | None, part: Part, *within: np.ndarray | None) -> int:
    """The true pixels in a part of the tile that all of `within` hold. A `mask` of None has none."""
    if mask is None:
        return 0
    return int(np.count_nonzero(reduce(np.logical_and, (m[part] for m in (mask, *within) if m is not None))))


def top_marker(raster: Raster) -> float | None:
    """The nodata value, if a mask's buildings, the highest score or the highest id would be stored as it."""
    if raster.source.activation or raster.colour_bands:
        return None
    scale, offset = (raster.scales or (1,))[0], (raster.offsets or (0,))[0]
    tops = TOPS_OF_SCALES if (scale, offset) == (1, 0) else (1, 100)
    for marker in raster.nodata[0] if raster.nodata else ():
        if any(math.isclose(marker * scale + offset, top, rel_tol=1e-4) for top in tops):
            return marker
    return None


def layer_stats(raster: Raster, layer: RasterTile, part: Part, area: np.ndarray | None) -> RasterStats:
    """What any raster shows. `area` is where the scene's other inputs let it be scored."""
    values = layer.values[:, *part]
    as_stored = raster.scales is None and raster.offsets is None and not raster.source.activation
    stats = RasterStats(
        as_labels=bool(layer.masks),
        as_stored=as_stored,
        is_plain_integer=as_stored and not layer.masks and values.dtype.kind != "f",
        has_palette=bool(raster.palette),
        is_coloured=bool(raster.colour_bands),
        lossy=raster.lossy,
        top_marker=top_marker(raster),
        nodata=tuple(sorted(raster.nodata[0])) if raster.nodata else (),
        marked=count(layer.marked, part, area),
    )
    if raster.zero_is_nodata and not raster.source.nodata_means:
        stats.zero_as_nodata = bool(inside(values == 0, _shown(layer, part)).any())
    if raster.lossy:
        shown = _shown(layer, part)
        stats.greys = int(np.count_nonzero(inside((values >= GREYS[0]) & (values < GREYS[1]), shown)))
        stats.whites = int(np.count_nonzero(inside(values >= LOSSY_CUT, shown)))
    return stats


def add_labels(stats: RasterStats, layer: RasterTile, part: Part, is_listed: bool) -> None:
    """`is_listed` says that the config lists the buildings' labels."""
    stats.is_listed = is_listed
    values, shown = layer.values[:, *part], _shown(layer, part)
    buildings = reduce(np.logical_or, (mask[part] for mask in without_shared(layer.masks)))
    building_pixels = int(np.count_nonzero(buildings))
    stats.shown = buildings.size if shown is None else int(np.count_nonzero(shown))
    has_background = building_pixels < stats.shown
    if is_listed and not has_background and len(layer.masks) > 1:  # the classes may include the background
        has_background = bool(inside(values == 0, shown).any())
    if has_background or building_pixels:
        stats.low, stats.high = float(not has_background), float(building_pixels > 0)
    stats.likely = building_pixels
    if is_listed or stats.lossy or len(values) > 1:
        unlisted = inside(values != 0, shown)
        nonzero = int(np.count_nonzero(unlisted))
    else:  # every nonzero value is a building
        unlisted, nonzero = buildings[None], building_pixels
    stats.zeros = stats.shown * len(values) - nonzero
    if is_listed:
        unlisted &= ~buildings
        nonzero = int(np.count_nonzero(unlisted))
    if nonzero:
        first = values.flat[unlisted.argmax()]
        is_first = values == first
        is_first &= unlisted
        stats.values = (float(first),)
        if np.count_nonzero(is_first) < nonzero:
            found = values[unlisted]
            found = np.unique(found[np.append(True, found[1:] != found[:-1])])  # one pixel of each run
            stats.values = end_values(map(float, (*found[:END_VALUES], *found[-END_VALUES:])))


def add_scores(stats: RasterStats, histograms: Sequence[ScoreHistogram], scaling: Scaling) -> None:
    """The tallies, all of one band, already hold its distinct scores."""
    ends: set[float] = set()
    for histogram in histograms:
        ends.update(*histogram.scores[:END_VALUES].tolist(), *histogram.scores[-END_VALUES:].tolist())
    if infinities := ends & {-math.inf, math.inf}:
        stats.infinities = end_values([*stats.infinities, *infinities])
    if not (scores := list(filter(math.isfinite, ends))):
        return
    stats.low, stats.high = min(stats.low, *scores), max(stats.high, *scores)
    stored = [(score * scaling.divisor - scaling.offset) / scaling.scale for score in scores]
    if np.dtype(scaling.dtype).kind != "f":
        stored = np.rint(stored).tolist()
    elif not stats.as_stored:
        stored = np.round(stored, 6).tolist()  # undoing the scale leaves a rounding error
    stats.values = end_values([*stats.values, *stored])


def add_low_scores(stats: RasterStats, histograms: Sequence[ScoreHistogram], divisor: int) -> None:
    """Count the stored ones and the higher values, in all and on buildings."""
    for histogram in histograms:
        from_one, from_two = histogram.at_or_above(np.array([1, 2]) / divisor).tolist()
        stats.ones += sum(from_one) - sum(from_two)
        stats.building_ones += from_one[1] - from_two[1]
        stats.higher += sum(from_two)
        stats.building_higher += from_two[1]


def logit_range(layer: RasterTile, part: Part, area: np.ndarray | None) -> tuple[float, ...]:
    """An activation can't be undone, so the lowest and highest stored values come from the pixels."""
    values = layer.values[:, *part]
    shown = _shown(layer, part) if area is None else inside(area[part], _shown(layer, part))
    if shown is not None:
        values = values[:, shown]
    return end_values((float(values.min()), float(values.max()))) if values.size else ()


def _shown(layer: RasterTile, part: Part) -> np.ndarray | None:
    """The pixels whose stored value counts."""
    valid = None if layer.valid is None else layer.valid[part]
    return valid if layer.marked is None else inside(~layer.marked[part], valid)
