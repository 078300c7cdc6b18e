"""Checks that a prediction which is read as scores holds no class labels or object ids."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from scenescore.errors import InputError, listing
from scenescore.pixel.units import BYTE_MOST, PERCENT_MOST
from scenescore.scenes.validate.raster_stats import FEW_VALUES, RasterStats, end_values
from scenescore.scenes.validate.raster_values import RasterFile

# Integer scores that never pass this are more likely class numbers or ids.
MOST_CLASS_NUMBER = 32
ONE_AS_BACKGROUND = ", and add `nodata: 1` with `nodata_means: background` to ids whose background is 1"


def kind_errors(files: Sequence[RasterFile]) -> Iterator[InputError]:
    """For all the run's predictions, since a file of low scores is told from labels by the other files."""
    scored = [file for file in files if not file.stats.as_labels and file.stats.values]
    pooled = end_values(value for file in scored if file.stats.as_stored for value in file.stats.values)
    any_graded = any(file.stats.is_graded and not file.stats.has_few_values for file in scored)
    for file in scored:
        stats = file.stats
        if file.source.kind or not stats.as_stored or not stats.is_whole or stats.values[0] < 0:
            continue
        high = stats.values[-1]
        if pooled[-1] > MOST_CLASS_NUMBER and stats.is_plain_integer and _is_mask_among_scores(stats):
            yield InputError(
                file.path,
                f"it holds only {_shown(stats)}, and its ones lie on buildings as a mask's do, while other "
                f"files' scores reach {pooled[-1]:g}",
                "give this file an entry of its own with `values: 1` if 1 means building, or give the "
                "prediction `kind: scores` if these are low scores",
            )
        elif (
            (high > 1 and pooled[-1] <= MOST_CLASS_NUMBER)
            or (stats.has_palette and 3 <= len(stats.values) <= FEW_VALUES and high > MOST_CLASS_NUMBER)
            or (
                _fills_areas(stats, any_graded)
                and (_holds_ids(stats) or _holds_codes(stats, pooled, any_graded))
            )
        ):
            yield InputError(
                file.path,
                f"its values ({_shown(stats)}) look like class labels or object ids, which can't be ranked "
                "as scores",
                "list the buildings' labels under the prediction's `values`, or give it `kind: instances` "
                "if each value is one object, or `kind: scores` if they are scores. Name any value that "
                f"means no data under `nodata`{ONE_AS_BACKGROUND if stats.values[0] == 1 else ''}",
            )


def _shown(stats: RasterStats) -> str:
    if stats.has_few_values:
        return listing((f"{value:g}" for value in stats.values), 6)
    return f"{stats.values[0]:g} to {stats.values[-1]:.12g}"


def _is_mask_among_scores(stats: RasterStats) -> bool:
    """Faint scores rise toward a building, whereas a class map's higher labels lie elsewhere."""
    if stats.values[-1] > FEW_VALUES or not stats.ones:
        return False
    return (
        stats.building_ones >= stats.ones / 2
        and stats.building_higher <= stats.higher / 4
        and (stats.ones >= FEW_VALUES)
    )


def _fills_areas(stats: RasterStats, any_graded: bool) -> bool:
    """Whether its values lie in flat patches. Beside graded files, a few pixels are too little to go by."""
    found = stats.footprints
    if found is None or stats.is_graded or (any_graded and stats.runs.nonzero < 32):
        return False
    return len(found.values) < 4 or found.nested + found.thin <= 0.6 * len(found.values)


def _holds_ids(stats: RasterStats) -> bool:
    """Ids fill one patch each. So do objects' scores, but those follow no order and reach high."""
    found = stats.footprints
    if found is None or len(found.values) < 4 or len(found.scattered) > len(found.values) / 4:
        return False
    steps = [b - a for a, b in pairwise(found.values)]
    in_turn = max(steps) - min(steps) <= 1 or (len(steps) >= 7 and sum(steps) <= 2.5 * len(steps))
    in_order = found.in_scan_order and len(found.values) >= 6
    return in_turn or in_order or not BYTE_MOST / 2 < stats.values[-1] <= BYTE_MOST


def _holds_codes(stats: RasterStats, pooled: Sequence[float], any_graded: bool) -> bool:
    """A few values that are far apart, as 0, 76 and 150 in a grey class map or 0 and 127 in a mask."""
    found, values = stats.footprints, stats.values
    if found is None or len(values) < 2 or values[-1] <= MOST_CLASS_NUMBER:
        return False
    if not stats.has_few_values or values[-1] - values[0] < 2 * len(values):
        return False
    if len(pooled) > FEW_VALUES and not any_graded:
        return False  # a score for each object
    # Objects' scores tie only near the top, whereas a class recurs anywhere.
    recurs = len(values) > 2 and any(value < 0.9 * BYTE_MOST for value in found.scattered)
    nonzero = [value for value in pooled if value]
    is_dim = len(nonzero) <= 4 and 1 < nonzero[0] <= 128 and nonzero not in ([PERCENT_MOST], [128])
    return recurs or (is_dim and (len(values) > 2 or values[0] == 0))
