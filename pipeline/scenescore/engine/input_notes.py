"""What reading the shapes showed: faults to note, and faults that stop the run."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from scenescore.errors import InputError, listing, raise_all
from scenescore.grid.features import Features
from scenescore.inputs.plan import Plan, truth_misses
from scenescore.inputs.scene import Scene, Vector
from scenescore.inputs.vectors import describe

MOST_SCENE_NOTES = 10
NOUNS = {"truth": "footprint", "prediction": "detection"}


@dataclass
class InputFaults:
    """Ids and not counts, since several tiles and both views meet the same feature."""

    ids: dict[tuple[str, str, str], set[int]] = field(default_factory=dict)  # by fault, role and scene

    def add(self, scene_id: str, role: str, features: Features) -> None:
        for fault, ids in (("repaired", features.ids[features.repaired]), ("skipped", features.skipped)):
            if len(ids):
                self.add_ids(fault, role, scene_id, ids.tolist())

    def add_ids(self, fault: str, role: str, scene_id: str, ids: Collection[int]) -> None:
        self.ids.setdefault((fault, role, scene_id), set()).update(ids)

    def merge(self, other: "InputFaults") -> "InputFaults":
        """Take in the other's faults."""
        for key, ids in other.ids.items():
            self.ids.setdefault(key, set()).update(ids)
        return self

    def notes(self) -> list[str]:
        counts: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        for (fault, role, scene), ids in sorted(self.ids.items()):
            counts[fault, role][scene] = len(ids)
        notes = []
        for (fault, role), scenes in counts.items():
            if len(scenes) > MOST_SCENE_NOTES:
                scenes = {listing(scenes, 3): sum(scenes.values())}
            notes += [f"{scene}: {_wording(fault, role, count)}" for scene, count in scenes.items()]
        return notes


def _wording(fault: str, role: str, count: int) -> str:
    plural = "s" if count > 1 else ""
    if fault == "repaired":
        return f"repaired {count:,} invalid {NOUNS.get(role, f'{role} shape')}{plural}"
    if fault == "repeated":
        return f"dropped {count:,} repeated {NOUNS[role]}{plural}; `duplicates: keep` counts every copy"
    return f"skipped {count:,} {role} feature{plural} without a polygon (null, point or line)"


def check_truth_met(plan: Plan, met: set[int]) -> None:
    """Stop for each truth file that has shapes and touched none of its scenes, given those that met one."""
    scenes_of: dict[str, list[Scene]] = defaultdict(list)
    touched = set()
    for position, scene in enumerate(plan.scenes):
        if isinstance(scene.truth, Vector):
            scenes_of[scene.truth.source.path].append(scene)
            # A scene that a file of many names may have no shape. Planning has checked those that do.
            if position in met or scene.truth.scene is not None:
                touched.add(scene.truth.source.path)
    untouched = [scenes for path, scenes in scenes_of.items() if path not in touched]
    raise_all(
        truth_misses(truth, scenes)
        for scenes in untouched
        if isinstance(truth := scenes[0].truth, Vector) and describe(truth.source).count
    )


def unlisted_class_notes(classes: Collection[str], names_by_role: Mapping[str, Collection[str]]) -> list[str]:
    """Name the classes that are left out, since a misspelt one would pass for a miss or a false alarm.

    The note holds no count, so that both views word it alike and the summary shows it once.
    """
    notes = []
    for role, noun in NOUNS.items():
        if names := sorted(name or "(blank)" for name in set(names_by_role.get(role, ())) - set(classes)):
            notes.append(f"{noun}s of a class that `classes` doesn't list are left out: {listing(names)}")
    return notes


def check_class_names(classes: Collection[str], truth: Collection[str], prediction: Collection[str]) -> None:
    """Stop when the class names that the shapes carry can't meet. A side without names is not checked."""
    _check_spellings(set(classes), set(truth), set(prediction))
    shared = set(classes)
    for names in (truth, prediction):
        shared &= set(names or shared)
    if not shared:
        raise InputError(
            "classes",
            f"truth and prediction share no listed class: `classes` has {listing(classes)}, the truth "
            f"{listing(sorted(truth)) or 'no names'} "
            f"and the prediction {listing(sorted(prediction)) or 'none'}",
            "spell the classes alike in both, or name the right column with `class_column`",
        )


def _check_spellings(classes: set[str], truth: set[str], prediction: set[str]) -> None:
    """Beside a listed `house`, a `House` would be background. The truth may hold both, if both are listed."""
    spellings = defaultdict(set)
    for name in classes | truth | prediction:
        spellings[unicodedata.normalize("NFKC", name).casefold().strip(". ")].add(name)
    for names in spellings.values():
        if len(names) > 1 and names & classes and not names <= classes & (truth or classes):
            raise InputError(
                "classes",
                f"{listing(map(ascii, sorted(names)))} look like one class, but would be scored apart",
                "spell the class alike in `classes`, the truth and the prediction",
            )
