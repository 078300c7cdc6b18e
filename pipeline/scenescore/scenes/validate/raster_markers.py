"""Checks that a raster's nodata, NaN or transparency hides neither its buildings nor its background."""

import math
from collections.abc import Iterator, Sequence

from scenescore.errors import InputError
from scenescore.pixel.units import BYTE_MOST, DEFAULT_THRESHOLD, Units
from scenescore.scenes.validate.raster_stats import RasterStats
from scenescore.scenes.validate.raster_values import FROM_ZERO, HUGE, RasterFile


def hidden_building_errors(files: Sequence[RasterFile]) -> Iterator[InputError]:
    """For the files of one input: markers that may stand for its buildings or its highest scores."""
    highest = {file.stats.values[-1] for file in files if file.stats.values}
    any_building = any(file.stats.high > 0 for file in files)
    # A file that shows buildings beside its markers proves that they mark something else.
    proven = {file.stats.top_marker for file in files if file.stats.marked and _shows_buildings(file.stats)}
    for file in files:
        stats, top = file.stats, file.stats.top_marker
        if not _is_unexplained(file) or stats.is_listed:
            continue
        below = stats.values[-1] if stats.values else 0
        on_buildings = stats.marked_buildings > stats.marked / 2
        if top is None:
            if file.role in ("aoi", "ignore") and stats.high == 0 and not any_building:
                yield _empty_area_error(file)
                continue
            likely = on_buildings or (file.role == "truth" and stats.has_holes and not any_building)
            hides = stats.high == 0 and likely and None not in proven
        elif stats.high == -math.inf:  # it is all nodata
            hides = top in highest
        elif stats.high == 0:
            likely = stats.has_holes or on_buildings or not (any_building or file.role == "prediction")
            hides = top in highest or (likely and top not in proven)
        elif stats.as_labels:
            hides = file.source.kind == "instances" and below == top - 1 and stats.has_holes
        else:
            # Saturated pixels lie among high scores, whereas a cloud's edge crosses any.
            are_peaks = stats.runs.peaks > stats.runs.holes / 3
            saturates = below < top and (
                (are_peaks and (below >= 0.99 * top or on_buildings))
                or (below >= 0.9 * top and stats.marked_buildings > 0.9 * stats.marked and stats.has_holes)
            )
            hides = saturates or (on_buildings and not _shows_buildings(stats) and top not in proven)
        if hides:
            yield _hidden_building_error(file, below)


def _hidden_building_error(file: RasterFile, below: float) -> InputError:
    is_area = file.role in ("aoi", "ignore")
    what = "its inside" if is_area else "its buildings"
    gaps = f"`nodata_means: {'background' if is_area else 'ignore'}`"
    marker = file.stats.top_marker or max(file.stats.nodata, default=0)
    if not 0 < marker < HUGE:
        cause = "it holds only zeros, so its nodata, NaN or transparency may be the buildings"
        return InputError(file.path, cause, f"write the buildings as 1, or give it {gaps} if those are gaps")
    return InputError(
        file.path,
        f"its nodata is {marker:g}, which may also be the value of "
        f"{what if file.stats.as_labels or not below else 'its highest scores'}",
        f"give the {file.role} `nodata: none` if {marker:g} is a value, or {gaps} if it marks gaps",
    )


def _empty_area_error(file: RasterFile) -> InputError:
    fix = "give it `values: 0` if the zeros are inside, or `nodata_means: background` if nothing is"
    if file.role == "ignore":
        fix = f"{fix}, or `nodata_means: ignore` if the pixels under nodata are to be ignored"
    return InputError(file.path, f"the `{file.role}` mask holds only zeros and nodata, so it is empty", fix)


def _shows_buildings(stats: RasterStats) -> bool:
    if stats.as_labels or not stats.values or stats.top_marker is None:
        return stats.high > 0
    return stats.values[-1] == 1 or stats.values[-1] >= stats.top_marker / 2


def _is_unexplained(file: RasterFile) -> bool:
    """Whether markers hide pixels, and the config doesn't say what they mean."""
    stated = file.source.nodata_means or not isinstance(file.source.nodata, str)
    return file.stats.marked > 0 and not stated


def hidden_background_errors(files: Sequence[RasterFile], units: Units) -> Iterator[InputError]:
    """Markers that may stand for the background. In `aoi` and `ignore` they do so anyway."""
    # A file that shows background beside its markers suggests that they mark gaps in its neighbours too.
    proven = {
        (file.role, file.source.path)
        for file in files
        if file.stats.marked and file.stats.low < _middle(file.stats, units) / 2
    }
    for file in files:
        stats = file.stats
        if file.role not in ("prediction", "truth") or stats.low == math.inf:
            continue
        middle = _middle(stats, units)
        if file.source.nodata_means == "background" and stats.marked and middle == 0:
            yield InputError(
                file.path,
                f"`nodata_means: background` gives a score of 0, which isn't the lowest of {units.span}",
                "give the prediction the `activation` or `scale` that makes its scores 0 to 1",
            )
        if _has_object_zero(file):
            yield InputError(
                file.path,
                "its nodata is the background, so its few zeros may be an object",
                f"give the {file.role} `values: nonzero` if they are background too{FROM_ZERO}",
            )
        is_sliver = not stats.has_holes and (file.role, file.source.path) in proven
        only_buildings = stats.low >= middle and not is_sliver
        if _is_unexplained(file) and (only_buildings or _shows_islands(stats, middle, units)):
            shown = "buildings" if stats.as_labels or stats.low == stats.high else "likely buildings"
            yield InputError(
                file.path,
                f"it shows little but {shown}, so its {stats.marked:,} pixels of nodata, NaN or "
                "transparency may be the background",
                f"give the {file.role} `nodata_means: background` if they are, or `nodata_means: ignore` "
                "if they are gaps",
            )


def _middle(stats: RasterStats, units: Units) -> float:
    if stats.as_labels or units.from_0_to_1:
        return DEFAULT_THRESHOLD
    return 0 if units.span.low[0] < 0 else units.span.high[0] / 2


def _has_object_zero(file: RasterFile) -> bool:
    source, stats = file.source, file.stats
    if source.kind != "instances" or source.nodata_means != "background" or source.values:
        return False
    return min(stats.nodata, default=0) < 0 and 0 < stats.zeros < min(stats.marked, stats.likely)


def _shows_islands(stats: RasterStats, middle: float, units: Units) -> bool:
    """Whether the markers surround the buildings, as where scores were kept only above a low cut.

    Clouds cover buildings as often as other land, and a mask of water leaves the lowest scores in view.
    """
    if not stats.has_holes or stats.marked < stats.shown / 3 or stats.high < middle:
        return False
    if stats.as_labels:
        lacks_background = not stats.zeros and stats.likely > stats.shown / 2 and stats.marked > stats.shown
    elif units.from_0_to_1:
        is_dense = stats.likely > stats.shown / 4 or (stats.low >= 0.05 and stats.marked > stats.shown)
        lacks_background = stats.low >= 0.99 / BYTE_MOST and is_dense
    else:
        lacks_background = stats.low >= middle / 10 and stats.marked > stats.shown
    return lacks_background and stats.marked_buildings / stats.marked < stats.likely / max(stats.shown, 1) / 2
