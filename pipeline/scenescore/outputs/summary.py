"""The views' results to summary.json."""

import math
import platform
import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Any

from scenescore import __version__
from scenescore.config.gates import judge
from scenescore.config.loading import ROLES
from scenescore.config.schema import Config
from scenescore.engine.input_notes import InputFaults
from scenescore.engine.pipeline import Scored
from scenescore.engine.read_as import read_as
from scenescore.outputs.result import Result
from scenescore.outputs.stored import FORMAT, stored_config
from scenescore.outputs.summary_analysis import analysed
from scenescore.redaction import redact, redact_path
from scenescore.results import Metrics, ViewResult

VIEWS = ("pixel", "object")
LIBRARIES = ("numpy", "numba", "rasterio", "pyproj", "pyarrow", "dask", "pyogrio", "shapely")


def assemble(config: Config, scored: Scored, started: float) -> Result:
    """Analyse the views and put the result together. `started` is the run's `time.perf_counter`."""
    scored = analysed(config, scored)
    tables = {name: table for view in scored.views.values() for name, table in view.tables.items()}
    summary = build_summary(scored, time.perf_counter() - started)
    summary["run"]["tables"] = list(tables)
    summary["read_as"] = read_as(config, scored.plan, scored.scan)
    summary["require"] = judge(config.require, summary)
    return Result(summary, tables, stored_config(config.model_copy(update={"views": scored.plan.views})))


def build_summary(scored: Scored, seconds: float) -> dict[str, Any]:
    views = scored.views

    def side_by_side(pick: Callable[[ViewResult], Metrics | None]) -> dict[str, Metrics | None]:
        return {name: pick(views[name]) if name in views else None for name in VIEWS}

    def by_name(pick: Callable[[ViewResult], dict[str, Metrics]]) -> dict[str, Any]:
        each = side_by_side(pick)
        names = dict.fromkeys(name for found in each.values() for name in found or ())
        return {name: {view: (found or {}).get(name) for view, found in each.items()} for name in names}

    background = frozenset.intersection(*(view.background_ids for view in views.values()))
    scenes = {
        name: {
            "background": name in background,
            **({"clean": _clean(both)} if name in background else {}),
            **both,
        }
        for name, both in by_name(lambda view: view.scenes).items()
    }
    tags = sorted({tag for view in views.values() for tag in view.groups})
    faults = InputFaults()
    for view in views.values():
        faults.merge(view.faults or InputFaults())
    notes = [*scored.plan.notes, *faults.notes(), *(note for view in views.values() for note in view.notes)]
    verdicts = [scenes[name]["clean"] for name in background]
    return {
        "format": FORMAT,
        "overall": side_by_side(lambda view: view.overall),
        "scenes": scenes,
        "classes": by_name(lambda view: view.classes),
        "groups": {tag: by_name(lambda view, tag=tag: view.groups.get(tag, {})) for tag in tags},  # type: ignore[misc]
        "background": {
            "scenes": len(background),
            "clean": None if None in verdicts else sum(verdicts),
            **side_by_side(lambda view: {**view.background, "with": view.overall}),
        },
        "maps": None,
        "notes": [redact(note) for note in dict.fromkeys(notes)],
        "run": _run(scored, seconds),
    }


def _clean(scene: dict[str, Metrics | None]) -> bool | None:
    """Whether nothing was detected. Without a threshold nobody can say."""
    points = [metrics["at"] for metrics in scene.values() if metrics]
    return all(at[0]["fp"] == 0 for at in points if at) if any(points) else None


def _run(scored: Scored, seconds: float) -> dict[str, Any]:
    units, redacted = scored.scan.units, cache(redact_path)  # thousands of scenes may share a file
    loaded = {name: sys.modules[name].__version__ for name in LIBRARIES if name in sys.modules}
    if "rasterio" in loaded:
        loaded["gdal"] = sys.modules["rasterio"].__gdal_version__
    return {
        "versions": {"scenescore": __version__, "python": platform.python_version(), **loaded},
        "views": list(scored.views),
        "score_units": units.name if units.spans else None,
        "score_divisor": scored.scan.rules.reading.divisor,
        "passes": scored.scan.passes,
        "inputs": {
            scene.id: {role: redacted(file.source.path) for role in ROLES if (file := getattr(scene, role))}
            for scene in scored.plan.scenes
        },
        "seconds": math.ceil(seconds * 1000) / 1000,
    }
