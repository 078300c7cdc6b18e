"""What the page shows of a run's pixels. Counts come from the stored curves, and places from its tiles."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow.compute as pc

from scenescore.browse.heat import spread_cells
from scenescore.browse.patches import COUNTS, PATCH_SIDE, Patches, first_threshold
from scenescore.browse.query import PAGE, Filters, Query
from scenescore.browse.sheet import Sheet
from scenescore.errors import InputError
from scenescore.geometry.polygons import Bounds
from scenescore.report.thresholds import ShortThresholds
from scenescore.results.run_data import RunData


class PixelView:
    def __init__(self, run: RunData, sheet: Sheet, patches: Callable[[], Patches]) -> None:
        """The `patches` may take a moment to come."""
        self._run, self._sheet, self._patches = run, sheet, patches

    def describe(self) -> dict[str, Any]:
        return {"threshold": first_threshold(self._run), "classes": list(self._run.summary["classes"])}

    def extent(self, filters: Filters) -> Bounds | None:
        return None

    def listing(self, query: Query, filters: Filters) -> dict[str, Any]:
        """The thresholds at which the counts are known, and a page of the places where errors are densest."""
        patches = self._patches()
        density = self._weights(patches, filters).sum(axis=1) / np.maximum(patches.pixels, PATCH_SIDE**2)
        rows = np.flatnonzero(density)
        page = rows[np.argsort(-density[rows], kind="stable")][query.page * PAGE :][:PAGE]
        return {"points": self._points(filters), "total": len(rows), "items": list(map(self._card, page))}

    def drawing(self, query: Query, filters: Filters) -> dict[str, Any]:
        """A heat map, for where the page is too far out to draw the pixels."""
        patches = self._patches()
        return {"heat": spread_cells(query, patches.boxes(self._sheet), self._weights(patches, filters))}

    def details(self, name: str, filters: Filters) -> dict[str, Any]:
        patches, (scene, corner) = self._patches(), name.split("-")
        is_there = (patches.windows[:, :2] == divmod(int(corner, 16), 2**32)).all(axis=1)
        if not len(rows := np.flatnonzero(is_there & (patches.scene == int(scene)))):
            raise InputError(self._run.folder, "it no longer has that patch", "choose another in the gallery")
        middle = patches.bounds[rows[0]].reshape(2, 2).mean(axis=0)
        return self._card(rows[0]) | {"coordinate": self._sheet.coordinate(middle, int(scene))}

    def _weights(self, patches: Patches, filters: Filters) -> np.ndarray:
        """Each one's counts, with 0 for those that the filters leave out."""
        weights = patches.counts * np.isin(COUNTS, [filters.show] if filters.show in COUNTS else ["fp", "fn"])
        if filters.scene is not None:
            weights[patches.scene != self._run.scenes.ids.index(filters.scene)] = 0
        return weights

    def _points(self, filters: Filters) -> list[list[float]]:
        """Rising thresholds, each with its TP, FP and FN. A run keeps no curve of a class in one scene."""
        summary: Any = self._run.summary
        scope, name, metrics = "overall", "", summary["overall"]
        if filters.scene is not None:
            scope, name, metrics = "scene", filters.scene, summary["scenes"][filters.scene]
        elif filters.label is not None and filters.label in summary["classes"]:
            scope, name, metrics = "class", filters.label, summary["classes"][filters.label]
        wanted = (pc.field("scope") == scope) & (pc.field("name") == name)
        curve, short = self._run.tables["pixel_curves"].filter(wanted), ShortThresholds(self._run, "pixel")
        points = {short(point["threshold"]): point for point in curve.to_pylist()}
        points |= {point["threshold"]: point for point in metrics["pixel"]["at"]}
        return [[at, *map(points[at].get, COUNTS)] for at in sorted(points) if np.isfinite(at)]

    def _card(self, row: int) -> dict[str, Any]:
        patch = Patches(*(column[row : row + 1] for column in self._patches()))
        (left, top, right, bottom), window = patch.boxes(self._sheet)[0].tolist(), patch.windows[0].tolist()
        x, y, half = (left + right) / 2, (top + bottom) / 2, max(right - left, bottom - top) / 2
        return {
            "item": f"{patch.scene[0]}-{window[0] << 32 | window[1]:x}",
            "scene": self._run.scenes.ids[patch.scene[0]],
            "counts": dict(zip(COUNTS, patch.counts[0].tolist(), strict=True)),
            "window": window,
            "box": (x - half, y - half, x + half, y + half),
        }
