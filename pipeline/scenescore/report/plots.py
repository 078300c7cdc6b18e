"""ROC and PR curves, and the density of fractions, in matplotlib: on a caller's axes, or as pictures."""

import io
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import NullFormatter

from scenescore.errors import NO_OBJECT_ROC, InputError, listing, printable
from scenescore.palette import LINE_COLOURS
from scenescore.report import series
from scenescore.report.phrases import APART
from scenescore.report.series import OVERALL, SPACES, TUNED, Series, SetName, Space
from scenescore.report.text import short
from scenescore.results.run_data import RunData
from scenescore.results.summary import TRUTH_KEYS
from scenescore.tables import column_values

INK, GREY = "#1b1f24", "#8a929c"
MOST_GREY_LINES, LABEL_LENGTH, DPI = 40, 22, 120
DASHES = ("solid", "dashed", "dotted", "dashdot")
MARKS: dict[str, dict[str, Any]] = {
    "counted": {"marker": "o", "markersize": 7, "markeredgecolor": "white", "zorder": 6},
    "best": {"marker": "D", "markersize": 8, "markerfacecolor": "none", "zorder": 5},
    "target": {"marker": "s", "markersize": 8, "markerfacecolor": "none", "zorder": 5},
}
# These fonts, if installed, cover scripts that matplotlib's own font lacks.
WIDER_FONTS = ("Noto Sans CJK JP", "Arial Unicode MS", "Microsoft YaHei", "WenQuanYi Zen Hei")
STYLE: dict[Any, Any] = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.titley": 1.0,  # or matplotlib lays out every label once more to place the title
    "grid.color": "#e8ebee",
    "xtick.color": "#4a535e",
    "ytick.color": "#4a535e",
}


def plot_roc(
    result: RunData,
    ax: Axes | None = None,
    *,
    by: str | None = "scene",
    log: bool = False,
    label: str | None = None,
    view: str = "pixel",
) -> Axes:
    """The pixel view's ROC curve, pooled and `by` "scene", "class", a tag or None.

    `log` spreads out the rare false alarms. With a `label` only the pooled curve is drawn, in the axes' next
    colour, so that runs can be laid over each other.
    """
    if view == "object" or not result.overall("pixel"):
        raise InputError("plot_roc", NO_OBJECT_ROC, "call `plot_pr`, or add `pixel` to `views`")
    curves = _curves(result, view, None if label else by)
    ax = ax or _new_axes()
    _draw(ax, "roc", curves, label)
    ax.legend(fontsize="small")
    if log:
        ax.set_xscale("log")
        ax.set_xlim(10.0 ** series.lowest_decade([curves[OVERALL]]), 1)
    return ax


def plot_pr(
    result: RunData,
    ax: Axes | None = None,
    *,
    view: str | None = None,
    by: str | None = "scene",
    label: str | None = None,
) -> Axes:
    """A view's precision-recall curve, by default the first's. `by` and `label` are as in `plot_roc`."""
    curves = _curves(result, view or result.summary["run"]["views"][0], None if label else by)
    ax = ax or _new_axes()
    _draw(ax, "pr", curves, label)
    ax.legend(fontsize="small")
    return ax


def plot_density(result: RunData, ax: Axes | None = None) -> Axes:
    """How many pixels have each true and predicted share."""
    if (table := result.tables.get("pixel_density")) is None:
        raise InputError("plot_density", "the run has no fractions", "give an input `kind: fraction`")
    side, ax = math.isqrt(len(table)), ax or _new_axes()
    pixels, edges = (
        column_values(table["pixels"].combine_chunks()).reshape(side, side).T,
        np.linspace(0, 1, side + 1),
    )
    ax.grid(False)
    mesh = ax.pcolormesh(edges, edges, pixels, norm=LogNorm(1, max(pixels.max(), 10)), cmap="viridis_r")
    ax.plot([0, 1], [0, 1], color=INK, linestyle=(0, (4, 3)), linewidth=1)
    ax.set(xlabel="True built share", ylabel="Predicted built share", aspect="equal")
    bar = ax.figure.colorbar(mesh, ax.inset_axes((1.04, 0, 0.04, 1)), format="{x:,.0f}")
    bar.set_label("Pixels, unless 0 in both")
    bar.ax.yaxis.set_minor_formatter(NullFormatter())
    return ax


def density_png(result: RunData) -> bytes:
    with _house_style(), io.BytesIO() as file:
        figure = Figure((5.6, 4.4))
        plot_density(result, figure.add_axes((0.11, 0.12, 0.66, 0.84)))
        figure.savefig(file, dpi=DPI * 1.5, format="png")
        return file.getvalue()


def save_curves(result: RunData, path: Path) -> None:
    summary = result.summary
    by = "class" if len(result.scenes) == 1 else "scene"
    curves = {str(view): _curves(result, view, by) for view in summary["run"]["views"]}
    keys = min(max(map(len, curves.values())), len(LINE_COLOURS) + 1) + len(MARKS) + 1

    def draw(ax: Axes, view: str, space: Space) -> None:
        _draw(ax, space, curves[view], None)

    _save(path, result, list(curves), keys, draw, "pixel_density" in result.tables)


def save_comparison(results: Mapping[str, RunData], views: Sequence[str], path: Path) -> None:
    curves = {view: series.overall_curves(results, view) for view in views}

    def draw(ax: Axes, view: str, space: Space) -> None:
        for number, (name, curve) in enumerate(curves[view].items()):
            turn, colour = divmod(number, len(LINE_COLOURS))
            style = {"color": LINE_COLOURS[colour], "linestyle": DASHES[turn % len(DASHES)]}
            _line(ax, space, curve, name, linewidth=1.8, **style)
            _marks(ax, space, curve, LINE_COLOURS[colour], ("counted",), named=False)
        ax.plot([], [], linestyle="none", color=INK, label="as counted", **MARKS["counted"])
        _finish(ax, space, next(iter(curves[view].values())))

    _save(path, next(iter(results.values())), views, len(results) + 2, draw)


def _save(
    path: Path,
    result: RunData,
    views: Sequence[str],
    keys: int,
    draw: Callable[[Axes, str, Space], None],
    density: bool = False,
) -> None:
    """Save a row of charts for each view, with room for `keys` legend entries.

    The layout is fixed in inches, since matplotlib's automatic layout is slow.
    """
    width, row, footer = 11.0, 4.75 + 0.17 * math.ceil(keys / 2), 0.35 * (len(views) > 1)
    header = 4.5 * density
    height = header + row * len(views) + footer
    with _house_style():
        figure = Figure((width, height))
        if density:
            figure.text(0.25 / width, 1 - 0.38 / height, "Fractions", size=13, weight="bold", color=INK)
            plot_density(result, figure.add_axes((0.85 / width, 1 - 3.9 / height, 3.3 / width, 3.3 / height)))
        for number, view in enumerate(views):
            top = height - header - number * row
            title = series.view_title(view, result.overall(view))
            figure.text(0.25 / width, (top - 0.38) / height, title, size=13, weight="bold", color=INK)
            for column, space in enumerate(SPACES[view]):
                box = (0.85 + 5.4 * column) / width, (top - 4.1) / height, 4.5 / width, 3.3 / height
                ax = figure.add_axes(box)
                draw(ax, view, space)
                ax.set_title(series.SPACE_TITLES[space], loc="left", size=11)
                ax.xaxis.set_label_coords(0.5, -0.09)
                ax.yaxis.set_label_coords(-0.095, 0.5)
                if not ax.texts:  # a text on the axes means that there is no curve
                    ax.legend(
                        loc="upper left", bbox_to_anchor=(-0.1, -0.15), ncols=2, fontsize=8.5, frameon=False
                    )
        if footer:
            figure.text(0.5, 0.15 / height, APART, ha="center", color="#4a535e")
        figure.savefig(path, dpi=DPI, format="png", pil_kwargs={"compress_level": 3})


@contextmanager
def _house_style() -> Iterator[None]:
    installed = {font.name for font in fontManager.ttflist}
    fonts = ["DejaVu Sans", *(name for name in WIDER_FONTS if name in installed)]
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update({**STYLE, "font.family": fonts})
        warnings.filterwarnings("ignore", "Glyph .* missing|.*does not support")
        yield


def _new_axes() -> Axes:
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(5.5, 4.5))[1]


def _curves(result: RunData, view: str, by: str | None) -> dict[SetName, Series]:
    """The pooled curve, and those of the sets that have truth: all, or an even sample of many."""
    summary = result.summary
    if view not in summary["run"]["views"]:
        cause = f"the run has no {view} view"
        raise InputError("view", cause, f"choose {listing(summary['run']['views'])}, or add it to `views`")
    if by not in (choices := ["scene", "class", *summary["groups"], None]):
        raise InputError("by", f"the run isn't grouped by {by}", f"choose one of {listing(choices)}")
    scenes = np.arange(0)
    if by == "scene" and len(result.scenes) > 1:
        scenes = _even_sample(np.flatnonzero(result.scenes.values(view, TRUTH_KEYS[view])))
    members = [
        (name, metrics)
        for name, metrics in series.sets_of(result, view, scenes).items()
        if (name.scope == by if by in ("scene", "class") else name[:2] == ("group", by))
    ]
    if by != "scene":
        with_truth = [(name, metrics) for name, metrics in members if series.positives(metrics)]
        members = _even_sample(with_truth) if len(members) > 1 else []
    return series.read_curves(result, view, {OVERALL: result.overall(view), **dict(members)})


def _even_sample(items: Any) -> Any:
    return items[:: math.ceil(len(items) / MOST_GREY_LINES) or 1]


def _draw(ax: Axes, space: Space, curves: Mapping[SetName, Series], label: str | None) -> None:
    overall, members = curves[OVERALL], list(curves.items())[1:]
    colour = _line(
        ax, space, overall, label or "overall", linewidth=2.2, color=None if label else INK, zorder=4
    )
    for number, (name, curve) in enumerate(members):
        if len(members) <= len(LINE_COLOURS):
            _line(ax, space, curve, name.label, linewidth=1.3, color=LINE_COLOURS[number])
        else:
            plural = {"class": "classes"}.get(name.scope, f"{name.scope}s")
            faint: dict[str, Any] = {"linewidth": 0.7, "color": GREY, "alpha": 0.5}
            _line(ax, space, curve, None, **faint)
            if not number:
                ax.plot([], [], label=f"{len(members)} of the {plural}", **faint)
    _marks(ax, space, overall, colour, ("counted",) if label else tuple(MARKS), named=not label)
    _finish(ax, space, overall)


def _line(ax: Axes, space: Space, curve: Series, name: str | None, **style: Any) -> Any:
    """Draw a curve and return its colour. Shapes without scores have a point in place of a line."""
    x, y = curve.line(space)
    if not len(x) and curve.view == "object":
        x, y = curve.place(space, curve.points.tp, curve.points.fp)
        style |= {"marker": "o", "linestyle": "none"}
    measure, value = series.area_under(space, curve)
    figure = "" if value is None or space == "alarms" else f" ({measure} {value:.3f})"
    return ax.plot(x, y, label=name and _literal(name) + figure, **style)[0].get_color()


def _marks(ax: Axes, space: Space, curve: Series, colour: Any, kinds: Sequence[str], named: bool) -> None:
    for kind in kinds:
        if not (marks := [mark for mark in curve.marks() if mark.kind == kind]):
            continue
        x, y = curve.place(
            space, np.array([mark.tp for mark in marks]), np.array([mark.fp for mark in marks])
        )
        cuts = listing((f"{mark.threshold:.3g}" for mark in marks if mark.threshold is not None), 3)
        name = {
            "counted": f"threshold {cuts}" if cuts else "as counted",
            "best": f"best F1, {TUNED}",
            "target": f"targets, {TUNED}",
        }[kind]
        if np.isfinite(x + y).any():
            ax.plot(x, y, linestyle="none", color=colour, label=name if named else None, **MARKS[kind])


def _finish(ax: Axes, space: Space, overall: Series) -> None:
    chance = series.chance_line(space, overall)
    if chance and not any(line.get_label() == "chance" for line in ax.lines):
        ax.plot(*chance, color=GREY, linestyle=(0, (4, 3)), linewidth=1, label="chance", zorder=1)
    x_name, y_name = series.axis_names(space, overall)
    ax.set(xlabel=x_name, ylabel=y_name, ylim=(-0.02, 1.02))
    if space != "alarms" and ax.get_xscale() == "linear":
        ax.set_xlim(-0.02, 1.02)
    if not any(np.isfinite(line.get_xydata()).all(axis=1).any() for line in ax.lines):
        ax.set_xlim(-0.02, 1.02)
        ax.text(0.5, 0.5, series.why_no_curve(overall), transform=ax.transAxes, ha="center", color="#4a535e")


def _literal(name: str) -> str:
    """Matplotlib would typeset what stands between dollar signs, and hide a label that starts with `_`."""
    name = short(printable(name.replace("\n", " ")), LABEL_LENGTH)
    return " " * name.startswith("_") + name.replace("$", r"\$")
