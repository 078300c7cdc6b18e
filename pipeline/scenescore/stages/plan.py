"""The first stage: a config to its scenes, from the files' headers alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from hashlib import sha256
from typing import Any

from scenescore.config.loading import ROLES, load_config
from scenescore.config.schema import Config
from scenescore.errors import InputError, listing
from scenescore.execution.engine import Engine
from scenescore.io.raster.raster import Raster
from scenescore.io.vector import is_vector
from scenescore.io.versions import (
    Identify,
    TakenVersions,
    adopt_versions,
    by_change_time,
    by_contents,
    file_version,
    take_versions,
)
from scenescore.results.requirements import check_gates
from scenescore.results.run_data import RunData
from scenescore.scenes.headers import Use
from scenescore.scenes.plan import plan_scenes
from scenescore.scenes.scene import Plan, Scene, map_alike
from scenescore.stages.maps import check_maps


def plan_run(config: Config, engine: Engine, expect: Callable[[int], None] = lambda files: None) -> Plan:
    """Raises everything that can be found wrong before a pixel is read.

    `expect` is told how many local rasters the prediction has, before their headers are read.
    """

    def read_headers(read: Callable[[Any], Any], tasks: Sequence[Any], are_long: bool) -> list[Any]:
        if are_long or engine.has_cluster:
            return engine.map("Reading headers", read, tasks)
        expect(sum(role == "prediction" and not is_vector(file) for uses in tasks for role, file in uses))
        parts = engine.map("Reading headers", partial(_with_versions, read), tasks, "serial")
        for _, versions in parts:
            adopt_versions(versions)
        return [headers for headers, _ in parts]

    plan = plan_scenes(config, read_headers)
    for level in config.regions.levels if config.regions else ():
        if any(level in scene.tags for scene in plan.scenes):
            cause = f"`{level}` names both the regions' column and a tag, so their groups would mix"
            raise InputError("regions.by", cause, "rename the tag")
    check_gates(config, plan.views, plan.scenes)
    if config.maps:
        check_maps(plan)
    return replace(plan, versions=scene_versions(plan, by_contents))


def _with_versions(read: Callable[[Any], Any], uses: Sequence[Use]) -> tuple[Any, TakenVersions]:
    """A helper that reads headers also takes their files' versions, which spares the driver opening them."""
    return read(uses), take_versions(source.path for _, source in uses)


def plan_stored_run(run: RunData, engine: Engine) -> tuple[Config, Plan]:
    """Find a stored run's inputs again. Raises unless they are still the files that it scored."""
    where, then = run.folder or "result", run.scenes.file_versions()
    if None in then.values():
        cause = "it was scored from data in memory, which a run doesn't keep"
        raise InputError(where, cause, "save the inputs as files, and score those")
    config = load_config(run.config)
    plan = plan_run(config, engine)
    versions = (
        scene_versions(plan, by_change_time)
        if run.summary["run"].get("migrated_from") == 1
        else plan.versions
    )
    now = {scene.id: version for scene, version in zip(plan.scenes, versions, strict=True)}
    if changed := [name for name in then | now if then.get(name) != now.get(name)]:
        cause = f"the files of {listing(changed, 3)} have changed since they were scored"
        raise InputError(where, cause, "run its config.yaml again")
    return config, plan


def scene_versions(plan: Plan, identify: Identify) -> tuple[str | None, ...]:
    @cache  # thousands of scenes may share their files
    def version(*paths: str | None) -> str | None:
        files = [file_version(path, identify) for path in paths if path is not None]
        return sha256(ascii(files).encode()).hexdigest()[:16] if len(files) == len(paths) else None

    return tuple(map_alike(lambda scene: version(*_paths(scene)), plan.scenes))


def _paths(scene: Scene) -> Iterator[str | None]:
    """None stands for data in memory."""
    for file in filter(None, (getattr(scene, role) for role in ROLES)):
        for piece in file.mosaic.pieces if isinstance(file, Raster) and file.mosaic else [file]:
            yield piece.source.path if piece.source.data is None else None
