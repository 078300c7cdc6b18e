"""A finished scan to the pixel view's metrics and tables."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pyarrow as pa

from scenescore.config.schema import Config
from scenescore.engine.input_notes import check_class_names, check_truth_met, unlisted_class_notes
from scenescore.engine.passes import Scan
from scenescore.engine.raster_review import unlisted_label_notes
from scenescore.engine.tile import grid_of
from scenescore.errors import listing
from scenescore.grid.frame import Frame, move
from scenescore.grid.geoparquet import shared_crs, with_geometry
from scenescore.grid.shapes import box_shapes
from scenescore.inputs.plan import Plan
from scenescore.metrics import ratio
from scenescore.pixels.books import BACKGROUND, WITH_BUILDINGS, Bookkeeping, Books
from scenescore.pixels.ledger import Ledger
from scenescore.pixels.summary import Summary, summarize_counts
from scenescore.results import Metrics, ViewResult
from scenescore.tables import table_of, text_column

OVERALL_POINTS, GROUP_POINTS = 2000, 500

CurveName = tuple[str, str, str]  # scope, name and value


@dataclass(frozen=True)
class PixelDetail:
    """The full ledgers behind the metrics."""

    overall: Ledger
    groups: dict[tuple[str, str], Ledger]
    bags: list[Ledger]  # none when the run has too few blocks
    thresholds: tuple[float, ...]
    from_0_to_1: bool


def score_pixels(config: Config, plan: Plan, scan: Scan) -> ViewResult:
    books, evidence = scan.scanned.books, scan.scanned.evidence
    check_truth_met(plan, evidence.truth_met)
    if config.classes:
        check_class_names(config.classes, *(evidence.class_names.get(r, ()) for r in ("truth", "prediction")))
    keeping = cast(Bookkeeping, scan.rules.keeping)
    scenes = {plan.scenes[position].id: books.finished[position] for position in sorted(books.finished)}
    if not (config.pixel.thresholds or scan.units.from_0_to_1):
        # The default threshold was counted before the units were known, and means nothing in them.
        keeping = replace(keeping, counting=replace(keeping.counting, thresholds=()))
        for scene in scenes.values():
            scene.summary.metrics["at"] = []
            scene.summary.metrics.pop("confusion", None)
    thresholds, relaxed = keeping.counting.thresholds, bool(keeping.counting.tolerance)

    ledger = books.overall()
    pools = {key: books.pools[key] for key in sorted(key for key in books.pools if isinstance(key, tuple))}
    overall = keeping.summarize(ledger, OVERALL_POINTS)
    classes = {
        name: summarize_counts(counts, thresholds, relaxed, GROUP_POINTS)
        for name, counts in zip(config.classes or (), ledger.classes, strict=False)
    }
    groups = {key: keeping.summarize(pool, GROUP_POINTS) for key, pool in pools.items()}
    nested: dict[str, dict[str, Metrics]] = {}
    for (tag, value), summary in groups.items():
        nested.setdefault(tag, {})[value] = summary.metrics
    curves: dict[CurveName, Summary] = {
        ("overall", "", ""): overall,
        **{("scene", name, ""): scene.summary for name, scene in scenes.items()},
        **{("class", name, ""): summary for name, summary in classes.items()},
        **{("group", tag, value): summary for (tag, value), summary in groups.items()},
    }
    bags = [books.bags[key] for key in sorted(books.bags)]
    return ViewResult(
        overall.metrics,
        {name: scene.summary.metrics for name, scene in scenes.items()},
        {name: summary.metrics for name, summary in classes.items()},
        nested,
        frozenset(name for name, scene in scenes.items() if scene.background),
        _background(books, keeping, overall.metrics),
        {"pixel_curves": _curve_table(curves), "tiles": _tile_table(books, plan, thresholds)},
        _notes(config, scan, overall.metrics, {name: scene.summary for name, scene in scenes.items()})
        + (unlisted_class_notes(config.classes, evidence.class_names) if config.classes else [])
        + unlisted_label_notes(config, evidence),
        evidence.faults,
        PixelDetail(ledger, pools, bags, thresholds, scan.units.from_0_to_1),
    )


def _background(books: Books, keeping: Bookkeeping, overall: Metrics) -> Metrics:
    scenes = [scene for scene in books.finished.values() if scene.background]
    areas = [scene.area_km2 for scene in scenes if scene.area_km2 is not None]
    area = math.fsum(areas) if len(areas) == len(scenes) else None
    clean = false = None
    if keeping.counting.thresholds:
        each = [scene.summary.metrics["at"][0]["fp"] for scene in scenes]
        clean, false = each.count(0), sum(each)
    without: Metrics | None = overall
    if BACKGROUND in books.pools:
        rest = books.pools.get(WITH_BUILDINGS)
        without = keeping.summarize(rest, 0).metrics if rest else None
    return {
        "scenes": len(scenes),
        "clean": clean,
        "false_positives": false,
        "area_km2": area,
        "false_positives_per_km2": None if false is None else ratio(false, area),
        "without": without,
    }


def _notes(config: Config, scan: Scan, overall: Metrics, scenes: Mapping[str, Summary]) -> list[str]:
    notes = []
    if not scan.units.from_0_to_1 and not config.pixel.thresholds:
        notes.append(
            f"The scores ({scan.units.span}) are in their own units, so there are curves and no counts: "
            "set `pixel.thresholds`, or give the prediction a `scale` or `activation`"
        )
    if bare := [name for name, scene in scenes.items() if scene.metrics["prevalence"] is None]:
        notes.append(f"{listing(bare, 3)}: no pixel is scored, as all are nodata or outside the scored area")
    bound = max(bound or 0 for bound in overall["error_bound"].values())
    if bound > config.pixel.max_error:
        notes.append(f"After {scan.passes} passes the error bound is {bound:.1e}, above `pixel.max_error`")
    return notes


def _curve_table(curves: Mapping[CurveName, Summary]) -> pa.Table:
    summaries = list(curves.values())
    owner = np.repeat(np.arange(len(curves)), [len(one.curve.tp) for one in summaries])
    tp, fp = (np.concatenate([getattr(one.curve, name) for one in summaries]) for name in ("tp", "fp"))
    building, background = (
        np.array([one.metrics[name] for one in summaries])[owner]
        for name in ("truth_pixels", "background_pixels")
    )
    names = {
        key: text_column(column, owner)
        for key, column in zip(("scope", "name", "value"), zip(*curves, strict=True), strict=True)
    }
    thresholds = np.concatenate([one.curve.thresholds for one in summaries])
    counts = {"threshold": thresholds, "tp": tp, "fp": fp, "fn": building - tp, "tn": background - fp}
    return table_of({**names, **counts})


def _tile_table(books: Books, plan: Plan, thresholds: Sequence[float]) -> pa.Table:
    """A row for each tile and threshold."""
    tiles = np.array(sorted(books.tiles), np.int64)
    position, row, col, height, width, ignored, background, building = tiles[:, :8].T
    outlines = box_shapes(np.column_stack([col, row, col + width, row + height]))
    frames = [grid_of(scene).frame for scene in plan.scenes]
    crs = shared_crs(frame.crs for frame in frames)
    starts = outlines.vertex_starts[np.searchsorted(position, np.arange(len(frames) + 1))]
    placed = [
        move(outlines.xy[start:stop], frame, Frame(frame.crs and crs))
        for frame, start, stop in zip(frames, starts, starts[1:], strict=False)
    ]
    each = np.repeat(np.arange(len(tiles)), len(thresholds))
    fp, tp = tiles[:, 8 : 8 + 2 * len(thresholds)].reshape(-1, 2).T
    windows = {"row": row, "col": col, "height": height, "width": width}
    columns = {
        "scene": text_column([scene.id for scene in plan.scenes], position[each]),
        **{name: column[each] for name, column in windows.items()},
        "threshold": np.tile(np.array(thresholds, np.float64), len(tiles)),
        "tp": tp,
        "fp": fp,
        "fn": building[each] - tp,
        "tn": background[each] - fp,
        "ignored": ignored[each],
    }
    return with_geometry(table_of(columns), outlines.with_xy(np.concatenate(placed)).take(each), crs)
