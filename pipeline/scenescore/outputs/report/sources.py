"""The run's input files, as far as the report goes back to them for its pictures."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from scenescore.config.cluster import Cluster
from scenescore.config.schema import Config, PixelOptions
from scenescore.engine.passes import pixel_reading
from scenescore.engine.scheduling import open_engine
from scenescore.engine.tile import Reading, load_shapes, read_tile
from scenescore.errors import InputError
from scenescore.grid.frame import Window
from scenescore.inputs.locations import redact
from scenescore.inputs.plan import Plan
from scenescore.inputs.scene import Scene
from scenescore.outputs.result import Result
from scenescore.outputs.stored_inputs import replan
from scenescore.pixels.counting import Tile

T = TypeVar("T")

# Each step's work is bounded by its size. This is for storage that is slow whatever the size.
STEP_SECONDS, STEP_SHARE_OF_RUN = 1.0, 0.02


@dataclass
class Sources:
    """No fault of an input stops the report: it becomes a remark, and the picture goes without."""

    reading: Reading
    step_seconds: float
    scenes: dict[str, Scene] = field(default_factory=dict)
    remarks: dict[str, None] = field(default_factory=dict)  # an ordered set

    def remark(self, text: str) -> None:
        self.remarks[redact(text)] = None

    def attempt(self, read: Callable[[], T]) -> T | None:
        try:
            return read()
        except InputError as error:
            self.remark(f"{error.where}: {error.cause}")
            return None

    def in_time(self, items: Iterable[T]) -> Iterator[T]:
        """The first item, and the others while the step has time left."""
        deadline = None
        for item in items:
            if deadline and time.monotonic() > deadline:
                self.remark("reading for them took too long, and was cut short")
                return
            yield item
            deadline = deadline or time.monotonic() + self.step_seconds

    def tile(self, scene: Scene, window: Window) -> Tile | None:
        def read() -> Tile:
            shapes = load_shapes(scene, window, self.reading)
            return read_tile(scene, shapes, window, self.reading)

        return self.attempt(read)


def open_sources(result: Result, plan: Plan | None) -> Sources:
    """Without a plan, a stored run's files are looked up again, and used only if none has changed."""

    def plan_again() -> Plan:
        with open_engine(Cluster(kind="local"), None, fresh=False, progress=False) as engine:
            return replan(result, engine)[1]

    run, stored = result.summary["run"], result.config
    options = Config.model_construct(
        classes=stored.get("classes"), pixel=PixelOptions(**stored.get("pixel", {}))
    )
    step_seconds = max(STEP_SECONDS, STEP_SHARE_OF_RUN * run["seconds"])
    sources = Sources(pixel_reading(options, run["score_divisor"]), step_seconds)
    if found := plan or sources.attempt(plan_again):
        sources.scenes = {scene.id: scene for scene in found.scenes}
    return sources
