"""Checks that a raster's values have one reading. Each is a pure function of the files' statistics."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from scenescore.config.schema import Source
from scenescore.errors import InputError, listing
from scenescore.pixel.units import BYTE_MOST, DEFAULT_THRESHOLD, PERCENT_MOST, Units
from scenescore.scenes.labels import lossy_labels_error
from scenescore.scenes.validate.raster_stats import FEW_VALUES, TOPS_OF_SCALES, RasterStats, end_values

# Integer scores that never pass this are more likely class numbers or ids.
MOST_CLASS_NUMBER = 32
FILL_VALUES = frozenset(
    {-1, -99, -128, -999, -9999, -32767, -32768, -99999, -999999, 255, 999, 9999, 32767, 65535, 99999}
)
BYTE_FILLS = (127, 254, 255)
HUGE = 1e9  # the extremes of 32-bit types are fill values too
FROM_ZERO = ". If the ids count from 0, add 1 to every value, since 0 is always background"
ONE_AS_BACKGROUND = ", and add `nodata: 1` with `nodata_means: background` to ids whose background is 1"
BY_255 = "`scale: 0.003921568627451` if the scores are value / 255"


@dataclass(frozen=True)
class RasterFile:
    """A raster file in one role."""

    path: str
    role: str
    source: Source  # as the config gives it, perhaps a pattern
    stats: RasterStats


def label_errors(files: Sequence[RasterFile]) -> Iterator[InputError]:
    """For the files of one input. More pixels never clear these faults, so a scan may stop at the first."""
    role, source, is_listed = files[0].role, files[0].source, files[0].stats.is_listed
    exact = [file for file in files if file.stats.values and not (file.stats.lossy and file.stats.as_labels)]
    if not exact:
        return
    nonzero = [value for value in end_values(v for file in exact for v in file.stats.values) if value]
    shown = listing((f"{value:g}" for value in nonzero), 6)
    path = max(exact, key=lambda file: (len(file.stats.values), file.stats.values[-1], file.path)).path
    any_nonzero = files[0].stats.as_labels and not is_listed and source.values is None
    meaning = "building" if role in ("prediction", "truth") else "inside"
    zeros = [file.path for file in files if file.stats.zero_as_nodata and meaning == "building"]
    if any_nonzero and source.kind != "instances" and len(nonzero) > 1:
        ids = ", set `kind: instances` if each value is one object" if meaning == "building" else ""
        yield InputError(
            path,
            f"the {role} holds several nonzero values ({shown}), and each may mean {meaning} or not",
            f"list those that do under `values` (or say `values: nonzero`){ids}, and name an unlabelled "
            "value under `nodata`",
        )
    elif any_nonzero and nonzero[0] < 0:
        label = f"{nonzero[0]:.12g}"
        other = f"`values: [{label}]`" if source.kind != "instances" else "`values: nonzero`"
        lowest = min(exact, key=lambda file: (file.stats.values[0], file.path))
        yield InputError(
            lowest.path,
            f"the {role} holds {label}, and a negative value more often means unlabelled than {meaning}",
            f"give it {_nodata_key(lowest, nonzero[0])} if it does (with `nodata_means: background` if it is "
            f"the background), or else {other}{FROM_ZERO if source.kind == 'instances' else ''}",
        )
    elif zeros and source.kind != "instances" and len(nonzero) > (0 if is_listed else 1):
        yield InputError(
            min(zeros),
            f"its nodata is 0, and beside values such as {shown} its zeros may be background or gaps",
            f"give the {role} `nodata: none` to score them as background, or `nodata: 0` to ignore them",
        )


def _nodata_key(file: RasterFile, fill: float) -> str:
    """The key replaces the file's markers, so it has to repeat them."""
    kept = file.stats.nodata
    words = [f"{value:.12g}".replace("inf", ".inf") for value in (*kept, fill)]
    return f"`nodata: [{', '.join(words)}]`" if kept else f"`nodata: {words[0]}`"


def lossy_errors(files: Sequence[RasterFile]) -> Iterator[InputError]:
    highest = max((file.stats.values[-1] for file in files if file.stats.values), default=0)
    for file in files:
        stats = file.stats
        if not stats.lossy:
            continue
        is_mask = stats.whites > 0 and stats.greys <= stats.whites / 8
        if stats.as_labels and stats.values and stats.high >= 0 and not is_mask:
            # A building just outside the scored window leaves faint ringing in it.
            if stats.greys or not any(other.stats.whites for other in files):
                yield lossy_labels_error(file.path)
        elif stats.is_plain_integer and not file.source.kind and highest == 1 and 1 in stats.values:
            yield lossy_labels_error(file.path)
        elif not stats.as_labels and is_mask and not file.source.kind and len(stats.values) > 2:
            yield InputError(
                file.path,
                "it looks like a mask whose lossy compression (JPEG or the like) added values near 0 and 255",
                "give the prediction `kind: labels` to read it as a mask, or `kind: scores` to rank them",
            )


def fill_errors(files: Sequence[RasterFile]) -> Iterator[InputError]:
    """A value far from all the others is likelier an undeclared nodata than a score or an id."""
    files = [
        file
        for file in files
        if (file.stats.values or file.stats.infinities)
        and (not file.stats.as_labels or file.source.kind == "instances")
    ]
    # A file may hold little but fill, and then only the other files show what is usual.
    pooled = end_values(value for file in files if file.stats.is_plain_integer for value in file.stats.values)
    for file in files:
        fill = _infinite_fill(file) or _fill_value(file, file.stats.values)
        if fill is None and file.stats.is_plain_integer:
            fill = _fill_value(file, pooled) or _byte_fill(file, pooled)
            fill = fill if fill in file.stats.values else None
        if fill is None:
            continue
        cause = f"it holds {fill:.12g}, far from the other values, so that may mean no data"
        fix = (
            f"give the {file.role} {_nodata_key(file, fill)} if it means no data (with `nodata_means: "
            "background` if it means no building), "
        )
        if fill in BYTE_FILLS and not file.stats.as_labels and file.stats.as_stored:
            yield InputError(
                file.path, cause, f"{fix}`values: nonzero` if all but 0 are buildings, or {BY_255}"
            )
        else:
            yield InputError(file.path, cause, f"{fix}or `nodata: none` if it is a value like the others")


def _infinite_fill(file: RasterFile) -> float | None:
    """Logits may be infinite, but probabilities can't."""
    stats = file.stats
    in_range = stats.low >= -0.001 and stats.high <= 1.001
    return stats.infinities[-1] if stats.infinities and in_range and file.source.nodata != "none" else None


def _byte_fill(file: RasterFile, pooled: Sequence[float]) -> float | None:
    """Graded scores that fill an area at the top of the scale also take the values just under it."""
    below = [value for value in pooled if value < BYTE_MOST - 1]
    if file.source.nodata == "none" or pooled[-1] > BYTE_MOST or len(pooled) <= FEW_VALUES:
        return None
    is_apart = below[-1] < 0.85 * BYTE_MOST and file.stats.is_graded and file.stats.runs.top_pixels >= 256
    return file.stats.values[-1] if is_apart else None


def _fill_value(file: RasterFile, values: Sequence[float]) -> float | None:
    if not values:
        return None
    source, low, high = file.source, values[0], values[-1]
    if high in BYTE_FILLS and list(values[:-1]) in ([0, 1], [1]) and not file.stats.as_labels:
        # `nodata: none` doesn't say whether 1 is a building or the lowest score.
        return high if file.stats.as_stored and source.kind != "scores" else None
    if source.nodata == "none":
        return None
    if source.activation:  # only the range of the logits is known
        return next((end for end in (low, high) if _is_fill(end) and 999 <= abs(end) < math.inf), None)
    if len(values) == 1:
        return low if _is_fill(low) and low < -1 else None
    if _is_fill(low) and low < 0 and values[1] - low >= (1 if low == -1 else max(high - values[1], -low / 2)):
        return low if low < -1 or file.stats.low < 0 else None
    below = values[-2]
    if not _is_fill(high) or high < 0 or (below == 0 and high in TOPS_OF_SCALES):
        return None
    if file.stats.as_labels:
        return high if below < high / 2 else None
    if high == BYTE_MOST:
        graded = len(values) > FEW_VALUES + 1 or below == PERCENT_MOST or not below.is_integer()
        return high if below <= PERCENT_MOST and graded and _is_off_scale(file) else None
    in_smaller_units = below <= BYTE_MOST or (below <= 10_000 < high and len(values) > FEW_VALUES)
    return high if (in_smaller_units or high >= HUGE > 1000 * below) and _is_off_scale(file) else None


def _is_fill(value: float) -> bool:
    return value in FILL_VALUES or abs(value) >= HUGE


def _is_off_scale(file: RasterFile) -> bool:
    """Whether no scale brings the file's highest value to 1 or under."""
    return file.stats.as_stored or file.stats.high > 1.001


def kind_errors(files: Sequence[RasterFile]) -> Iterator[InputError]:
    """For all the run's predictions, since a file of low scores is told from labels by the other files."""
    scored = [file for file in files if not file.stats.as_labels and file.stats.values]
    pooled = end_values(value for file in scored if file.stats.as_stored for value in file.stats.values)
    any_graded = any(file.stats.is_graded and not file.stats.has_few_values for file in scored)
    for file in scored:
        stats = file.stats
        if file.source.kind or not stats.as_stored or not stats.is_whole or stats.values[0] < 0:
            continue
        high, shown = stats.values[-1], listing((f"{value:g}" for value in stats.values), 6)
        if not stats.has_few_values:
            shown = f"{stats.values[0]:g} to {high:.12g}"
        if pooled[-1] > MOST_CLASS_NUMBER and stats.is_plain_integer and _is_mask_among_scores(stats):
            yield InputError(
                file.path,
                f"it holds only {shown}, and its ones lie on buildings as a mask's do, while other files' "
                f"scores reach {pooled[-1]:g}",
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
                f"its values ({shown}) look like class labels or object ids, which can't be ranked as scores",
                "list the buildings' labels under the prediction's `values`, or give it `kind: instances` "
                "if each value is one object, or `kind: scores` if they are scores. Name any value that "
                f"means no data under `nodata`{ONE_AS_BACKGROUND if stats.values[0] == 1 else ''}",
            )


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

    Clouds cover buildings as often as other ground, and a mask of water leaves the lowest scores in view.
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
