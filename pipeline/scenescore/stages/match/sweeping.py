"""The task that matches the same objects as a run's does, at each of many least areas."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from scenescore.config.schema import Config
from scenescore.errors import InputError
from scenescore.execution.memory import reuse_large_blocks
from scenescore.objects.filters import Sweep, sweep_areas
from scenescore.scenes.scene import Plan
from scenescore.scenes.validate.shapes import FeatureRepairs
from scenescore.stages.match.dissolving import dissolve
from scenescore.stages.match.gathering import Gathered
from scenescore.stages.match.matching import MatchRules, MatchTask, TaskResult, paired_objects, put_aside
from scenescore.stages.match.rounds import match_in_rounds


def sweep_objects(
    config: Config, plan: Plan, gathered: Gathered, least_areas: Sequence[float]
) -> list[Sweep]:
    """`least_areas` rise from 0, and take the place of the config's."""
    options = config.object.model_copy(update={"min_detection_area": 0, "min_score": None})
    gathered, touching = dissolve(config.model_copy(update={"object": options}), plan, gathered)
    if touching:
        cause = f"{touching:,} detections touch another, so each least area and score would join other ones"
        fix = "tune without it, or compare runs with a few values of `object.min_score`"
        raise InputError("object.dissolve", cause, fix)
    rules = MatchRules(options, gathered.classes, gathered.geometry, None, gathered.runner.scratch)
    sweeps: list[Sweep] = []
    ranked_at = least_areas if options.max_detections else [0]
    match_in_rounds(
        config, plan, gathered, ranked_at, partial(_sweep_task, rules, least_areas), sweeps.append
    )
    return sweeps


def _sweep_task(
    rules: MatchRules,
    least_areas: Sequence[float],
    task: MatchTask,
    in_parallel: Callable[..., Iterable[Any]] = map,
) -> TaskResult[Sweep]:
    reuse_large_blocks()
    repairs = FeatureRepairs()
    sides, pairs = paired_objects(rules, task, repairs, in_parallel)
    is_open, batches = put_aside(rules, task, sides, pairs)
    detections, leaders = sides["prediction"], task.partition and task.partition.leaders
    settled = ~is_open["prediction"], ~is_open["truth"]
    ranks_at = partial(leaders.ranks_of, detections.ids) if leaders else None
    sweep = sweep_areas(detections, sides["truth"], pairs, rules.options, least_areas, settled, ranks_at)
    return TaskResult(task.first, sweep, batches, repairs)
