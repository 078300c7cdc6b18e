"""Finding a stored run's inputs again, and only if they are the ones that it scored."""

from collections.abc import Iterator
from hashlib import sha256

from scenescore.config.loading import ROLES, load_config
from scenescore.config.schema import Config, Source
from scenescore.engine.pipeline import plan_run
from scenescore.engine.scheduling import Engine
from scenescore.errors import InputError, listing
from scenescore.inputs.plan import Plan
from scenescore.inputs.rasters import Raster
from scenescore.inputs.scene import Scene
from scenescore.io.versions import Identify, by_change_time, by_contents, file_version
from scenescore.outputs.result import Result


def scene_stamps(plan: Plan, identify: Identify = by_contents) -> dict[str, str | None]:
    """By scene, a digest of its files' sizes and times. Data in memory has none."""
    stamps: dict[str, str | None] = {}
    for scene in plan.scenes:
        sources = list(_sources(scene))
        files = [file_version(source.path, identify) for source in sources if source.data is None]
        stamps[scene.id] = (
            sha256(ascii(files).encode()).hexdigest()[:16] if len(files) == len(sources) else None
        )
    return stamps


def replan(result: Result, engine: Engine) -> tuple[Config, Plan]:
    where, then = result.folder or "result", result.summary["run"].get("stamps")
    if not then or None in then.values():
        cause = "it was scored from data in memory, which a run doesn't keep"
        raise InputError(where, cause, "save the inputs as files, and score those")
    config = load_config(result.config)
    plan = plan_run(config, engine)
    now = scene_stamps(plan)
    if now != then:
        now = {
            name: then[name] if then.get(name) == old else now[name]
            for name, old in scene_stamps(plan, by_change_time).items()
        }
    if changed := [name for name in then | now if then.get(name) != now.get(name)]:
        cause = f"the files of {listing(changed, 3)} have changed since they were scored"
        raise InputError(where, cause, "run its config.yaml again")
    return config, plan


def _sources(scene: Scene) -> Iterator[Source]:
    for file in filter(None, (getattr(scene, role) for role in ROLES)):
        pieces = file.mosaic.pieces if isinstance(file, Raster) and file.mosaic else [file]
        yield from (piece.source for piece in pieces)
