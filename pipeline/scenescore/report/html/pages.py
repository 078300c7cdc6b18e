"""Rendering self-contained pages: they load nothing, and only their own script and style may run."""

import base64
import hashlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import msgspec
import numpy as np
from markupsafe import Markup

from scenescore.errors import NO_OBJECT_ROC
from scenescore.metrics import AnyMetrics
from scenescore.palette import LINE_COLOURS, OUTCOME_COLOURS
from scenescore.report import series
from scenescore.report.comparison_phrases import (
    difference_texts,
    dominance_text,
    worth_showing,
)
from scenescore.report.html.object_errors import AREA_UNITS
from scenescore.report.html.pictures import Errors
from scenescore.report.html.script_data import NAME_LENGTH, chart_data, curve_data, listed_sets, view_data
from scenescore.report.phrases import (
    APART,
    ONE_THRESHOLD,
    compared_shapes,
    coverage_text,
    criterion,
    read_as_lines,
)
from scenescore.report.text import number, percent, short, significant
from scenescore.report.thresholds import ShortThresholds
from scenescore.results.metric_names import METRICS
from scenescore.results.run_data import RunData
from scenescore.version import __version__

TEMPLATES = Path(__file__).with_name("templates")
MOST_LISTED = 12


def report_page(result: RunData, errors: Mapping[str, Errors], remarks: list[str]) -> str:
    sets = {view: listed_sets(result, view) for view in errors}
    data = {
        view: {**view_data(result, view, sets[view]), "panels": [vars(panel) for panel in found.panels]}
        for view, found in errors.items()
    }
    folder = result.folder or Path(result.config.get("output") or "")
    context = {
        "summary": result.summary,
        "scenes": result.scenes,
        "errors": errors,
        "remarks": remarks,
        "sets": sets,
    }
    return _page(
        "report", ("charts", "explorer", "table", "map", "report"), data, name=folder.name, **context
    )


def comparison_page(comparison: dict[str, Any], results: Mapping[str, RunData]) -> str:
    data = {}
    for view in comparison["views"]:
        curves = series.overall_curves(results, view)
        drawn = [
            curve_data(name, curve, ShortThresholds(results[name], view), curve.metrics.get("min_score"))
            for name, curve in curves.items()
        ]
        data[view] = {**chart_data(view, list(curves.values())), "curves": drawn}
    overall = next(iter(results.values())).summary["overall"]
    return _page("comparison", ("charts", "comparison"), data, comparison=comparison, overall=overall)


def _page(template: str, scripts: tuple[str, ...], data: Any, /, **context: Any) -> str:
    def text(name: str) -> str:
        return (TEMPLATES / name).read_text(encoding="utf-8")

    colours = {**OUTCOME_COLOURS, **{f"line{i}": colour for i, colour in enumerate(LINE_COLOURS)}}
    style = (
        f":root{{{''.join(f'--{name}:{colour};' for name, colour in colours.items())}}}\n{text('style.css')}"
    )
    script = "\n".join(['"use strict";', *(text(f"{name}.js") for name in scripts)])
    policy = f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src {_digest(script)}"
    return (
        _environment()
        .get_template(f"{template}.html")
        .render(
            policy=Markup(f"{policy}; base-uri 'none'; form-action 'none'"),
            style=Markup(style),
            script=Markup(script),
            # Without a `<`, no text in the data can end its script element.
            data=Markup(msgspec.json.encode(data).decode().replace("<", "\\u003c")),
            **context,
        )
    )


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True, optimized=False
    )
    environment.filters |= {
        "number": number,
        "significant": significant,
        "percent": percent,
        "counted": lambda count, noun: f"{count:,} {noun}{'s' * (count != 1)}",
        "short": lambda name, most=NAME_LENGTH: short(name, most),
        "sentence": lambda text: f"{text[:1].upper()}{text[1:].rstrip('.')}.",
        "words": lambda key: key.replace("_", " "),
    }
    environment.globals |= {
        "version": __version__,
        "APART": APART,
        "AREA_UNITS": AREA_UNITS,
        "METRIC_NAMES": {path: metric.name for path, metric in METRICS.items()},
        "MOST_LISTED": MOST_LISTED,
        "NO_OBJECT_ROC": NO_OBJECT_ROC,
        "ONE_THRESHOLD": ONE_THRESHOLD,
        "series": series,
        "criterion": criterion,
        "compared_shapes": compared_shapes,
        "coverage_text": coverage_text,
        "read_as_lines": read_as_lines,
        "difference_texts": difference_texts,
        "dominance_text": dominance_text,
        "worth_showing": worth_showing,
        "commonest_confusions": _commonest_confusions,
    }
    return environment


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _commonest_confusions(confusion: AnyMetrics) -> list[tuple[str, str, int]]:
    """True class, predicted class and count. Background is no class."""
    labels, counts = confusion["labels"], np.array(confusion["counts"])[:-1, :-1]
    np.fill_diagonal(counts, 0)
    rows, cols = np.nonzero(counts)
    order = np.argsort(-counts[rows, cols], kind="stable")[:MOST_LISTED]
    return [(labels[rows[i]], labels[cols[i]], int(counts[rows[i], cols[i]])) for i in order]
