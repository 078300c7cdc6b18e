"""The run's input files, as far as the report goes back to them for its pictures."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from scenescore.config.loading import load_config
from scenescore.engine.evidence import Evidence
from scenescore.engine.passes import pixel_reading
from scenescore.engine.tile import Reading, load_shapes, read_tile
from scenescore.errors import InputError
from scenescore.grid.frame import Window
from scenescore.inputs.locations import is_url, redact
from scenescore.inputs.plan import Plan, plan_scenes
from scenescore.inputs.scene import Scene
from scenescore.outputs.result import Result
from scenescore.outputs.stored import SUMMARY
from scenescore.pixels.counting import Tile
from scenescore.pixels.units import BYTE_MOST

T, R = TypeVar("T"), TypeVar("R")

# Each step's work is bounded by its size. This is for storage that is slow whatever the size.
STEP_SECONDS, STEP_SHARE_OF_RUN = 1.0, 0.02


@dataclass
class Sources:
    """No fault of an input stops the report: it becomes a remark, and the picture goes without."""

    scenes: dict[str, Scene] = field(default_factory=dict)
    reading: Reading = field(default_factory=Reading)
    step_seconds: float = STEP_SECONDS
    remarks: dict[str, None] = field(default_factory=dict)  # an ordered set

    def remark(self, text: str) -> None:
        self.remarks[redact(text)] = None

    def attempt(self, read: Callable[[], R]) -> R | None:
        try:
            return read()
        except InputError as error:
            self.remark(f"{error.where}: {error.cause}")
            return None

    def changed(self, scene: Scene) -> None:
        self.scenes.pop(scene.id, None)
        self.remark(f"{scene.id}: its inputs have changed since the run")

    def in_time(self, items: Iterable[T]) -> Iterator[T]:
        """The first item, and the others while the step has time left."""
        deadline = None
        for item in items:
            if deadline and time.monotonic() > deadline:
                self.remark("the inputs were slow to read")
                return
            yield item
            deadline = deadline or time.monotonic() + self.step_seconds

    def tile(self, scene: Scene, window: Window) -> Tile | None:
        def read() -> Tile:
            shapes = load_shapes(scene, window, self.reading)
            return read_tile(scene, shapes, window, self.reading, Evidence())

        return self.attempt(read)


def replan(result: Result) -> Plan:
    """The scenes of a stored run, as its files are now."""
    return plan_scenes(load_config(result.config))


def open_sources(result: Result, plan: Plan | None) -> Sources:
    run = result.summary["run"]
    sources = Sources(step_seconds=max(STEP_SECONDS, STEP_SHARE_OF_RUN * run["seconds"]))
    if not (found := plan or sources.attempt(lambda: replan(result))):
        return sources
    divisor = run.get("score_divisor") or (BYTE_MOST if run["score_units"] == "value / 255" else 1)
    # Thousands of scene entries take long to validate, and the reading needs none of them.
    options = load_config({**result.config, "scenes": result.config["scenes"][:1]})
    sources.reading = pixel_reading(options, divisor)
    sources.scenes = {scene.id: scene for scene in found.scenes if scene.id in result.summary["scenes"]}
    if plan is None and result.folder:
        for scene in list(sources.scenes.values()):
            path = scene.prediction.source.path if scene.prediction else ""
            with suppress(OSError):
                if not is_url(path) and os.path.getmtime(path) > os.path.getmtime(result.folder / SUMMARY):
                    sources.changed(scene)
    return sources
