"""A table of metrics for a paper, in Markdown or LaTeX."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from scenescore.errors import printable
from scenescore.report.phrases import compared_shapes
from scenescore.report.thresholds import threshold_text
from scenescore.results.flat import interval_names
from scenescore.results.metric_names import (
    ESTIMATE_PATHS,
    FRACTION_PATHS,
    METRICS,
    is_class_mean,
    metric_label,
)
from scenescore.results.metric_table import OF_SAMPLE, MetricTable
from scenescore.results.run_data import RunData

MOST_ROWS_ON_A_PAGE = 40
# Each of these settings goes in the caption if the rows share it, and gets a column if they don't.
_SETTINGS = {
    "pixel/threshold": "Pixels count as detected from a score of {}",
    "pixel/min_cover": "A pixel is a building from a cover of {}",
    "object/iou_threshold": "Objects match from an IoU of {}",
    "object/max_distance": "Objects match within a distance of {}",
    "object/min_score": "Detections count from a score of {}",
}
# These metrics name their own thresholds or have none, so the settings say nothing of them.
_WITHOUT_SETTINGS = re.compile(
    r"/at_|/coco/|/argmax/|/fraction/|_auc|pixel/average_precision|mean_average_precision"
)
# These give each pixel one class, or their names say how they combine the classes.
_WITHOUT_REMARK = re.compile(r"/argmax/|accuracy|mean_iou|built_area")
_SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"
_MARKDOWN = str.maketrans({char: f"\\{char}" for char in "\\`*_[]|"} | {c: f"&#{ord(c)};" for c in "<>&~$"})
_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "{}$&#%_"}
    # In braces, these neither join into a dash or a quotation mark nor become an argument of `\\`.
    | {char: f"{{{char}}}" for char in "[]*"}
    | {"-": "-{}", ",": ",{}", "–": "--"}
    | {
        char: f"\\text{name}{{}}"
        for char, name in {
            "\\": "backslash", "^": "asciicircum", "~": "asciitilde", "<": "less", ">": "greater", "|": "bar",
            "'": "quotesingle", "`": "asciigrave",
        }.items()
    }
    | {'"': "\\texttt{\\char34}"}
)  # fmt: skip


@dataclass(frozen=True)
class Column:
    """Plain text, which each format has to escape."""

    view: str  # empty for a column of names
    heading: str
    remark: str
    cells: list[str]
    intervals: list[str]


@dataclass(frozen=True)
class PaperTable:
    columns: list[Column]
    caption: str


def paper_table(table: MetricTable, runs: Mapping[str, RunData], digits: int) -> PaperTable:
    names = table.chosen or list(_default_metrics(table, runs))
    views, sentences = {name.partition("/")[0] for name in names}, []
    at_first = {name.partition("/")[0] for name in names if not _WITHOUT_SETTINGS.search(name)}
    rules = {
        (compared_shapes(overall), overall["protocol"])
        for run in runs.values()
        if (overall := run.overall("object"))
    }
    if "object" in views and len(rules) == 1:
        sentences.append("Objects are compared as {} under the {} protocol".format(*rules.pop()))
    for setting, sentence in _SETTINGS.items():
        view = setting.partition("/")[0]
        if view in at_first and setting in table.metrics.column_names:
            values = set(table.metrics[setting].to_pylist()) - {None}
            # No least score is a setting too, though only the overall rows state it.
            if setting == "object/min_score":
                values = {run.overall(view)["min_score"] for run in runs.values() if run.overall(view)}
            if len(values) == 1:
                sentences.append(sentence.format(threshold_text(*values)))
            elif setting not in names:
                names = [*names, setting]
    # Without these, a model that left the hard parts out would look better than it is.
    for coverage in (f"{view}/coverage" for view in sorted(views)):
        if coverage not in names and set(_values(table, coverage)) - {None, 1}:
            names = [*names, coverage]
    has_classes = "over_classes" in table.labels.column_names and any(
        table.labels["over_classes"].to_pylist()
    )
    columns = [
        *_label_columns(table),
        *(_metric_column(table, runs, name, digits, has_classes) for name in names),
    ]
    if "sample" in table.labels.column_names:
        sentences.append(OF_SAMPLE.capitalize())
    if any(any(column.intervals) for column in columns):
        sentences.append("Brackets hold 95% confidence intervals")
    if any("best_f1" in name or "/targets/" in name or "/achievable/" in name for name in names):
        sentences.append("Best F1, targets and achievable areas are tuned on this data")
    sentences += (note.replace("`", "") for note in table.notes)
    return PaperTable(columns, " ".join(f"{sentence}." for sentence in sentences))


def _default_metrics(table: MetricTable, runs: Mapping[str, RunData]) -> Iterator[str]:
    known = table.metrics.column_names
    pixel, objects = ["precision", "recall", "f1", "iou"], ["precision", "recall", "f1", "average_precision"]
    # A mask's areas only restate its counts.
    if any(run.summary["run"]["score_units"] != "mask" for run in runs.values()):
        pixel += ["average_precision", "roc_auc"]
    if any(name.startswith("object/") for name in known):
        pixel = [name for name in pixel if name in ("iou", "average_precision")]
    if "over_classes" in table.labels.column_names:
        pixel.append("argmax/mean_iou" if "pixel/argmax/mean_iou" in known else "mean_iou")
    if "pixel/fraction/mean_absolute_error" in known:
        pixel = [path.replace(".", "/") for path in FRACTION_PATHS]
    if any(name.startswith("object/at_") for name in known):
        objects.append("mean_average_precision")
    for view, metrics in (("pixel", pixel), ("object", objects)):
        if any(name.startswith(f"{view}/estimates/") for name in known):
            # Scenes and groups have no estimates.
            rates = metrics if set(table.labels["scope"].to_pylist()) - {"overall", "class"} else []
            metrics = [*(f"{path.replace('.', '/')}/value" for path in ESTIMATE_PATHS), *rates]
        yield from (name for metric in metrics if (name := f"{view}/{metric}") in known)


def _label_columns(table: MetricTable) -> Iterator[Column]:
    labels = table.labels.to_pydict()
    parts = [
        scope if scope == "overall" else f"{tag or scope}: {name or ''}"
        for scope, tag, name in zip(labels["scope"], labels["tag"], labels["name"], strict=True)
    ]
    columns = {"Run": labels["run"], "Subset": parts, "Basis": labels.get("basis")}
    if set(parts) == {"overall"}:
        del columns["Subset"]
    elif len(set(labels["run"])) == 1:
        del columns["Run"]
    return (Column("", heading, "", cells, [""] * len(cells)) for heading, cells in columns.items() if cells)


def _metric_column(
    table: MetricTable, runs: Mapping[str, RunData], name: str, digits: int, has_classes: bool
) -> Column:
    def text(value: Any) -> str:
        if not isinstance(value, float):
            return "–" if value is None else f"{value:,}" if type(value) is int else str(value)
        if name.endswith("threshold") or name in _SETTINGS:
            return repr(value)  # a rounded threshold would give other counts
        return f"{value:.{digits}f}"

    view, _, metric = name.partition("/")
    heading = _heading(metric, [overall for run in runs.values() if (overall := run.overall(view))])
    remark = ""
    if has_classes and name not in _SETTINGS and not _WITHOUT_REMARK.search(name):
        remark = "(class mean)" if is_class_mean(name) else "(pooled)"
    ends = zip(*(_values(table, end) for end in interval_names(name)), strict=True)
    intervals = ["" if low is None else f"[{text(low)}, {text(high)}]" for low, high in ends]
    return Column(view.capitalize(), heading, remark, list(map(text, _values(table, name))), intervals)


def _heading(metric: str, overalls: list[Any]) -> str:
    if (path := metric.replace("/", ".").removesuffix(".value")) in METRICS:
        # Runs may differ in a metric's unit or IoU thresholds, and then the heading must show both.
        labels = (metric_label(path, overall).removeprefix("pixel ") for overall in overalls)
        return " or ".join(dict.fromkeys(labels))
    if metric.startswith("argmax/iou/"):  # the rest is the name of a class
        return f"argmax IoU of {metric.removeprefix('argmax/iou/')}"
    words = (METRICS[step].name if step in METRICS else step.replace("_", " ") for step in metric.split("/"))
    return " ".join(words).replace("iou", "IoU").replace("coco", "COCO").replace("f1", "F1")


def _values(table: MetricTable, name: str) -> list[Any]:
    metrics = table.metrics
    return metrics[name].to_pylist() if name in metrics.column_names else [None] * len(metrics)


def markdown(table: PaperTable) -> str:
    def escaped(*parts: str) -> str:
        return _on_one_line(" ".join(filter(None, parts))).translate(_MARKDOWN)

    columns = []
    for column in table.columns:
        pairs = zip(column.cells, column.intervals, strict=True)
        cells = [escaped(column.view, column.heading, column.remark)]
        cells += [f"{escaped(cell)} {interval}".rstrip() for cell, interval in pairs]
        width = max(4, *map(len, cells))
        cells = [cell.rjust(width) if column.view else cell.ljust(width) for cell in cells]
        cells.insert(1, ":".rjust(width, "-") if column.view else ":".ljust(width, "-"))
        columns.append(cells)
    lines = [f"| {' | '.join(row)} |\n" for row in zip(*columns, strict=True)]
    return "".join(lines) + (table.caption and f"\n{escaped(table.caption)}\n")


def latex(table: PaperTable) -> str:
    """Each interval stands under its value, since beside it few columns would fit on a page."""

    def escaped(text: str) -> str:
        # A hyphen or a comma needs its guard only before another, with which it would form a ligature.
        return re.sub(r"([-,])\{\}(?!\1)", r"\1", _on_one_line(text).translate(_LATEX))

    def line(cells: Any, style: str = "") -> str:
        return " & ".join(cell and style + escaped(cell) for cell in cells) + " \\\\"

    columns, spans, rules, first = table.columns, [], [], 1
    for view, members in groupby(column.view for column in columns):
        count = len(list(members))
        spans.append(f"\\multicolumn{{{count}}}{{c}}{{{view}}}")
        rules += [f"\\cmidrule(lr){{{first}-{first + count - 1}}}"] * bool(view)
        first += count
    head = ["\\toprule", f"{' & '.join(spans)} \\\\", " ".join(rules), line(c.heading for c in columns)]
    if any(remarks := [column.remark for column in columns]):
        head.append(line(remarks, "\\scriptsize "))
    body = []
    for row in range(len(columns[0].cells)):
        body.append(line(column.cells[row] for column in columns))
        if any(intervals := [column.intervals[row] for column in columns]):
            body.append(line(intervals, "\\tiny "))
    layout = "".join("c" if column.view else "l" for column in columns)
    caption = f"\\caption{{{escaped(table.caption)}}}"
    if len(body) > MOST_ROWS_ON_A_PAGE:
        lines = ["% Needs \\usepackage{booktabs,longtable}", f"\\begin{{longtable}}{{{layout}}}"]
        lines += [f"{caption} \\\\", *head, "\\midrule", "\\endfirsthead", *head, "\\midrule", "\\endhead"]
        lines += [*body, "\\bottomrule", "\\end{longtable}"]
    else:
        lines = ["% Needs \\usepackage{booktabs,graphicx}", "\\begin{table}", "\\centering\\small", caption]
        lines += ["\\smallskip", "\\setlength{\\tabcolsep}{3pt}", _SHRINK_TO_FIT + "{%"]
        lines += [f"\\begin{{tabular}}{{{layout}}}", *head, "\\midrule", *body, "\\bottomrule"]
        lines += ["\\end{tabular}}", "\\end{table}"]
    return "\n".join(lines) + "\n"


def _on_one_line(text: str) -> str:
    return text if text.isprintable() else printable(text).replace("\n", "\\n")
