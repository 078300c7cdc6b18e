"""The task that reads tiles, once for both views, and what it returns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from scenescore.analysis.digest import tile_digest
from scenescore.engine.evidence import Evidence
from scenescore.engine.jobs import Job, Patch
from scenescore.engine.memory import reuse_large_blocks
from scenescore.engine.raster_survey import survey_tile
from scenescore.engine.tile import Reading, grid_of, has_wide_scores, load_shapes, read_tile, score_family
from scenescore.errors import InputError, raise_all
from scenescore.grid.burn import burn_mask
from scenescore.grid.features import Features
from scenescore.grid.frame import Window
from scenescore.grid.masks import inside
from scenescore.grid.tiling import cut
from scenescore.inputs.rasters import Raster
from scenescore.inputs.scene import Scene, Vector
from scenescore.inputs.vectors import read_features
from scenescore.objects.finds import Finds, Instances, find_in_tile, merge_finds
from scenescore.pixels.books import Bookkeeping, Books
from scenescore.pixels.counting import Counting, Tile, count_tile
from scenescore.pixels.ledger import Ledger


@dataclass(frozen=True)
class Rules:
    """All that a scan depends on, beside its scenes."""

    reading: Reading
    keeping: Bookkeeping | None = None  # None without the pixel view
    object_threshold: float | None = None  # None without the object view
    regions: Vector | None = None
    regions_by: str = ""

    @property
    def graded(self) -> bool:
        """Whether a 1 among integer scores may be a low score, and so be compared with the truth.

        The pixel view has the truth's pixels at hand. Without it, the units or the threshold have to say so.
        """
        return self.reading.divisor > 1 or self.keeping is not None or (self.object_threshold or 0) > 1


@dataclass
class Scanned:
    books: Books = field(default_factory=Books)
    finds: dict[int, list[Finds]] = field(default_factory=dict)  # by the scene's position
    evidence: Evidence = field(default_factory=Evidence)

    def add(self, other: "Scanned") -> None:
        self.books.add(other.books)
        self.evidence.add(other.evidence)
        for position, finds in other.finds.items():
            self.finds.setdefault(position, []).extend(finds)

    def finish_scenes(self, scenes: Mapping[int, Scene], rules: Rules) -> None:
        """Reduce each scene whose tiles are all in to its metrics."""
        if rules.keeping:
            for position in scenes.keys() & self.books.open.keys():
                scene = scenes[position]
                self.books.finish_if_whole(position, grid_of(scene), scene.tags, rules.keeping)


def merge_scanned(parts: Sequence[Scanned]) -> Scanned:
    merged = Scanned()
    for part in parts:
        merged.add(part)
    return merged


def scan_job(rules: Rules, job: Job) -> Scanned:
    reuse_large_blocks()
    scanned, errors = Scanned(), []
    for patch in job:
        try:
            _scan_patch(patch, rules, scanned)
        except InputError as error:
            errors.append(error)
        scanned.finish_scenes({patch.position: patch.scene}, rules)
    raise_all(errors)
    return scanned


def _scan_patch(patch: Patch, rules: Rules, scanned: Scanned) -> None:
    scene, grid, evidence = patch.scene, grid_of(patch.scene), scanned.evidence
    halo = math.ceil(rules.keeping.counting.tolerance) if rules.keeping else 0
    shapes = load_shapes(scene, patch.area.grown(halo), rules.reading)
    for role, features in shapes.items():
        evidence.faults.add(scene.id, role, features)
        if rules.reading.classes and features.labels is not None:
            evidence.class_names.setdefault(role, set()).update(features.labels)
    if len(shapes.get("truth", ())):
        evidence.truth_met.add(patch.position)
    regions = read_features(rules.regions, grid.frame, patch.area.bounds) if rules.regions else None

    finds = []
    for window in cut(patch.area, patch.tile):
        tile = read_tile(scene, shapes, window.grown(halo).overlap(grid.window), rules.reading)
        if rules.keeping:
            ledgers = _count_pixels(patch, tile, window, regions, rules, rules.keeping, scanned.books)
            evidence.add_digest(patch.position, tile_digest(tile, window, rules.reading.classes))
        else:  # the range of the scores decides their units
            ledgers = count_tile(tile, [(window, None)], Counting(())) if tile.scores else []
        if scene.prediction:
            family = score_family(scene, rules.reading.classes)
            for counts in (counts for ledger in ledgers for counts in ledger.classes):
                evidence.add_scores(counts.tally, family, rules.reading.divisor, scene.prediction.source.path)
        for role, stats, layout in survey_tile(scene, tile, window, ledgers, rules.reading, rules.graded):
            key = scene.entry, role, getattr(scene, role).source.path
            evidence.add_raster(key, stats)
            evidence.add_layout(patch.position, key, layout)
        if rules.object_threshold is not None and has_raster(scene):
            finds.append(_find_objects(scene, tile, window, rules.object_threshold))
    if finds:
        scanned.finds.setdefault(patch.position, []).append(merge_finds(finds))


def has_raster(scene: Scene) -> bool:
    return any(isinstance(one, Raster) for one in (scene.prediction, scene.truth, scene.aoi, scene.ignore))


def _count_pixels(
    patch: Patch,
    tile: Tile,
    window: Window,
    regions: Features | None,
    rules: Rules,
    keeping: Bookkeeping,
    books: Books,
) -> list[Ledger]:
    pieces = list(cut(window, (patch.blocks.side, patch.blocks.side))) if patch.blocks else [window]
    ledgers = count_tile(tile, [(piece, None) for piece in pieces], keeping.counting)
    wide, part = has_wide_scores(patch.scene, keeping.classes), window.within(tile.window)
    by_piece = dict(zip(pieces, ledgers, strict=True))
    books.add_tile(patch.position, grid_of(patch.scene), patch.blocks, by_piece, wide, keeping)

    if regions is not None and regions.labels is not None:
        near = regions.shapes.meeting(window.bounds)
        for name in set(regions.labels[near]):
            mask = burn_mask(regions.shapes.take(near & (regions.labels == name)), tile.window)
            rows, cols = (np.flatnonzero(mask[part].any(axis=axis)).tolist() for axis in (1, 0))
            if rows:
                box = Window(
                    window.row + rows[0], window.col + cols[0], rows[-1] - rows[0] + 1, cols[-1] - cols[0] + 1
                )
                [ledger] = count_tile(tile, [(box, mask)], keeping.counting)
                books.add_pool((rules.regions_by, name), keeping.poolable(ledger, wide))
    return ledgers


def _find_objects(scene: Scene, tile: Tile, window: Window, threshold: float) -> Finds:
    part = window.within(tile.window)
    outside = _detected_outside(scene, tile, part, threshold)
    if window != tile.window:
        core = np.zeros(tile.window.shape, bool)
        core[part] = True
        tile = replace(tile, ground=inside(core, tile.ground))
    detected: Sequence[tuple[np.ndarray, np.ndarray] | Instances] | None = None
    truth: Sequence[np.ndarray | Instances] | None = None
    if isinstance(scene.prediction, Raster):
        masks = [
            inside(scores.detected(scores.scaling.cut(threshold)), tile.ground) for scores in tile.scores
        ]
        if scene.prediction.source.kind == "instances":
            detected = _instances(scene.prediction, tile.layers["prediction"].values, masks, part)
        else:
            detected = [
                (np.ascontiguousarray(mask[part]), scores.of(np.flatnonzero(mask)))
                for mask, scores in zip(masks, tile.scores, strict=True)
            ]
    if isinstance(scene.truth, Raster) and scene.truth.source.kind == "instances":
        truth = _instances(scene.truth, tile.layers["truth"].values, tile.buildings, part)
    elif isinstance(scene.truth, Raster):
        truth = [np.ascontiguousarray(mask[part]) for mask in tile.buildings]
    ground = None if tile.raster_ground is None else np.ascontiguousarray(tile.raster_ground[part])
    gaps = None if tile.prediction_gaps is None else np.ascontiguousarray(tile.prediction_gaps[part])
    return find_in_tile(window, ground, detected, truth, gaps, outside)


def _detected_outside(
    scene: Scene, tile: Tile, part: tuple[slice, slice], threshold: float
) -> Sequence[tuple[np.ndarray, None] | Instances]:
    """The detected pixels that `aoi`, `ignore` or the truth's nodata take away, by class."""
    if not isinstance(scene.prediction, Raster) or tile.ground is None:
        return ()
    layer = tile.layers["prediction"]
    excluded = inside(~tile.ground, layer.valid)
    if not excluded.any():
        return ()
    masks = [scores.detected(scores.scaling.cut(threshold)) & excluded for scores in tile.scores]
    if scene.prediction.source.kind == "instances":
        return _instances(scene.prediction, layer.values, masks, part)
    return [(np.ascontiguousarray(mask[part]), None) for mask in masks]


def _instances(
    raster: Raster, bands: np.ndarray, masks: Sequence[np.ndarray], part: tuple[slice, slice]
) -> list[Instances]:
    # Each piece of a mosaic may number its objects from 1, so there an id says nothing of distant pixels.
    return [
        Instances(np.where(mask[part], band[part], 0), joins_parts=raster.mosaic is None)
        for band, mask in zip(bands, masks, strict=True)
    ]
