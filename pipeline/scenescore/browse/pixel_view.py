"""What the page shows of a run's pixels. Counts come from the stored curves, and places from its tiles."""

import threading
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import pyarrow.compute as pc

from scenescore.browse.counted_windows import (
    WINDOW_SIDE,
    CountedWindows,
    count_again,
    first_threshold,
    read_again,
)
from scenescore.browse.heat import spread_cells
from scenescore.browse.layout import MapLayout, union
from scenescore.browse.pixel_search import PixelSearch, filtered_masks
from scenescore.browse.query import COUNTS, PAGE, Filters, Query
from scenescore.browse.regions import disagreement, region_outline, stored_levels
from scenescore.errors import InputError
from scenescore.geometry.geos import to_geos
from scenescore.geometry.grid import Georef, Window
from scenescore.geometry.polygons import Bounds, Shapes, no_shapes
from scenescore.geometry.rasterize import burn_mask
from scenescore.geometry.reproject import reproject
from scenescore.pixel.counting import Tile
from scenescore.report.html.pixel_cells import Masks, deepest_pixel
from scenescore.report.html.sources import Sources
from scenescore.report.thresholds import ShortThresholds
from scenescore.results.regions import Level, region_names
from scenescore.results.run_data import RunData
from scenescore.scenes.scene import Scene, grid_of

_SEARCHES_KEPT = 8


class PixelView:
    def __init__(
        self, run: RunData, layout: MapLayout, tiles: CountedWindows, sources: Callable[[], Sources]
    ) -> None:
        """`sources` is a function, since the input files are still being found in the background."""
        self._run, self._layout, self._tiles, self._sources = run, layout, tiles, sources
        self._classes, self._threshold = tuple(run.summary["classes"]), first_threshold(run)
        self._lock = threading.Lock()
        self._searches = lru_cache(_SEARCHES_KEPT)(self._new_search)

    def describe(self) -> dict[str, Any]:
        return {
            "threshold": self._threshold,
            "classes": self._classes,
            "regions": region_names(self._run),
            "confusion": self._run.overall("pixel").get("confusion"),
        }

    def extent(self, filters: Filters) -> Bounds | None:
        """The bounds of the places that were found in the chosen region."""
        return union(self.search(filters).windows().boxes(self._layout)) if filters.named_region else None

    def listing(self, query: Query, filters: Filters) -> dict[str, Any]:
        """The thresholds at which the counts are known, and a page of the places where errors are densest."""
        search = self.search(filters)
        windows = search.windows()
        region, remark = filters.named_region, None
        is_partial = search.unsearched or search.unreadable or filters.cell or filters.scene or filters.label
        if region and not is_partial:
            remark = disagreement(self._run, "pixel", region, windows.counts.sum(axis=0).tolist())
        density = _listed(windows, filters).sum(axis=1) / np.maximum(windows.pixels, WINDOW_SIDE**2)
        rows = np.flatnonzero(density)
        page = rows[np.argsort(-density[rows], kind="stable")][query.page * PAGE :][:PAGE]
        return {
            "points": self._points(filters),
            "total": len(rows),
            "items": [self._card(windows.take([row]), filters) for row in page],
            "remark": remark,
            "unsearched": search.unsearched,
            "unreadable": search.unreadable,
        }

    def drawing(self, query: Query, filters: Filters) -> dict[str, Any]:
        """A heat map, for where the page is too far out to draw the pixels."""
        windows = self.search(filters).windows()
        return {"heat": spread_cells(query, windows.boxes(self._layout), _listed(windows, filters))}

    def details(self, name: str, filters: Filters) -> dict[str, Any] | None:
        """A listed place's card and coordinates, or None if these filters have no such place."""
        windows, (scene, corner) = self.search(filters).windows(), name.split("-")
        is_there = (windows.windows[:, :2] == divmod(int(corner, 16), 2**32)).all(axis=1)
        if not len(rows := np.flatnonzero(is_there & (windows.scene == int(scene)))):
            return None
        chosen = windows.take(rows[:1])
        point, middle = self._listed_pixel(chosen, filters), chosen.bounds[0].reshape(2, 2).mean(axis=0)
        text, meaning = self._layout.coordinate(middle if point is None else point, int(scene))
        meaning += " of its middle" * (point is None)
        return self._card(chosen, filters) | {"coordinate": (text, meaning)}

    def search(self, filters: Filters) -> PixelSearch:
        if filters.label is not None and filters.label not in self._classes:
            raise InputError(self._run.folder, f"it has no `{filters.label}`", "clear the filters")
        keys = "scene", "level", "region", "label", "true", "predicted"
        with self._lock:
            return self._searches(Filters(**{key: getattr(filters, key) for key in keys}))

    @cached_property
    def _levels(self) -> dict[str, Level]:
        return stored_levels(self._run)

    def _outline(self, region: tuple[str, str], georef: Georef, bounds: Bounds | None) -> Shapes:
        level = region_outline(self._levels, region)
        return level.near(georef, bounds).shapes if level and bounds else no_shapes()

    def _new_search(self, filters: Filters) -> PixelSearch:
        tiles, ids = self._tiles, self._run.scenes.ids
        if filters.scene is not None:
            tiles = tiles.take(tiles.scene == ids.index(filters.scene))
        by_class = filters.label is not None or bool(filters.cell and self._classes)
        is_mixed = np.full(len(tiles.scene), by_class)
        if region := filters.named_region:
            import shapely

            outline = to_geos(self._outline(region, Georef(self._layout.crs), union(tiles.bounds)))
            outline, boxes = shapely.union_all(shapely.make_valid(outline)), shapely.box(*tiles.bounds.T)
            shapely.prepare(outline)
            is_near = shapely.intersects(outline, boxes)
            tiles, is_mixed = tiles.take(is_near), (is_mixed | ~shapely.contains(outline, boxes))[is_near]
        narrow = partial(self._masks, filters) if by_class or region else None

        def count(tile: CountedWindows) -> CountedWindows | None:
            sources = self._sources()
            scene = sources.scenes.get(ids[tile.scene[0]])
            return count_again(self._run, sources, scene, tile, self._layout, narrow) if scene else None

        return PixelSearch(tiles, is_mixed, len(self._classes) or 1, count)

    def _masks(self, filters: Filters, scene: Scene, tile: Tile) -> Masks:
        masks = filtered_masks(tile, self._threshold or 0, filters, self._classes)
        if not filters.named_region:
            return masks
        outlines = self._outline(filters.named_region, grid_of(scene).georef, tile.window.bounds)
        in_region = burn_mask(outlines, tile.window)
        return {name: mask * in_region for name, mask in masks.items()}

    def _listed_pixel(self, chosen: CountedWindows, filters: Filters) -> np.ndarray | None:
        """In the tables' coordinates, a pixel deep inside the errors for which the window is listed."""
        number, window, sources = chosen.scene[0], Window(*chosen.windows[0].tolist()), self._sources()
        scene = sources.scenes.get(self._run.scenes.ids[number])
        if not scene or chosen.too_large[0] or (tile := read_again(sources, scene, window)) is None:
            return None
        masks = self._masks(filters, scene, tile)
        if not (listed := np.any([masks[name] for name in _listed_outcomes(filters)], axis=0)).any():
            return None
        pixel = np.add(window.bounds[:2], deepest_pixel(listed))
        return reproject(pixel[None], grid_of(scene).georef, self._layout.georef(number))[0]

    def _metrics(self, filters: Filters) -> tuple[pc.Expression, Any]:
        """The rows of the curve, and the metrics. A run has them for one scene, region or class."""
        summary: Any = self._run.summary
        scope, name, metrics = "overall", "", summary["overall"]
        if filters.scene is not None:
            scope, name, metrics = "scene", filters.scene, summary["scenes"][filters.scene]
        elif filters.named_region:
            scope, name, metrics = (
                "group",
                filters.named_region[0],
                summary["groups"][filters.level][filters.region],
            )
        elif filters.label is not None:
            scope, name, metrics = "class", filters.label, summary["classes"][filters.label]
        rows = (pc.field("scope") == scope) & (pc.field("name") == name)
        rows = rows & (pc.field("value") == filters.region) if scope == "group" else rows
        return rows, metrics["pixel"] or {"at": [dict.fromkeys(("threshold", *COUNTS), 0)]}

    def _points(self, filters: Filters) -> list[list[float]]:
        """Rising thresholds, each with its TP, FP and FN."""
        (rows, metrics), short = self._metrics(filters), ShortThresholds(self._run, "pixel")
        curve = self._run.tables["pixel_curves"].filter(rows)
        points = {short(point["threshold"]): point for point in curve.to_pylist()}
        points |= {point["threshold"]: point for point in metrics["at"]}
        return [[at, *map(points[at].get, COUNTS)] for at in sorted(points) if np.isfinite(at)]

    def _card(self, chosen: CountedWindows, filters: Filters) -> dict[str, Any]:
        left, top, right, bottom = chosen.boxes(self._layout)[0].tolist()
        x, y, half = (left + right) / 2, (top + bottom) / 2, max(right - left, bottom - top) / 2
        window, counts = chosen.windows[0].tolist(), chosen.counts[0].tolist()
        return {
            "item": f"{chosen.scene[0]}-{window[0] << 32 | window[1]:x}",
            "scene": self._run.scenes.ids[chosen.scene[0]],
            "counts": {"cell": sum(counts)} if filters.cell else dict(zip(COUNTS, counts, strict=True)),
            "window": window,
            "box": (x - half, y - half, x + half, y + half),
        }


def _listed_outcomes(filters: Filters) -> tuple[str, ...]:
    return COUNTS if filters.cell else (filters.show,) if filters.show in COUNTS else ("fp", "fn")


def _listed(windows: CountedWindows, filters: Filters) -> np.ndarray:
    """Each one's counts, with 0 for the outcomes that the gallery doesn't list."""
    return windows.counts * np.isin(COUNTS, _listed_outcomes(filters))
