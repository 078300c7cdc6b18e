"""A config to each view's results: plan, scan, then the views."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from scenescore.config.gates_names import check_gates
from scenescore.config.schema import Config, Source
from scenescore.engine.datum_checks import check_datums
from scenescore.engine.maps import check_maps
from scenescore.engine.passes import Scan, scan_run
from scenescore.engine.pixel_stage import score_pixels
from scenescore.engine.plan_coordinates import scene_crss, with_voc_boxes
from scenescore.engine.scheduling import Engine
from scenescore.errors import InputError
from scenescore.inputs.plan import Plan, plan_scenes
from scenescore.inputs.rasters import close_rasters
from scenescore.inputs.vectors import VectorHeader, describe
from scenescore.results import ViewResult


@dataclass(frozen=True)
class Scored:
    plan: Plan
    scan: Scan
    views: dict[str, ViewResult]


def plan_run(config: Config, engine: Engine) -> Plan:
    headers: dict[tuple[str, str | None, str | None], VectorHeader] = {}

    def read_headers(work: Callable[[Any], Any], batches: Sequence[Any]) -> Iterator[Any]:
        """Keep the headers of shapes, so that the datum check doesn't open thousands of files again."""
        for described, uses in zip(engine.map_light("Reading headers", work, batches), batches, strict=True):
            for (_, source), header in zip(uses, described, strict=True):
                if isinstance(header, VectorHeader):
                    headers[source.path, source.layer, source.crs] = header
            yield described

    def header_of(source: Source) -> VectorHeader:
        return headers.get((source.path, source.layer, source.crs)) or describe(source)

    plan = plan_scenes(config, read_headers)
    plan = replace(plan, notes=(*plan.notes, *check_datums(scene_crss(plan, header_of))))
    if config.object.protocol == "voc":
        plan = with_voc_boxes(plan)
    if config.regions and any(config.regions.by in scene.tags for scene in plan.scenes):
        cause = f"`{config.regions.by}` names both the regions' column and a tag, so their groups would mix"
        raise InputError("regions.by", cause, "rename the tag")
    check_gates(config, plan.views, plan.scenes)
    if config.maps:
        check_maps(plan)
    return plan


def score_run(config: Config, engine: Engine, plan: Plan | None = None) -> Scored:
    try:
        plan = plan or plan_run(config, engine)
        scan = scan_run(config, plan, engine)
        views = {}
        if "pixel" in plan.views:
            views["pixel"] = score_pixels(config, plan, scan)
        if "object" in plan.views:
            from scenescore.engine.object_stage import score_objects
            from scenescore.objects.finds import merge_finds

            found = scan.scanned.finds  # emptied as it is read, to free its memory
            finds = {position: merge_finds(found.pop(position)) for position in list(found)}
            views["object"] = score_objects(config, plan, engine, finds, not scan.scanned.evidence.graded)
        return Scored(plan, scan, views)
    finally:
        close_rasters()
