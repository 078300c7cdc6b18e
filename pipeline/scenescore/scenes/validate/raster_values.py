"""Checks of a raster's labels, lossy compression and fill values, from the files' statistics alone."""

import math
from collections.abc import Iterator, Sequence

from msgspec import Struct

from scenescore.config.schema import Source
from scenescore.errors import InputError, listing
from scenescore.pixel.units import BYTE_MOST, PERCENT_MOST
from scenescore.scenes.labels import lossy_labels_error
from scenescore.scenes.validate.raster_stats import FEW_VALUES, TOPS_OF_SCALES, RasterStats, end_values

FILL_VALUES = frozenset(
    {-1, -99, -128, -999, -9999, -32767, -32768, -99999, -999999, 255, 999, 9999, 32767, 65535, 99999}
)
BYTE_FILLS = (127, 254, 255)
HUGE = 1e9  # the extremes of 32-bit types are fill values too
FROM_ZERO = ". If the ids count from 0, add 1 to every value, since 0 is always background"
BY_255 = "`scale: 0.003921568627451` if the scores are value / 255"


class RasterFile(Struct, frozen=True):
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
