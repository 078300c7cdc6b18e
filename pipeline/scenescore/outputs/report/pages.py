"""Templates to pages that stand alone: they load nothing, and only their own script and style may run."""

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

from scenescore import __version__
from scenescore.errors import NO_OBJECT_ROC
from scenescore.outputs import lines
from scenescore.outputs.report.object_errors import AREA_UNITS
from scenescore.outputs.report.pictures import Errors
from scenescore.outputs.report.script_data import NAME_LENGTH, chart_data, curve_data, view_data
from scenescore.outputs.result import Result
from scenescore.outputs.terminal import (
    APART,
    METRIC_NAMES,
    ONE_THRESHOLD,
    compared_shapes,
    coverage_text,
    criterion,
    number,
    percent,
    read_as_lines,
    short,
    significant,
)
from scenescore.outputs.terminal_comparison import difference_texts, dominance_text, worth_showing
from scenescore.results import Metrics

TEMPLATES = Path(__file__).with_name("templates")
MOST_LISTED = 12


def report_page(result: Result, errors: Mapping[str, Errors], remarks: list[str]) -> str:
    sets = {view: lines.sets_of(result, view) for view in errors}
    data = {
        view: {**view_data(result, view, sets[view]), "panels": [vars(panel) for panel in found.panels]}
        for view, found in errors.items()
    }
    folder = result.folder or Path(result.config.get("output") or "")
    context = {"summary": result.summary, "errors": errors, "remarks": remarks, "sets": sets}
    return _page(
        "report", ("charts", "explorer", "table", "map", "report"), data, name=folder.name, **context
    )


def comparison_page(comparison: dict[str, Any], results: Mapping[str, Result]) -> str:
    data = {}
    for view in comparison["views"]:
        curves = lines.overall_curves(results, view)
        drawn = [curve_data(name, curve, curve.metrics.get("min_score")) for name, curve in curves.items()]
        data[view] = {**chart_data(view, list(curves.values())), "curves": drawn}
    overall = next(iter(results.values())).summary["overall"]
    return _page("comparison", ("charts", "comparison"), data, comparison=comparison, overall=overall)


def _page(template: str, scripts: tuple[str, ...], data: Any, /, **context: Any) -> str:
    def text(name: str) -> str:
        return (TEMPLATES / name).read_text(encoding="utf-8")

    colours = {**lines.OUTCOME_COLOURS, **{f"line{i}": own for i, own in enumerate(lines.LINE_COLOURS)}}
    style = f":root{{{''.join(f'--{name}:{own};' for name, own in colours.items())}}}\n{text('style.css')}"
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
        "METRIC_NAMES": METRIC_NAMES,
        "MOST_LISTED": MOST_LISTED,
        "NO_OBJECT_ROC": NO_OBJECT_ROC,
        "ONE_THRESHOLD": ONE_THRESHOLD,
        "lines": lines,
        "criterion": criterion,
        "compared_shapes": compared_shapes,
        "coverage_text": coverage_text,
        "read_as_lines": read_as_lines,
        "difference_texts": difference_texts,
        "dominance_text": dominance_text,
        "worth_showing": worth_showing,
        "commonest_confusions": _commonest_confusions,
        "background_alarms": _background_alarms,
    }
    return environment


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _commonest_confusions(confusion: Metrics) -> list[tuple[str, str, int]]:
    """True class, predicted class and count. Background is no class."""
    labels, counts = confusion["labels"], np.array(confusion["counts"])[:-1, :-1]
    np.fill_diagonal(counts, 0)
    rows, cols = np.nonzero(counts)
    order = np.argsort(-counts[rows, cols], kind="stable")[:MOST_LISTED]
    return [(labels[rows[i]], labels[cols[i]], int(counts[rows[i], cols[i]])) for i in order]


def _background_alarms(summary: dict[str, Any], view: str) -> list[tuple[str, int]]:
    """The background scenes that aren't clean, worst first."""
    found = [
        (name, scene[view]["at"][0]["fp"]) for name, scene in summary["scenes"].items() if scene["background"]
    ]
    return sorted((one for one in found if one[1]), key=lambda one: -one[1])
