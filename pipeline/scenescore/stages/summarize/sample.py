"""A sample's counts by cell to each view's estimates for the population."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from scenescore.errors import InputError, listing
from scenescore.execution.engine import Engine
from scenescore.metrics import ObjectMetrics, PixelMetrics
from scenescore.objects.matched import FN, FP, OUTCOMES, TP, Kind
from scenescore.objects.outcome_counts import OutcomeCounts
from scenescore.objects.places import SceneGeometry, valid_area_km2
from scenescore.objects.sets import count_values, members_of
from scenescore.objects.totals import total
from scenescore.pixel.true_areas import UNIT_BITS
from scenescore.scenes.region_members import regions_holding
from scenescore.scenes.scene import Plan, SampleCells, has_stated_grid
from scenescore.stages.match.gathering import Gathered
from scenescore.stages.polygon_pixels import PolygonTotals
from scenescore.stages.summarize.regions import narrowed_to, valid_areas
from scenescore.stages.summarize.view_result import ViewResult
from scenescore.stats.stratified import CellColumns, population_estimates
from scenescore.tables import table_of

LEAST_SCORED = 0.9  # of a cell, below which it is noted
ONLY_ESTIMATES = "the run scores a sample, so only its estimates have them"
_MANY_TRUTHS = 100
_COLUMNS = "tp", "fp", "fn", "truth_area", "predicted_area"


def narrowed_to_sample(gathered: Gathered, sample: SampleCells, engine: Engine) -> Gathered:
    """Narrow the valid areas to the sample's cells. This follows matching, which needs whole shapes."""
    scenes, lost = gathered.scene_geometries, gathered.uncovered
    (numbers,) = regions_holding(sample.cells, scenes, [(lost.scene, lost.centroid)])
    gathered = replace(gathered, uncovered=lost.take(numbers.max(axis=0, initial=-1) >= 0))
    # Each of several scenes without an extent would claim all the cells.
    if len(scenes) > 1 and any(scene.valid_area.outline is None for scene in scenes):
        return replace(gathered, areas_km2=[None] * len(scenes))
    scenes = engine.map("Measuring cells", partial(narrowed_to, sample.cells), scenes, "threads")
    return replace(gathered, scene_geometries=scenes, areas_km2=list(map(valid_area_km2, scenes)))


def add_object_estimates(
    view: ViewResult[ObjectMetrics],
    plan: Plan,
    counts: OutcomeCounts,
    scenes: Sequence[SceneGeometry],
    engine: Engine,
) -> None:
    sample = plan.sample
    assert sample is not None
    cells = len(sample.ids)
    if _have_extents(plan):
        areas = valid_areas(sample.cells, scenes, engine)
        view.notes.extend(_check_scored(sample, np.array([areas.get(cell, 0) for cell in range(cells)])))

    def columns(label: int | None) -> Sequence[np.ndarray]:
        outcomes, areas = [], []
        for side in (counts.truths, counts.detections):
            members = members_of(side.cell if label is None else np.where(side.label == label, side.cell, -1))
            outcomes.append(count_values(side.outcome[:1], side, members, cells, len(OUTCOMES))[:, 0])
            areas.append(total(side, "area", members, cells))
        return outcomes[0][:, TP], outcomes[1][:, FP], outcomes[0][:, FN], *areas

    _add_estimates(view, "object", sample, columns)
    truths, detections = (
        (side.kind == Kind.OUTSIDE_SAMPLE).any() for side in (counts.truths, counts.detections)
    )
    if detections and not truths and view.overall["truths"] >= _MANY_TRUTHS:
        view.notes.append(
            "No truth has its centre outside the sample's cells. If footprints were cut at the cells' "
            "borders or picked by their centres, the object view's estimates are biased: label whole every "
            "building that touches a cell"
        )


def add_pixel_estimates(view: ViewResult[PixelMetrics], plan: Plan, totals: PolygonTotals) -> None:
    sample = plan.sample
    assert sample is not None
    empty = np.zeros((max(len(view.classes), 1) + 1, 6), object)
    rows = np.array([totals.cells.get(cell, empty) for cell in sample.ids.tolist()])
    counts, areas = rows[..., :3].astype(np.int64), (rows[..., 3:] / 2**UNIT_BITS).astype(np.float64)
    centres, whole = np.array([totals.cut.get(cell, (1, 1)) for cell in sample.ids.tolist()]).T
    if (centres > whole).any():
        view.notes.append(_check_cut(sample, centres, whole))
        counts, areas = (values * (centres / whole)[:, None, None] for values in (counts, areas))
    if _have_extents(plan):
        view.notes.extend(_check_scored(sample, areas[:, 0, 0] / 1e6))

    def columns(label: int | None) -> Sequence[np.ndarray]:
        row = 0 if label is None else label + 1
        return *counts[:, row].T, *areas[:, row, 1:].T

    _add_estimates(view, "pixel", sample, columns)


def _add_estimates(
    view: ViewResult, name: str, sample: SampleCells, columns: Callable[[int | None], Sequence[np.ndarray]]
) -> None:
    """`columns` gives the `_COLUMNS` of a class by its position, or of all classes for None."""

    def cells_of(label: int | None) -> CellColumns:
        design = {"cell": sample.ids, "stratum": sample.stratum, "stratum_size": sample.stratum_size}
        return design | dict(zip(_COLUMNS, map(np.ascontiguousarray, columns(label)), strict=True))

    if not any(column.any() for column in columns(None)):
        cause = "none of the cells holds a truth or a detection"
        raise InputError(
            sample.cells.file.source.path, cause, "check that it is the right file, and its `crs`"
        )
    pools: list[tuple[int | None, Any]] = [(None, view.overall), *enumerate(view.classes.values())]
    for label, metrics in pools:
        found = population_estimates(cells_of(label), name == "object", metrics["built_area"] is not None)
        metrics["estimates"] = found if metrics["at"] else None
    view.tables[f"{name}_cells"] = table_of(dict(cells_of(None)))
    # Resampling blocks knows nothing of strata, so its intervals would be those of no population.
    for metrics in (view.overall, *(group for groups in view.groups.values() for group in groups.values())):
        if "interval_basis" in metrics:
            metrics["interval"], metrics["interval_basis"]["reason"] = None, ONLY_ESTIMATES


def _have_extents(plan: Plan) -> bool:
    """Shapes alone don't say where a scene ends, so beyond the last of them a cell is simply empty."""
    return all(scene.aoi or has_stated_grid(scene) for scene in plan.scenes)


def _check_cut(sample: SampleCells, centres: np.ndarray, whole: np.ndarray) -> str:
    """For cells whose borders cut pixels. Both arrays count each cell's pixels."""
    if not whole.all():
        ids = listing(map(str, sample.ids[whole == 0].tolist()), 5)
        cause = f"some cells hold no whole pixel (features {ids}), and a pixel's cover needs all its truth"
        raise InputError(sample.cells.file.source.path, cause, "draw cells that follow the pixels' borders")
    return (
        f"The sample's cells cut {1 - whole.sum() / centres.sum():.1%} of their pixels, whose cover is "
        "unknown. Those are left out, and in the estimates each cell's whole pixels stand for all of it"
    )


def _check_scored(sample: SampleCells, scored_km2: np.ndarray) -> Iterator[str]:
    """A cell that was not scored might be empty or unknown, and the two give different estimates."""

    def named(which: np.ndarray) -> str:
        ids = listing(map(str, sample.ids[which].tolist()), 5)
        return f"{which.sum():,} of the sample's {len(which):,} cells (features {ids})"

    if (unscored := scored_km2 == 0).any():
        cause = f"nothing is scored in {named(unscored)}: they hold no pixel or valid area of any scene"
        fix = (
            "add the scenes that cover them, or set `nodata_means: background` where nodata means no "
            "building; to estimate for the scored land alone, remove them, and count only the cells with "
            "scored land in `sample.sizes`"
        )
        raise InputError(sample.cells.file.source.path, cause, fix)
    if sample.areas_km2 is not None and (partly := scored_km2 < LEAST_SCORED * sample.areas_km2).any():
        yield (
            f"{named(partly)} are only partly scored, so the estimated totals leave out land like the rest "
            "of them: outside the scenes or `aoi`, in `ignore`, or under nodata"
        )
