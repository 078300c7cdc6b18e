"""The sentences that the terminal and the pages share."""

import json
import re

from scenescore.config.gates import parse_gate
from scenescore.errors import listing
from scenescore.metrics import AnyMetrics
from scenescore.report.text import NAME_WIDTH, percent, short
from scenescore.results.metric_names import length_unit

MOST_INPUTS = 12
MOST_FAILING = 8
OF_SAMPLE = (
    "All that follows is unweighted: it describes the sample's cells, and not the population that they "
    "were drawn from."
)
APART = "Pixels and objects are different things to count, so the two views' metrics can't be compared."
POOLED = {
    "pixel": "Counts, rates and curves pool the classes, a pixel counting once for each; AP is their mean.",
    "object": "Counts, rates and curves pool the classes; AP is their mean.",
}
ONE_THRESHOLD = "A mask has one threshold, so its ROC AUC and AP only restate these counts."


def read_as_lines(read_as: AnyMetrics) -> list[tuple[str, str]]:
    """A label and a phrase for each input, and for the pairing."""
    lines = [(reading["role"], _reading_text(reading)) for reading in read_as["inputs"][:MOST_INPUTS]]
    if (more := len(read_as["inputs"]) - MOST_INPUTS) > 0:
        lines.append(("", f"and {more:,} more in summary.json"))
    return [*lines, ("paired by", listing(read_as["paired_by"], 3))]


def file_name(path: str) -> str:
    """A file's name with its folder, which often tells a model's output from another's."""
    return "/".join(path.replace("\\", "/").split("/")[-2:])


def _reading_text(reading: AnyMetrics) -> str:
    parts = [reading["kind"] if reading["shapes"] is None else f"{reading['shapes']:,} {reading['kind']}"]
    if reading["units"]:
        parts.append(reading["units"])
    if reading["kind"] in ("outlines", "boxes", "points") and reading["role"] == "prediction":
        parts.append(f"scores from `{reading['score_column']}`" if reading["score_column"] else "no scores")
    if "shift" in reading:
        east, north = reading["shift"]
        parts.append(f"moved {step_text(east, north, reading['shift_unit'])}")
    markers, ignored = listing(reading["ignores"], 4), reading["ignored_pixels"]
    if ignored:
        share = percent(ignored / reading["pixels"])
        parts.append(f"{ignored:,} pixels ({share}) ignored as {markers or 'outside the file'}")
    elif ignored == 0:
        parts.append("no pixel ignored")
    elif markers:
        parts.append(f"ignoring {markers}")
    return f"{short(file_name(reading['path']), 2 * NAME_WIDTH)}: {', '.join(parts)}"


def step_text(east: float, north: float, unit: str) -> str:
    words = ("east", "west", "north", "south") if unit == "m" else ("right", "left", "up", "down")
    steps = enumerate((east, north))
    return " and ".join(f"{abs(step):.2f} {unit} {words[2 * axis + (step < 0)]}" for axis, step in steps)


def coverage_text(metrics: AnyMetrics) -> str:
    """A sentence on the coverage, or "" if the prediction has a value on all the truth."""
    coverage = metrics.get("coverage")
    if coverage is None or coverage == 1:
        return ""
    return f"Coverage {percent(coverage)}: the rest of the truth lies under the prediction's nodata, unscored"


def compared_shapes(metrics: AnyMetrics) -> str:
    return {"box": "boxes", "mask": "masks", "point": "points"}.get(metrics["geometry"], "outlines")


def criterion(overall: AnyMetrics) -> str:
    """What a match needs, at the first threshold."""
    point = overall["at"][0]
    if iou := point["iou_threshold"]:
        return f"IoU {iou:g}"
    return f"centroid distance {point['max_distance']:g} {length_unit(overall)}"


def gate_outcome(line: AnyMetrics) -> str:
    """What a gate found. With `*` it names the worst few that fail."""
    if not (members := line.get("members")):
        return f"it is {gate_value(line)}"
    judged, failed, left_out = members["judged"], members["failed"], members["left_out"]
    if failed:
        worst = list(members["worst"].items())[:MOST_FAILING]
        named = [
            f"{short(name, NAME_WIDTH)} is {gate_value({**line, 'value': value})}" for name, value in worst
        ]
        more = f" and {failed - len(named):,} more" * (failed > len(named))
        text = f"it fails for {failed:,} of {judged:,}: {', '.join(named)}{more}"
    elif judged:
        text = f"it holds for {judged:,} of {judged:,}, and the worst is {gate_value(line)}"
    else:
        text = "none has a value to judge"
    side = "with" if parse_gate(line["line"]).path[-1] == "clean" else "without"
    return text + f"; {left_out:,} {side} buildings left out" * bool(left_out)


def gate_value(line: AnyMetrics) -> str:
    """A gate's value to six digits, or in full if rounding would make it equal its bound."""
    if not isinstance(value := line["value"], float):
        return json.dumps(value)
    bounds = map(float, re.findall(r"-?\d*\.?\d+(?:e-?\d+)?", line["line"]))
    return repr(value) if float(f"{value:.6g}") in set(bounds) - {value} else f"{value:.6g}"
