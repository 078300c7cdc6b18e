"""What `scenescore tune` found, for a terminal."""

import shlex

from scenescore.report.terminal.plan import read_as_text
from scenescore.report.text import Row, rate_text, text_table
from scenescore.report.thresholds import threshold_text
from scenescore.results.tuning import Tuning
from scenescore.stats.tuning import Setting

_KEYS, _COUNTS, _RATES = (
    ("threshold", "min_detection_area", "min_score"),
    ("tp", "fp", "fn"),
    ("precision", "recall", "f1"),
)


def tuning_text(tuning: Tuning) -> str:
    best, current, tried = tuning["best"], tuning["current"], tuning["by_threshold"]
    header = ["", *_KEYS, "TP", "FP", "FN", "precision", "recall", "F1"]
    rows = [header, *([_row("as configured", current)] if current else []), _row("best", best)]
    lines = [read_as_text(tuning["read_as"]), "", text_table(rows)]
    if not current:
        lines.append("The config sets no `object.threshold`, so it has no counts of its own.")
    if len(tried) > 1:
        low, high = (_value(setting["threshold"]) for setting in (tried[0], tried[-1]))
        lines.append(f"Searched {len(tried)} thresholds from {low} to {high}.")
    if tuning["at_edge"]:
        lines.append("The best threshold is at the edge of the search; look beyond it with --threshold.")
    lines += [
        "",
        "These settings are tuned on this data, so their F1 here is optimistic. Score the test set with:",
        "  " + " ".join(f"--set {shlex.quote(setting)}" for setting in tuning["settings"]),
    ]
    return "\n".join(lines)


def _row(name: str, setting: Setting) -> Row:
    values: dict = dict(setting)
    keys, counts = (_value(values[key]) for key in _KEYS), (f"{values[key]:,}" for key in _COUNTS)
    return [name, *keys, *counts, *(rate_text(values[key]) for key in _RATES)]


def _value(value: float | None) -> str:
    return "–" if value is None else threshold_text(value)
