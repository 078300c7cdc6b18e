"""Hand out the tasks that match, round after round, until every object is settled."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from scenescore.config.schema import Config
from scenescore.scenes.scene import Plan
from scenescore.stages.match.batches import MATCHED_ROLES
from scenescore.stages.match.gathering import Gathered
from scenescore.stages.match.matching import MatchTask, Settled, TaskResult
from scenescore.stages.match.partitions import ByRole, partition_tasks, small_scene_tasks, unmatched_scenes


def match_in_rounds(
    config: Config,
    plan: Plan,
    gathered: Gathered,
    least_areas: Sequence[float],
    run_task: Callable[..., TaskResult[Settled]],
    take: Callable[[Settled], None],
) -> None:
    """`run_task` takes a `MatchTask` and, optionally, a `map` for its steps.

    `least_areas` are the values of `min_detection_area` for which it needs a large scene's leaders.
    It empties `gathered.batches`, so that each batch is freed once its last task is done.
    """
    runner = gathered.runner
    unsettled: dict[int, ByRole] = defaultdict(lambda: {role: [] for role in MATCHED_ROLES})
    under_way: deque[MatchTask] = deque()

    def take_result(result: TaskResult[Settled]) -> None:
        under_way.popleft().slices.clear()  # results come in the order of their tasks
        take(result.settled)
        gathered.repairs.merge(result.repairs)
        for role, batch in result.unsettled.items():
            unsettled[result.first][role].append(batch)

    scenes, tasks = unmatched_scenes(config, plan, gathered, least_areas), small_scene_tasks(plan, gathered)
    gathered.batches.clear()
    while tasks := [*tasks, *partition_tasks(config, plan, gathered, scenes)]:
        under_way.extend(tasks)
        if sum(any(task.slices.values()) for task in tasks) <= 1 and runner.placement == "threads":
            # Nothing else is running, so this task's own steps can have the threads.
            for task in tasks:
                take_result(run_task(task, partial(runner.map, "Matching")))
        else:
            runner.for_each("Matching", run_task, tasks, take_result, runner.placement)
        later = [
            (scene, replace(scene, batches=unsettled.pop(scene.position), shifts=scene.shifts + 1))
            for scene in scenes
            if scene.position in unsettled
        ]
        # If most objects hang together, no cut can separate them, and one task has to take them all.
        scenes, tasks = [replace(rest, may_split=2 * len(rest) < len(scene)) for scene, rest in later], []
