"""Which classes the object view keeps apart."""

from collections.abc import Mapping
from dataclasses import replace

from scenescore.config.schema import Config
from scenescore.errors import listing
from scenescore.objects.protocols import PROTOCOLS
from scenescore.scenes.scene import Plan
from scenescore.scenes.validate.classes import check_class_names, unlisted_class_notes
from scenescore.stages.match.sides import SideTotals


def choose_classes(
    config: Config, plan: Plan, sides: Mapping[str, SideTotals]
) -> tuple[tuple[str, ...] | None, list[str]]:
    """The config's, or else the files' if the protocol takes those, and notes on them."""
    classes, truths, detections = plan.classes, sides["truth"], sides["prediction"]
    notes = [] if classes else _join_sole_classes(plan, truths, detections)
    all_named = not any(batch.has_unnamed for batch in (*truths.batches, *detections.batches))
    if classes is None and PROTOCOLS[config.object.protocol].file_classes and all_named:
        classes = tuple(sorted(truths.names | detections.names)) or None
        declared = _declared(plan, "truth")
        if declared and (unknown := sorted(detections.names - declared - truths.names)):
            notes.append(
                f"the truth lists no class {listing(unknown)}, so all such detections are false alarms; "
                "check that both sides number their classes alike, and not one from 0 and the other from 1"
            )
    if classes:
        check_class_names(classes, truths.names, detections.names)
        notes += unlisted_class_notes(classes, {role: side.names for role, side in sides.items()})
    return classes, notes


def _declared(plan: Plan, role: str) -> set[str]:
    """The classes that a side's files list, with shapes or without."""
    return {name for (_, of), shapes in plan.shapes.items() if of == role for name in shapes.class_names}


def _join_sole_classes(plan: Plan, truths: SideTotals, detections: SideTotals) -> list[str]:
    """Where each side knows of one class only, give the detections the truth's name for it."""
    if truths.names == detections.names or not (truths.names and detections.names):
        return []
    known = truths.names | _declared(plan, "truth"), detections.names | _declared(plan, "prediction")
    if any(len(names) > 1 for names in known):
        return []
    (name,), (other,) = truths.names, detections.names
    detections.names = {name}
    detections.batches = [replace(batch, names=(name,) * len(batch.names)) for batch in detections.batches]
    return [
        f"the truth's only class is {name!r} and the prediction's is {other!r}, so they are scored as one"
    ]
