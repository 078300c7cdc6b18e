"""What a scan learns about its inputs, to be judged for the run as a whole."""

import math
from dataclasses import dataclass, field, replace

from msgspec import structs

from scenescore.pixel.histogram import ScoreHistogram
from scenescore.pixel.units import Family, Span
from scenescore.scenes.validate.raster_layout import SceneLayout
from scenescore.scenes.validate.raster_stats import RasterStats
from scenescore.scenes.validate.shapes import FeatureRepairs
from scenescore.stats.digest import Digests, added_digests

FileKey = tuple[int, str, str]  # the config entry, the role and the path


@dataclass
class InputStats:
    spans: dict[Family, Span] = field(default_factory=dict)
    graded: bool = False  # whether any score is neither 0 nor 1: if not, the predictions are masks
    rasters: dict[FileKey, RasterStats] = field(default_factory=dict)
    # By the scene's position, until all of its tiles are in.
    layouts: dict[tuple[int, FileKey], SceneLayout] = field(default_factory=dict)
    class_names: dict[str, set[str]] = field(default_factory=dict)  # by role
    touched_by_truth: set[int] = field(default_factory=set)  # the scenes that a footprint reaches
    touched_by_prediction: set[int] = field(default_factory=set)  # likewise, by its shapes
    digests: dict[int, Digests] = field(default_factory=dict)  # by scene
    repairs: FeatureRepairs = field(default_factory=FeatureRepairs)
    footprints: int = 0  # those that are burned by the pixels' centres, and don't reach their scene's edge
    unburned: int = 0  # those of them that hold no centre
    in_masks: tuple[int, int] | None = None  # `unburned` and `footprints` in finer masks, from `check_cover`

    def add_scores(self, histogram: ScoreHistogram, family: Family, divisor: int, file: str) -> None:
        scores = histogram.scores.ravel()
        if ends := list(filter(math.isfinite, scores[:4].tolist() + scores[-4:].tolist())):
            self.graded |= len(histogram) > 2 or not {0, 1}.issuperset(ends)
            low, high = min(ends), max(ends)
            if family == "integer":
                low, high = round(low * divisor, 0), round(high * divisor, 0)
            self._add_span(family, Span((low, file), (high, file)))

    def add_raster(self, key: FileKey, stats: RasterStats) -> None:
        """`stats` must not change afterwards, since totals that are added up share it."""
        if before := self.rasters.get(key):
            before = structs.replace(before)
            before.add(stats)
        self.rasters[key] = before or stats

    def add_layout(self, position: int, key: FileKey, layout: SceneLayout) -> None:
        if before := self.layouts.pop((position, key), None):
            layout = replace(layout)
            layout.add(before)
        if layout.pixels < layout.scene.pixels:
            self.layouts[position, key] = layout
        elif layout.lines or layout.rows:
            found = RasterStats(
                has_holes=layout.has_holes(), footprints=layout.footprints(), runs=layout.runs
            )
            self.add_raster(key, found)

    def add_digest(self, position: int, digests: Digests) -> None:
        before = self.digests.get(position)
        self.digests[position] = added_digests(before, digests) if before else digests

    def add_footprints(self, unburned: int, footprints: int) -> None:
        self.unburned += unburned
        self.footprints += footprints

    def add(self, other: "InputStats") -> None:
        for family, span in other.spans.items():
            self._add_span(family, span)
        for key, stats in other.rasters.items():
            self.add_raster(key, stats)
        for (position, key), layout in other.layouts.items():
            self.add_layout(position, key, layout)
        for role, names in other.class_names.items():
            self.class_names.setdefault(role, set()).update(names)
        for position, digest in other.digests.items():
            self.add_digest(position, digest)
        self.add_footprints(other.unburned, other.footprints)
        self.graded |= other.graded
        self.touched_by_truth |= other.touched_by_truth
        self.touched_by_prediction |= other.touched_by_prediction
        self.repairs.merge(other.repairs)

    def _add_span(self, family: Family, span: Span) -> None:
        self.spans[family] = self.spans.get(family, span).joined(span)
