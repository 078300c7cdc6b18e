"""The run's input files, which the report reads again for its pictures."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from scenescore.config.schema import Config, PixelOptions
from scenescore.errors import InputError
from scenescore.geometry.grid import Window
from scenescore.pixel.counting import Tile
from scenescore.redaction import redact
from scenescore.results.run_data import RunData
from scenescore.scenes.scene import Plan, Scene
from scenescore.scenes.tiles import TileRules, load_shapes, pixel_tile_rules, read_tile

T = TypeVar("T")


@dataclass
class Sources:
    """Reads the inputs for pictures.

    An input's error doesn't stop the report: it becomes a remark on the page.
    """

    tile_rules: TileRules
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

    def tile(self, scene: Scene, window: Window) -> Tile | None:
        def read() -> Tile:
            shapes = load_shapes(scene, window, self.tile_rules)
            return read_tile(scene, shapes, window, self.tile_rules)

        return self.attempt(read)


def open_sources(result: RunData, plan: Plan | InputError) -> Sources:
    pixel = PixelOptions(**result.config.get("pixel", {}))
    options = Config.model_construct(scenes=(), classes=result.config.get("classes"), pixel=pixel)
    rules, overall = (
        pixel_tile_rules(options, result.summary["run"]["score_divisor"]),
        result.overall("pixel") or {},
    )
    sources = Sources(replace(rules, min_cover=overall.get("min_cover"), fractions="fraction" in overall))
    if isinstance(plan, InputError):
        sources.remark(f"{plan.where}: {plan.cause}")
    else:
        sources.scenes = {scene.id: scene for scene in plan.scenes}
    return sources
