"""The pixel view's running totals. A finished scene leaves only its metrics and its thinned curve."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from scenescore.grid.blocks import BAGS, Blocks
from scenescore.grid.frame import Grid, Window, metres_per_unit
from scenescore.pixels.binning import rebinned
from scenescore.pixels.counting import Counting
from scenescore.pixels.ledger import Ledger, sum_ledgers
from scenescore.pixels.summary import Summary, summarize

WITH_BUILDINGS, BACKGROUND = "with buildings", "background"
BAG_BINS = 1024


@dataclass(frozen=True)
class Bookkeeping:
    counting: Counting
    classes: tuple[str, ...] | None
    binned: bool  # whether any scene of the run has wide scores, whose bins all pools must then share
    scene_points: int

    def summarize(self, ledger: Ledger, points: int) -> Summary:
        return summarize(
            ledger, self.classes, self.counting.thresholds, bool(self.counting.tolerance), points
        )

    def poolable(self, ledger: Ledger, wide: bool) -> Ledger:
        if wide or not self.binned:
            return ledger
        return ledger.with_tallies(partial(rebinned, edges=self.counting.edges))


@dataclass(frozen=True)
class OpenScene:
    ledger: Ledger
    wide: bool
    pixels: int
    scored: Counter[Window]  # by block, since a pixel's area on the ground varies across a scene


@dataclass(frozen=True)
class FinishedScene:
    summary: Summary
    background: bool
    area_km2: float | None  # of a background scene with a CRS


@dataclass
class Books:
    open: dict[int, OpenScene] = field(default_factory=dict)  # by the scene's position in the run
    finished: dict[int, FinishedScene] = field(default_factory=dict)
    pools: dict[Hashable, Ledger] = field(default_factory=dict)  # the two above, and each (tag, value)
    bags: dict[int, Ledger] = field(default_factory=dict)  # coarse ledgers of blocks, for intervals
    # scene, row, col, height, width, ignored, background, building, then fp and tp at each threshold
    tiles: list[list[int]] = field(default_factory=list)

    def add_tile(
        self,
        position: int,
        grid: Grid,
        blocks: Blocks | None,
        pieces: Mapping[Window, Ledger],
        wide: bool,
        keeping: Bookkeeping,
    ) -> None:
        """Enter a tile, given as its share of each block."""
        scored: Counter[Window] = Counter()
        for piece, ledger in pieces.items():
            block = blocks.around(piece).overlap(grid.window) if blocks else grid.window
            scored[block] += piece.pixels - ledger.classes[0].ignored
            if blocks:
                self._add_bag(blocks.number(piece) % BAGS, _coarse(keeping.poolable(ledger, wide)))
        ledger = sum_ledgers(list(pieces.values()))
        first, last = min(pieces), max(pieces)
        window = Window(*first[:2], last.row + last.height - first.row, last.col + last.width - first.col)
        self._add_open(position, OpenScene(ledger, wide, window.pixels, scored))
        totals = np.sum([(one.ignored, *one.tally.totals, *one.at[:, :2].flat) for one in ledger.classes], 0)
        self.tiles.append([position, *window, *totals.tolist()])

    def add_pool(self, key: Hashable, ledger: Ledger) -> None:
        self.pools[key] = sum_ledgers([self.pools[key], ledger]) if key in self.pools else ledger

    def add(self, other: "Books") -> None:
        for position, scene in other.open.items():
            self._add_open(position, scene)
        for key, ledger in other.pools.items():
            self.add_pool(key, ledger)
        for number, ledger in other.bags.items():
            self._add_bag(number, ledger)
        self.finished |= other.finished
        self.tiles += other.tiles

    def finish_if_whole(
        self, position: int, grid: Grid, tags: Mapping[str, str], keeping: Bookkeeping
    ) -> None:
        if self.open[position].pixels < grid.window.pixels:
            return
        scene = self.open.pop(position)
        has_truth = any(counts.covered or counts.uncovered for counts in scene.ledger.classes)
        background = not has_truth and scene.scored.total() > 0
        area = _area_km2(grid, scene.scored) if background else None
        summary = keeping.summarize(scene.ledger, keeping.scene_points)
        self.finished[position] = FinishedScene(summary, background, area)
        poolable = keeping.poolable(scene.ledger, scene.wide)
        keys: Sequence[Hashable] = [BACKGROUND if background else WITH_BUILDINGS, *tags.items()]
        for key in keys:
            self.add_pool(key, poolable)

    def overall(self) -> Ledger:
        return sum_ledgers([self.pools[key] for key in (WITH_BUILDINGS, BACKGROUND) if key in self.pools])

    def _add_open(self, position: int, more: OpenScene) -> None:
        if before := self.open.get(position):
            ledger = sum_ledgers([before.ledger, more.ledger])
            more = OpenScene(ledger, more.wide, before.pixels + more.pixels, before.scored + more.scored)
        self.open[position] = more

    def _add_bag(self, key: int, ledger: Ledger) -> None:
        self.bags[key] = _coarse(sum_ledgers([self.bags[key], ledger])) if key in self.bags else ledger


def _coarse(ledger: Ledger) -> Ledger:
    most = max(BAG_BINS // len(ledger.classes), 256)
    return Ledger(ledger.classes).with_tallies(lambda tally: tally.coarsened(most))


def _area_km2(grid: Grid, scored: Counter[Window]) -> float | None:
    if grid.frame.crs is None:
        return None
    blocks = sorted(block for block in scored if scored[block])
    middles = np.array([(block.col + block.width / 2, block.row + block.height / 2) for block in blocks])
    pixel_areas = np.abs(np.linalg.det(metres_per_unit(grid.frame, middles)))
    return float(pixel_areas @ [scored[block] for block in blocks]) / 1e6
