"""The largest buildings that one run finds and another misses, each as both runs saw it."""

from typing import NamedTuple

from scenescore.geometry.grid import Georef
from scenescore.geometry.reproject import reproject
from scenescore.report.html.object_chips import Frame
from scenescore.report.html.object_search import Drawn, LowestRows, fetch
from scenescore.report.html.pictures import CHIPS, Chip
from scenescore.report.html.sources import Sources
from scenescore.results.comparison.buildings import Buildings, counted_truths
from scenescore.results.metric_names import AREA_SYMBOLS
from scenescore.results.object_rows import ObjectRows
from scenescore.results.run_data import RunData


class Change(NamedTuple):
    kind: str  # gained or lost
    before: Chip
    after: Chip


def find_changes(buildings: Buildings, runs: dict[str, tuple[RunData, Sources]]) -> list[Change]:
    """`runs` has the baseline and then the other, by name."""
    before, after = (buildings.outcomes[name].found for name in runs)
    largest = {"gained": LowestRows(CHIPS), "lost": LowestRows(CHIPS)}
    for group, rows, span in counted_truths(buildings.objects):
        for kind, changed in (("gained", after[span] > before[span]), ("lost", before[span] > after[span])):
            largest[kind].add(group, rows[changed], [-group.numbers("area", rows[changed])])
    chosen = [(kind, place) for kind, ranking in largest.items() for place in ranking.places]
    truths = fetch(buildings.objects, (place for _, place in chosen))
    subjects = [truths[place] for _, place in chosen]
    chips = [_chips(subjects, buildings.objects, *run) for run in runs.values()]
    return [Change(kind, *both) for (kind, _), *both in zip(chosen, *chips, strict=True)]


def _chips(truths: list[Drawn], first: ObjectRows, run: RunData, sources: Sources) -> list[Chip]:
    """The first run's truths as this run has them, perhaps in another CRS and under other scene ids."""
    objects, frames = ObjectRows(run, sorted(run.scenes.ids)), []
    for truth in truths:
        scene = objects.scene_ids[first.scene_numbers[truth.values["scene"]]]
        moved = reproject(truth.outline.xy, Georef(first.crs), Georef(objects.crs))
        frames.append(Frame(objects, scene, truth.outline.with_xy(moved), sources))
    for group in objects.groups() if frames else ():
        for frame in frames:
            frame.add_neighbours(group)
    drawn = fetch(objects, (place for frame in frames for place in frame.neighbours.places))
    unit, classes = AREA_SYMBOLS.get(run.overall("object")["area_unit"]), bool(run.summary["classes"])
    chips = []
    for frame, truth in zip(frames, truths, strict=True):
        # Neighbours come nearest first, so the first truth of its class is the building itself.
        alike = (
            p
            for p in frame.neighbours.places
            if all(drawn[p].values[key] == truth.values[key] for key in ("role", "class"))
        )
        chips.append(frame.chip(next(alike, frame.neighbours.places[0]), drawn, unit, classes))
    return chips
