"""Rendering self-contained pages: they load nothing, and only their own script and style may run."""

import base64
import hashlib
import shlex
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import msgspec
import numpy as np
from markupsafe import Markup

from scenescore.config.loading import ROLES
from scenescore.errors import NO_OBJECT_ROC, count_of
from scenescore.metrics import AnyMetrics
from scenescore.palette import BIAS_COLOURS, LINE_COLOURS, OUTCOME_COLOURS, RATE_COLOURS, UNDEFINED_COLOUR
from scenescore.report import phrases, series, shown_metrics
from scenescore.report.html.pictures import Errors
from scenescore.report.html.region_map import map_outlines
from scenescore.report.html.script_data import NAME_LENGTH, listed_sets, view_data
from scenescore.report.plots import density_png
from scenescore.report.text import heading, number, percent, rate_text, short, short_names, significant
from scenescore.report.thresholds import THRESHOLD_KEYS, ShortThresholds, threshold_text
from scenescore.results.metric_names import AREA_SYMBOLS, METRICS, metric_label, metric_value
from scenescore.results.run_data import RunData
from scenescore.version import __version__

TEMPLATES = Path(__file__).with_name("templates")
MOST_LISTED = 12


def report_page(result: RunData, errors: Mapping[str, Errors], remarks: list[str]) -> str:
    sets = {view: listed_sets(result, view) for view in errors}
    scene_names = short_names(result.scenes.ids, NAME_LENGTH)
    data = {view: view_data(result, view, sets[view]) for view in errors}
    for view, found in errors.items():
        data[view]["panels"] = [vars(panel) | {"scene": scene_names[panel.scene]} for panel in found.panels]
    # The views share the outlines, so only the first holds them.
    outlines = next(iter(data.values()))["outlines"] = map_outlines(result)
    folder = result.folder or Path(result.config.get("output") or "")
    return render_page(
        "report",
        ("charts", "chips", "explorer", "table", "map", "regions", "scene", "report"),
        data,
        name=folder.name,
        run=result,
        summary=result.summary,
        scenes=result.scenes,
        scene_names=scene_names,
        errors=errors,
        remarks=remarks,
        sets=sets,
        has_regions=bool(outlines),
        thresholds={view: ShortThresholds(result, view) for view in errors},
    )


def render_page(template: str, scripts: tuple[str, ...], data: Any, /, **context: Any) -> str:
    def text(name: str) -> str:
        return (TEMPLATES / name).read_text(encoding="utf-8")

    colours = {**OUTCOME_COLOURS, "undefined": UNDEFINED_COLOUR}
    for family, members in (("line", LINE_COLOURS), ("rate", RATE_COLOURS), ("bias", BIAS_COLOURS)):
        colours |= {f"{family}{i}": colour for i, colour in enumerate(members)}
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
        "counted": count_of,
        "short": lambda name, most=NAME_LENGTH: short(name, most),
        "sentence": lambda text: f"{text[:1].upper()}{text[1:].rstrip('.')}.",
        "heading": heading,
        "words": lambda key: key.replace("_", " "),
        "rate": rate_text,
        "threshold": threshold_text,
        "shell": shlex.quote,
    }
    environment.globals |= {
        "version": __version__,
        "AREA_SYMBOLS": AREA_SYMBOLS,
        "METRICS": METRICS,
        "MOST_LISTED": MOST_LISTED,
        "NO_OBJECT_ROC": NO_OBJECT_ROC,
        "THRESHOLD_KEYS": THRESHOLD_KEYS,
        "series": series,
        "shown_metrics": shown_metrics,
        "words": phrases,
        "metric_label": metric_label,
        "metric_value": metric_value,
        "density_picture": _density_picture,
        "input_lines": _input_lines,
        "commonest_confusions": _commonest_confusions,
    }
    return environment


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _density_picture(run: RunData) -> str:
    return f"data:image/png;base64,{base64.b64encode(density_png(run)).decode()}"


def _input_lines(run: RunData) -> list[tuple[str, str]]:
    """Each role's files in a few words."""
    lines = []
    for role, column in zip(ROLES, run.scenes.table["inputs"].combine_chunks().flatten(), strict=True):
        if paths := column.drop_null().unique().to_pylist():
            more = f" and {len(paths) - 1:,} more" * (len(paths) > 1)
            lines.append((role, short(phrases.file_name(min(paths)), 60) + more))
    return lines


def _commonest_confusions(confusion: AnyMetrics) -> list[tuple[str, str, int]]:
    """True class, predicted class and count, the commonest first. Background is no class."""
    labels, counts = confusion["labels"], np.array(confusion["counts"])[:-1, :-1]
    np.fill_diagonal(counts, 0)
    rows, cols = np.nonzero(counts)
    order = np.argsort(-counts[rows, cols], kind="stable")
    return [(labels[rows[i]], labels[cols[i]], int(counts[rows[i], cols[i]])) for i in order]
