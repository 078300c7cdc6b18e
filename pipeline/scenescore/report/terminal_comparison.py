"""A comparison of runs as tables for a terminal."""

from collections.abc import Iterator
from typing import Any

from scenescore.errors import printable
from scenescore.metrics import AnyMetrics
from scenescore.report.phrases import APART
from scenescore.report.text import Row, interval_text, number, short, text_table
from scenescore.results.metric_names import METRICS
from scenescore.stats.bootstrap import DECIMALS
from scenescore.stats.dominance import TOLERANCE

MOST_SCENES = 3
_DIGITS = 4
METRIC_NAMES = {path: metric.name for path, metric in METRICS.items()}


def comparison_text(comparison: dict[str, Any]) -> str:
    blocks = []
    for view in comparison["views"]:
        overall = {name: both[view] for name, both in comparison["overall"].items()}
        metrics = worth_showing(list(overall.values()))
        if len(overall) > 2:
            rows = [
                [short(name), *(number(values[m], _DIGITS) for m in metrics)]
                for name, values in overall.items()
            ]
            blocks.append(
                f"{view.capitalize()} view\n{text_table([['', *(METRIC_NAMES[m] for m in metrics)], *rows])}"
            )
        blocks += ["\n".join(_pair_lines(pair, view, metrics)) for pair in comparison["pairs"]]
    return printable("\n\n".join([*blocks, APART] if len(comparison["views"]) > 1 else blocks))


def dominance_text(pair: dict[str, Any], view: str) -> str:
    leader, curves = pair[view]["dominance"], "ROC and PR curves" if view == "pixel" else "PR curves"
    if leader is None:
        return "There are no curves to compare."
    if leader == "equal":
        return f"The {curves} are the same, to within {TOLERANCE:.1%} of the truth."
    if leader == "neither":
        return f"The {curves} cross, so which run is better depends on the threshold."
    subject = "ROC and PR curves are" if view == "pixel" else "PR curve is"
    return f"{pair[leader]} dominates: its {subject} nowhere lower."


def difference_texts(entry: AnyMetrics) -> tuple[str, str]:
    """A difference and its interval, with more digits where it would look like 0 and isn't."""
    if (gap := entry["difference"]) is None:
        return "–", "–"
    style = f"+z.{DECIMALS if gap and not round(gap, _DIGITS) else _DIGITS}f"
    return f"{gap:{style}}", interval_text(entry["interval"], style)


def worth_showing(runs: list[AnyMetrics]) -> list[str]:
    """With one IoU threshold the mean AP repeats the AP."""
    repeats = all(run.get("mean_average_precision") == run["average_precision"] for run in runs)
    defined = [metric for metric in runs[0] if any(run[metric] is not None for run in runs)]
    return [metric for metric in defined if not (repeats and metric == "mean_average_precision")]


def _pair_lines(pair: dict[str, Any], view: str, metrics: list[str]) -> Iterator[str]:
    compared, names = pair[view], [short(pair["baseline"]), short(pair["other"])]
    rows: list[Row] = [["", *names, "difference", "95% interval", ""]]
    for metric in metrics:
        entry = compared["differences"][metric]
        sides = [number(entry[side], _DIGITS) for side in ("baseline", "other")]
        rows.append([METRIC_NAMES[metric], *sides, *difference_texts(entry), entry["verdict"] or ""])
    yield f"{view.capitalize()} view: {pair['other']} against {pair['baseline']}"
    yield text_table(rows)
    if reason := compared["interval_basis"]["reason"]:
        yield f"No intervals: {reason}."
    yield dominance_text(pair, view)
    if buildings := compared.get("buildings"):
        counts = "{gained:,} gained, {lost:,} lost, {both:,} found by both, {neither:,} by neither"
        yield f"Buildings: {counts.format(**buildings)}"
    if compared["scenes"]:
        yield "Scenes that moved most:"
    for scene in compared["scenes"][:MOST_SCENES]:
        changes = [
            f"{METRIC_NAMES.get(key, key)} {number(before)} to {number(scene['other'][key])}"
            for key, before in scene["baseline"].items()
            if before != scene["other"][key]
        ]
        yield f"  {short(scene['scene'])}: {', '.join(changes)}"
