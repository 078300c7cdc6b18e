"""A stored run made ready to browse: its layout, its views and its backdrop."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import Any
from zlib import crc32

import numpy as np

from scenescore.browse.backdrop import Backdrop
from scenescore.browse.counted_windows import CountedWindows, stored_tiles
from scenescore.browse.index import ObjectIndex
from scenescore.browse.inputs import find_inputs, has_pictures
from scenescore.browse.layout import MapLayout, no_extents, union, widen
from scenescore.browse.marks import MARKS
from scenescore.browse.object_view import ObjectView
from scenescore.browse.pixel_view import PixelView
from scenescore.browse.query import Filters, Query
from scenescore.browse.regions import region_rows
from scenescore.errors import InputError
from scenescore.execution.engine import Engine
from scenescore.geometry.geoparquet import table_crs
from scenescore.geometry.measure import measure
from scenescore.geometry.polygons import Bounds, boxes_intersect
from scenescore.report.html.sources import open_sources
from scenescore.results.object_rows import ObjectRows
from scenescore.results.regions import region_names
from scenescore.results.run_data import RunData
from scenescore.scenes.scene import Plan
from scenescore.tables import float_values

_MOST_FRAMES = 400  # scenes that are outlined on the map
_MOST_REMARKS = 5
_PATIENCE = 2  # seconds that the page waits for the inputs, before it opens without them

Later = Callable[[Callable[[], Any]], Future]


class OpenRun:
    def __init__(self, run: RunData, engine: Engine, later: Later) -> None:
        """`later` runs slow work in the background."""
        self.run, self._ids = run, run.scenes.ids
        self._numbers = {name: number for number, name in enumerate(self._ids)}
        tiles = stored_tiles(run) if run.overall("pixel") else None
        layout = _layout(run, tiles)
        index = ObjectIndex(run, layout) if run.overall("object") else None
        extents = index.extents if index is not None else no_extents(len(self._ids))
        if tiles:
            widen(extents, tiles.scene, *np.hsplit(tiles.boxes(layout), 2))
        self.layout = layout.laid_out(extents, 0 if layout.crs else _longest_side(run))
        self._extents = extents + np.tile(self.layout.offsets, 2)

        def find_backdrop() -> Backdrop:
            nothing = Plan((), (), None, ())
            sources = (
                find_inputs(run, tiles, self.layout, engine)
                if has_pictures(run)
                else open_sources(run, nothing)
            )
            return Backdrop(sources, self._ids, self.layout)

        self.backdrop: Future[Backdrop] = later(find_backdrop)
        self.objects: ObjectView | None = None
        self.pixels: PixelView | None = None
        if tiles:
            self.pixels = PixelView(run, self.layout, tiles, lambda: self.backdrop.result().sources)
            later(self.pixels.search(Filters()).windows)
        if index is not None:
            index.move_scenes(self.layout.offsets)
            regions = later(partial(region_rows, run, index)).result if region_names(run) else dict
            self.objects = ObjectView(run, index, self.layout, regions)

    def view(self, query: Query, filters: Filters) -> ObjectView | PixelView:
        if filters.scene is not None and filters.scene not in self._numbers:
            raise InputError(self.run.folder, f"it has no scene `{filters.scene}`", "clear the filters")
        if (named := filters.named_region) and named[1] not in region_names(self.run).get(named[0], ()):
            raise InputError(self.run.folder, f"it has no region `{filters.region}`", "clear the filters")
        view = (self.pixels if query.view == "pixel" else None) or self.objects or self.pixels
        assert view is not None, "every run has a view"
        return view

    def describe(self) -> dict[str, Any]:
        views = {"object": self.objects, "pixel": self.pixels}
        errors = np.nan_to_num(self.run.scenes.errors("object" if self.objects else "pixel")[0])
        wait([self.backdrop], _PATIENCE)
        return {
            "views": {name: view.describe() for name, view in views.items() if view},
            "scenes": [self._ids[number] for number in np.argsort(-errors, kind="stable")],
            "is_sample": bool(self.run.config.get("sample")),
            "layout": crc32(str(self.layout.crs).encode() + self.layout.offsets.tobytes()),
            "layers": self.backdrop.result().layers() if self.backdrop.done() else None,
        }

    def extent(self, query: Query, filters: Filters) -> Bounds | None:
        """The bounds of the chosen region or scene, or else of the whole run."""
        in_region, extents = self.view(query, filters).extent(filters), self._scene_extents()
        return (
            union(extents[[self._numbers[filters.scene]]]) if filters.scene else in_region or union(extents)
        )

    def drawing(self, query: Query, filters: Filters) -> dict[str, Any]:
        """All that the map shows but its pictures."""
        view, extents = self.view(query, filters), self._scene_extents()
        near = np.flatnonzero(boxes_intersect(extents, query.box)).tolist()
        near = [self._numbers[filters.scene]] if filters.scene else near
        backdrop = self.backdrop.result() if self.backdrop.done() else None
        has_pixels = view is self.pixels and backdrop and backdrop.draws_pixels(query, filters)
        remarks = list(backdrop.sources.remarks)[:_MOST_REMARKS] if backdrop else []
        if self.objects and (damaged := self.objects.marks.damaged):
            remarks.append(f"{MARKS}: {damaged:,} of its lines are no marks, and were passed over")
        return ({"pixels": True} if has_pixels else view.drawing(query, filters)) | {
            "frames": [[self._ids[n], extents[n].tolist()] for n in near]
            if len(near) <= _MOST_FRAMES
            else [],
            "scale": self.layout.scale(query.box, near[0] if near else 0),
            "remarks": remarks,
        }

    def _scene_extents(self) -> np.ndarray:
        """By their grids once those are known, and until then by what the run stored."""
        if not self.backdrop.done():
            return self._extents
        grids = self.backdrop.result().extents
        return np.where(np.isfinite(grids), grids, self._extents)


def _layout(run: RunData, tiles: CountedWindows | None) -> MapLayout:
    """The tables don't say which scenes have a CRS. Those without are measured in their coordinates."""
    count = len(run.scenes)
    if run.overall("object"):
        objects = ObjectRows(run)
        crs, first = objects.crs, next(objects.groups(), None)
        xs, on_map = first.bounds[0] if first else np.zeros(0), np.full(count, bool(crs))
        for group in objects.groups() if crs and run.overall("object")["area_unit"] is None else ():
            for scene, row in zip(*np.unique(group.scene, return_index=True), strict=True):
                area, stated = measure(group.outline(row)).area[0], group.column("area")[row].as_py()
                on_map[scene] = stated is None or not np.isclose(area, stated, rtol=1e-12, atol=0)
    if tiles:
        crs, xs = table_crs(run.tables["tiles"]), tiles.bounds[:, 0]
        on_map = np.full(count, bool(crs))
        on_map[tiles.scene[(tiles.bounds[:, :2] == tiles.windows[:, 1::-1]).all(axis=1)]] = False
    xs = xs[np.isfinite(xs)]
    return MapLayout(crs, on_map, float(xs[0]) if len(xs) else 0.0, np.zeros((count, 2)))


def _longest_side(run: RunData) -> float:
    """The largest scene's side in pixels, taken as a square. Its objects need not reach its edges."""
    if "object_ground" not in run.tables:
        return 0
    return float(np.sqrt(np.fmax.reduce(float_values(run.tables["object_ground"]["area"]), initial=0)))
