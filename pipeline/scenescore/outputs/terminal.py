"""Results and plans as tables for a terminal."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from scenescore.config.schema import Config
from scenescore.engine.jobs import count_tiles
from scenescore.engine.passes import scenes_to_scan
from scenescore.errors import printable
from scenescore.grid.frame import crs_name
from scenescore.inputs.locations import redact
from scenescore.inputs.plan import Plan
from scenescore.inputs.rasters import Raster
from scenescore.inputs.scene import Vector
from scenescore.results import Metrics

MOST_ROWS = 12
NAME_WIDTH = 30
APART = "Pixels and objects are different things to count, so the two views' figures and curves can't be compared."
METRIC_NAMES = {
    "roc_auc": "ROC AUC",
    "average_precision": "AP",
    "mean_average_precision": "mean AP",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "iou": "IoU",
    "false_positive_rate": "false positive rate",
}

Row = Sequence[str]


def number(value: float | None, digits: int = 3) -> str:
    return "–" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:,.{digits}f}"


def text_table(rows: Sequence[Row], text_columns: int = 1) -> str:
    """The first row is the heading. Text stands left and numbers right; a row of one cell stands alone."""
    cells = [[printable(cell.replace("\n", " ")) for cell in row] for row in rows]
    widths = [max(len(row[i]) for row in cells if len(row) > 1) for i in range(len(cells[0]))]
    lines = [
        "  ".join(
            cell.ljust(width) if i < text_columns else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(row, widths, strict=False))
        ).rstrip()
        for row in cells
    ]
    return "\n".join([lines[0], "─" * (sum(widths) + 2 * len(widths) - 2), *lines[1:]])


def summary_text(summary: dict[str, Any]) -> str:
    overall, blocks = summary["overall"], []
    if overall["pixel"]:
        blocks.append(_pixel_text(summary))
    if overall["object"]:
        blocks.append(_object_text(summary))
    return "\n\n".join([*blocks, APART] if len(blocks) > 1 else blocks)


def plan_text(config: Config, plan: Plan) -> str:
    rows: list[Row] = [["scene", "prediction", "truth", "grid"]]
    for scene in plan.scenes[: 2 * MOST_ROWS]:
        grid = scene.grid
        size = f"{grid.width:,} × {grid.height:,}, {crs_name(grid.frame.crs)}" if grid else "none"
        rows.append(
            [_short(scene.id), _file(scene.prediction, "empty"), _file(scene.truth, "background"), size]
        )
    if len(plan.scenes) >= len(rows):
        rows.append([f"and {len(plan.scenes) - len(rows) + 1:,} more scenes"])
    totals = [f"{len(plan.scenes):,} scene{'s' * (len(plan.scenes) > 1)}", f"{' and '.join(plan.views)} view"]
    if scenes := scenes_to_scan(plan):
        pixels = sum(scene.grid.window.pixels for scene in scenes.values() if scene.grid)
        tiles = count_tiles(scenes, config.tiles.size, len(config.classes or [None]))
        totals.append(f"{pixels / 1e6:,.1f} megapixels in {tiles:,} tile{'s' * (tiles > 1)}")
    return f"{text_table(rows, 4)}\n\nPlan: {'; '.join(totals)}. Results will go to {printable(str(config.output))}"


def _file(file: Raster | Vector | None, absent: str) -> str:
    if file is None:
        return absent
    name = _short(redact(file.source.path).rstrip("/").rpartition("/")[2])
    return f"{name} ({file.dtype if isinstance(file, Raster) else 'shapes'})"


def _short(name: str) -> str:
    half = NAME_WIDTH // 2
    return name if len(name) <= NAME_WIDTH else f"{name[: half - 1]}…{name[-half:]}"


def _pixel_text(summary: dict[str, Any]) -> str:
    overall = summary["overall"]["pixel"]
    rates = ("precision", "recall", "f1", "iou") if overall["at"] else ()

    def cells(metrics: Metrics) -> Row:
        areas = [number(metrics[name], 4) for name in ("roc_auc", "average_precision")]
        return [*areas, *(number(metrics["at"][0][name]) for name in rates)]

    title = "Pixel view" + (f", at threshold {overall['at'][0]['threshold']:g}" if rates else "")
    heading = ["ROC AUC", "AP", "precision", "recall", "F1", "IoU"][: 2 + len(rates)]
    lines = [title, text_table([["", *heading], *_rows(summary, "pixel", cells)])]
    for point in overall["at"]:
        lines.append(f"At {point['threshold']:g}: {_counts(point)}")
        if relaxed := point.get("relaxed"):
            lines.append(f"  within the tolerance: {_rates(relaxed)}")
    if overall["ignored_pixels"]:
        lines.append(f"Ignored: {overall['ignored_pixels']:,} pixels")
    return "\n".join([*lines, *_best(overall), *_background(summary, "pixel", "false pixels")])


def _object_text(summary: dict[str, Any]) -> str:
    overall = summary["overall"]["object"]

    def cells(metrics: Metrics) -> Row:
        point = metrics["at"][0]
        first = [number(point[name]) for name in ("tp", "fp", "fn", "precision", "recall", "f1")]
        return [*first, number(point["average_precision"], 4)]

    def criterion(point: Metrics) -> str:
        iou = point["iou_threshold"]
        return f"IoU {iou:g}" if iou else f"centroid distance {point['max_distance']:g}"

    heading = ["", "TP", "FP", "FN", "precision", "recall", "F1", "AP"]
    lines = [
        f"Object view, at {criterion(overall['at'][0])} ({overall['protocol']} protocol)",
        text_table([heading, *_rows(summary, "object", cells)]),
    ]
    if len(overall["at"]) > 1:
        each = [
            f"{point['iou_threshold']:g}: {number(point['average_precision'])}" for point in overall["at"]
        ]
        lines.append(f"Mean AP {number(overall['mean_average_precision'], 4)} (by IoU, {', '.join(each)})")
    if (rate := overall["at"][0]["false_alarms_per_km2"]) is not None:
        lines.append(f"False alarms per km²: {number(rate, 1)}")
    for side, kinds in overall["errors"].items():
        if found := [f"{count:,} {kind.replace('_', ' ')}" for kind, count in kinds.items() if count]:
            lines.append(f"{side.replace('_', ' ').capitalize()}: {', '.join(found)}")
    return "\n".join([*lines, *_best(overall), *_background(summary, "object", "false objects")])


def _rows(summary: dict[str, Any], view: str, cells: Callable[[Metrics], Row]) -> Iterator[Row]:
    yield ["overall", *cells(summary["overall"][view])]
    scenes = summary["scenes"] if len(summary["scenes"]) > 1 else {}
    sets = [("", "scenes", scenes), ("class: ", "classes", summary["classes"])]
    sets += [(f"{tag}: ", "groups", values) for tag, values in summary["groups"].items()]
    for prefix, plural, members in sets:
        scored = [(name, entry) for name, entry in members.items() if entry[view]]
        for name, entry in scored[:MOST_ROWS]:
            clean = entry.get("background") and entry[view]["at"] and not entry[view]["at"][0]["fp"]
            mark = " (clean)" if clean else " (background)" if entry.get("background") else ""
            yield [f"  {_short(prefix + name)}{mark}", *cells(entry[view])]
        if len(scored) > MOST_ROWS:
            yield [f"  and {len(scored) - MOST_ROWS:,} more {plural}"]


def _rates(point: Metrics) -> str:
    return f"precision {number(point['precision'])}, recall {number(point['recall'])}"


def _counts(point: Metrics) -> str:
    return ", ".join(f"{name.upper()} {point[name]:,}" for name in ("tp", "fp", "fn", "tn"))


def _best(overall: Metrics) -> Iterator[str]:
    if (best := overall["best_f1"]) and best["threshold"] is not None:
        yield f"Best F1 {number(best['f1'])} at {best['threshold']:.4g} ({_rates(best)}), tuned on this data"


def _background(summary: dict[str, Any], view: str, unit: str) -> Iterator[str]:
    background = summary["background"][view]
    if background["scenes"] and background["false_positives"] is not None:
        rate = background["false_positives_per_km2"]
        found = f"{background['false_positives']:,} {unit}" + (f", {number(rate, 1)} per km²" if rate else "")
        yield f"Background scenes: {background['clean']:,} of {background['scenes']:,} clean; {found}"
