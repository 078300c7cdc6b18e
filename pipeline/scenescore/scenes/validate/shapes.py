"""What reading the shapes showed: repairs to note, and errors that stop the run."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from scenescore.errors import count_of, listing, raise_all
from scenescore.geometry.features import Features
from scenescore.io.vector import read_header
from scenescore.io.vector.vector import Vector
from scenescore.scenes.extents import off_scene_error, truth_off_scene_error
from scenescore.scenes.scene import Plan, Scene

MOST_SCENE_NOTES = 10
NOUNS = {"truth": "footprint", "prediction": "detection"}


@dataclass
class FeatureRepairs:
    """The features that were repaired or left out.

    They are kept by id, since several tiles and both views read them.
    """

    # By kind of repair, role and scene.
    ids: dict[tuple[str, str, str], set[int]] = field(default_factory=dict)

    def add(self, scene_id: str, role: str, features: Features) -> None:
        for error, ids in (("repaired", features.ids[features.repaired]), ("skipped", features.skipped)):
            if len(ids):
                self.add_ids(error, role, scene_id, ids.tolist())

    def add_ids(self, error: str, role: str, scene_id: str, ids: Collection[int]) -> None:
        self.ids.setdefault((error, role, scene_id), set()).update(ids)

    def merge(self, other: "FeatureRepairs") -> "FeatureRepairs":
        """Add another task's repairs."""
        for key, ids in other.ids.items():
            self.ids.setdefault(key, set()).update(ids)
        return self

    def notes(self) -> list[str]:
        counts: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        for (error, role, scene), ids in sorted(self.ids.items()):
            # A shard's copy of another shard's feature is no feature of its own, and needs no note.
            if count := len(ids - self.ids.get(("copy", role, scene), set())):
                counts[error, role][scene] = count
        notes = []
        for (error, role), scenes in counts.items():
            if len(scenes) > MOST_SCENE_NOTES:
                scenes = {listing(scenes, 3): sum(scenes.values())}
            notes += [f"{scene}: {_wording(error, role, count)}" for scene, count in scenes.items()]
        return notes


def _wording(error: str, role: str, count: int) -> str:
    if error == "repaired":
        return "repaired " + count_of(count, f"invalid {NOUNS.get(role, f'{role} shape')}")
    if error == "repeated":
        return f"dropped {count_of(count, f'repeated {NOUNS[role]}')}; `duplicates: keep` counts every copy"
    return f"skipped {count_of(count, f'{role} feature')} without a polygon (null, point or line)"


def check_truth_touches(plan: Plan, with_truth: set[int]) -> None:
    """Stop for each truth file that has shapes and touched none of its scenes."""
    scenes_of: dict[str, list[Scene]] = defaultdict(list)
    touched = set()
    for position, scene in enumerate(plan.scenes):
        if isinstance(scene.truth, Vector):
            scenes_of[scene.truth.source.path].append(scene)
            # In a file of many scenes, a scene may rightly have no shape. Planning has checked those that
            # have some.
            if position in with_truth or scene.truth.scene is not None:
                touched.add(scene.truth.source.path)
    untouched = [scenes for path, scenes in scenes_of.items() if path not in touched]
    raise_all(
        truth_off_scene_error(truth, scenes)
        for scenes in untouched
        if isinstance(truth := scenes[0].truth, Vector) and read_header(truth.source).count
    )


def check_streamed_predictions_touch(plan: Plan, with_detections: set[int]) -> None:
    """Stop if a long stream of detections, whose extent planning can't know, touched none of its scenes."""
    for (entry, role), shapes in plan.shapes.items():
        if (
            role == "prediction"
            and shapes.estimated
            and not any(plan.scenes[at].entry == entry for at in with_detections)
        ):
            scenes = [scene for scene in plan.scenes if scene.entry == entry]
            raise off_scene_error(role, next(iter(shapes.counts)), None, scenes)
