"""A training loop's totals, summarized as a run of one scene that holds all its chips."""

import time
from dataclasses import replace

import numpy as np

from scenescore.config.schema import Config
from scenescore.errors import count_of
from scenescore.geometry.blocks import WANTED_BLOCKS
from scenescore.geometry.grid import Georef, Grid
from scenescore.io.raster.raster import Raster
from scenescore.pixel.accumulator import WITH_BUILDINGS, PixelAccumulator, PixelRules, finished_scene
from scenescore.pixel.confusion import Winners
from scenescore.pixel.counting import Tile, count_tile
from scenescore.pixel.counts import PixelCounts
from scenescore.pixel.scores import mask_scores
from scenescore.pixel.units import Span, Units
from scenescore.results.run_data import RunData
from scenescore.scenes.scene import Plan, Scene
from scenescore.scenes.tiles import TileRules
from scenescore.scenes.validate.input_stats import InputStats
from scenescore.scenes.validate.rasters import RasterReading
from scenescore.stages.scan import Scan
from scenescore.stages.scan_task import ScanRules, ScanTotals
from scenescore.stages.summarize import summarize
from scenescore.stages.training_loop.tiles import BatchFormat
from scenescore.stages.training_loop.totals import BatchTotals
from scenescore.stats.digest import added_digests

SCENE = "all chips"
# Chips lie nowhere. This grid only stands in for the scene's, and takes no part in any number.
_GRID = Grid(1, 1, Georef(None))


def summarize_batches(
    config: Config, totals: BatchTotals, batch_format: BatchFormat, rules: PixelRules
) -> RunData:
    started, counts = time.perf_counter(), totals.counts
    assert counts is not None
    first = counts.classes[0]
    pixels = first.ignored + sum(first.histogram.totals)

    accumulator = PixelAccumulator(pools={WITH_BUILDINGS: counts})
    accumulator.add_tile(0, None, {_GRID.window: counts}, True, rules)
    accumulator.finished[0] = finished_scene(rules.finish_scene(counts)[0], background=False)
    # Every group is listed, so that a group has the same number in each result that `compare` pairs.
    nothing = _no_counts(len(counts.classes), rules)
    accumulator.bootstrap_groups = {
        group: totals.groups.get(group, nothing) for group in range(WANTED_BLOCKS)
    }
    # A chip without truth adds nothing to the digests, so the number of pixels has to tell of it.
    digests = added_digests(totals.digests, (0, pixels))
    scan = Scan(
        ScanTotals(accumulator, input_stats=InputStats(digests={0: digests})),
        ScanRules(TileRules(config.classes), rules),
        Units("probability", {"scaled": Span((0, SCENE), (1, SCENE))}),
        passes=1,
        rasters={
            (0, "prediction"): RasterReading("scores", pixels, 0),
            (0, "truth"): RasterReading("labels", pixels, first.ignored),
        },
    )
    run = summarize(config, _plan(config, totals, batch_format), scan, None, None, started)
    prediction, truth = run.summary["read_as"]["inputs"]
    prediction["units"] = (
        f"logits, then {batch_format.activation}" if batch_format.activation else "probabilities"
    )
    prediction["ignores"], truth["ignores"] = [], _ignored_as(batch_format)
    return replace(run, tables=run.tables | {"tiles": run.tables["tiles"].slice(0, 0)})


def _plan(config: Config, totals: BatchTotals, batch_format: BatchFormat) -> Plan:
    entry, bands = config.scenes[0], tuple(range(1, len(batch_format.channels) + 1))
    assert entry.truth is not None
    prediction = Raster(
        entry.prediction, _GRID, min(totals.dtypes), bands, tuple(batch_format.scored), (1, 1)
    )
    scene = Scene(SCENE, 0, prediction, Raster(entry.truth, _GRID, "uint8", (1,), (0,), (1, 1)), _GRID)
    paired_by = f"their place in a batch, in {count_of(totals.chips, 'chip')}"
    notes = tuple(doubts(totals, batch_format))
    return Plan((scene,), ("pixel",), config.classes, notes, paired_by={0: paired_by}, versions=(None,))


def doubts(totals: BatchTotals, batch_format: BatchFormat) -> list[str]:
    """An untrained model's logits may all lie from 0 to 1, so that can't stop a training loop."""
    if not (batch_format.activation and 0 <= totals.span[0] < totals.span[1] <= 1):
        return []
    return [
        f"All the logits lie from 0 to 1. If they are probabilities already, then "
        f"`{batch_format.activation}` was applied twice and the metrics are wrong: leave `activation` out"
    ]


def _ignored_as(batch_format: BatchFormat) -> list[str]:
    markers = [] if batch_format.ignore_index is None else [f"label {batch_format.ignore_index}"]
    return markers + ["boundary"] * bool(batch_format.ignore_boundary)


def _no_counts(classes: int, rules: PixelRules) -> PixelCounts:
    """The counts of a tile in which no pixel is scored."""
    nowhere = np.zeros(_GRID.window.shape, bool)
    scores, winners = [mask_scores(nowhere)] * classes, Winners(nowhere.view(np.uint8), has_background=True)
    tile = Tile(_GRID.window, scores, [nowhere] * classes, nowhere, nowhere, nowhere, winners=winners)
    return count_tile(tile, [(tile.window, None)], rules.counting)[0]
