"""Which numbers a run's summary will hold, so that a misspelt `require` line stops it before it starts."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any, Protocol

from scenescore.config.gates import child, parse_gate
from scenescore.config.schema import Config
from scenescore.errors import NO_OBJECT_ROC, InputError, listing, raise_all

# In an outline of the summary a leaf is `float` or `bool`, and text says why a key will be absent.
Outline = dict[Any, Any]
ANY_NAME = None  # the key of names that only the run will find

_NEEDS_NEGATIVES = ("auc", "tn", "true_negatives", "false_positive_rate", "fpr", "mcc", "achievable")


class _Scene(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def tags(self) -> Mapping[str, str]: ...


def check_gates(config: Config, views: Sequence[str], scenes: Sequence[_Scene]) -> None:
    """Raises every line that names no number of the summary, and a target that no view has."""
    if config.targets.false_positive_rate and "pixel" not in views:
        raise InputError(
            "targets.false_positive_rate", "it needs the pixel view, which isn't run", NO_OBJECT_ROC
        )
    if not config.require:
        return
    outline, faults = summary_outline(config, views, scenes), []
    for line in config.require:
        try:
            _check(line, outline)
        except InputError as error:
            faults.append(error)
    raise_all(faults)


def _check(line: str, node: Any) -> None:
    gate, where, in_objects = parse_gate(line), f"require: {line}", False
    for depth, step in enumerate(gate.path):
        above = ".".join(gate.path[:depth]) or "the summary"
        found = child(node, step)
        if found is None and isinstance(node, dict):
            found = node.get(ANY_NAME)
        if isinstance(found, str):
            raise InputError(where, f"this run's summary will have no `{step}` there", found)
        if (
            found is None
            and in_objects
            and (step.lower().startswith("roc") or step.lower() in _NEEDS_NEGATIVES)
        ):
            raise InputError(where, f"objects have no `{step}`", NO_OBJECT_ROC)
        if found is None:
            raise InputError(where, f"{above} has no `{step}`", _hint(node, step))
        in_objects |= step == "object" and "pixel" in node
        node = found
    if node not in (float, bool):
        raise InputError(where, f"`{gate.path[-1]}` is not a single number", _hint(node, ""))
    if isinstance(gate.limit, bool) != (node is bool):
        wanted = "true or false" if node is bool else "a number"
        raise InputError(where, f"`{gate.path[-1]}` is {wanted}", f"compare it with {wanted}")


def _hint(node: Any, step: str) -> str:
    if isinstance(node, list):
        return f"pick an item with [0]{f' to [{len(node) - 1}]' * (len(node) > 1)}"
    if not isinstance(node, dict):
        return "end the path before it"
    names = [name for name, value in node.items() if name is not ANY_NAME and not isinstance(value, str)]
    if deeper := [name for name in ("at", "point") if step in _keys_under(node.get(name))]:
        return f"did you mean `{'at[0]' if deeper[0] == 'at' else 'point'}.{step}`?"
    if dotted := [name for name in names if name.startswith(f"{step}.")]:
        return f'quote a name with a dot in it: ["{dotted[0]}"]'
    nearest = get_close_matches(step, names, n=1)
    return f"did you mean `{nearest[0]}`?" if nearest else f"use one of {listing(names, 20) or 'its names'}"


def _keys_under(node: Any) -> Outline:
    node = node[0] if isinstance(node, list) else node
    return node if isinstance(node, dict) else {}


def summary_outline(config: Config, views: Sequence[str], scenes: Sequence[_Scene]) -> Outline:
    def both(outlines: Mapping[str, Outline]) -> Outline:
        return {
            view: outline if view in views else f"the {view} view isn't run: add it to `views`"
            for view, outline in outlines.items()
        }

    def sets(scope: str) -> Outline:
        return {"pixel": _pixel(config, scope), "object": _object(config, scope)}

    pooled, overall = both(sets("pooled")), sets("overall")
    groups: Outline = {config.regions.by: {ANY_NAME: pooled}} if config.regions else {}
    for scene in scenes:
        for tag, value in scene.tags.items():
            groups.setdefault(tag, {})[value] = pooled
    from_files = config.object.protocol in ("coco", "voc") and "object" in views
    classes = dict.fromkeys(config.classes or [ANY_NAME] * from_files, pooled)
    background = _numbers("scenes clean false_positives area_km2 false_positives_per_km2")
    each = {"background": bool, "clean": bool, **both(sets("scene"))}
    return {
        "overall": both(overall),
        "scenes": dict.fromkeys((scene.id for scene in scenes), each),
        "classes": classes or "list them in `classes`",
        "groups": groups or "give the scenes `tags`, or the config `regions`",
        "background": {
            **_numbers("scenes clean"),
            **both({view: {**background, "with": own, "without": own} for view, own in sets("bare").items()}),
        },
        "run": _numbers("seconds passes"),
    }


def _numbers(names: str) -> Outline:
    return dict.fromkeys(names.split(), float)


def _pixel(config: Config, scope: str) -> Outline:
    point = _numbers("threshold tp fp fn tn precision recall f1 false_positive_rate iou mcc")
    relaxed = _numbers("precision recall f1") if config.pixel.tolerance else "set `pixel.tolerance`"
    return {
        **_numbers(
            "truth_pixels background_pixels ignored_pixels prevalence roc_auc average_precision pr_auc"
        ),
        "coverage": float,
        "error_bound": _numbers("roc_auc average_precision"),
        "best_f1": point,
        "at": [{**point, "relaxed": relaxed}] * len(config.pixel.thresholds or [None]),
        "achievable": _overall_only(_numbers("roc_auc pr_auc"), scope),
        **_analysis(config, "pixel", scope, point, "roc_auc average_precision precision recall f1 iou"),
    }


def _object(config: Config, scope: str) -> Outline:
    options = config.object
    rates, kinds = _numbers("tp fp fn precision recall f1"), "wrong_class merged split poorly_placed"
    point = {**rates, **_numbers("iou_threshold max_distance false_alarms_per_km2 average_precision")}
    point["average_precision_11"] = float if options.protocol == "voc" else "set `object.protocol: voc`"
    by_default = 10 if options.protocol == "coco" and not options.max_distance else 1
    best = {"threshold": float, **rates}
    offset = {**_numbers("east north distance pairs"), "systematic": bool}
    return {
        **_numbers("truths detections ignored_truths ignored_detections area_km2 mean_average_precision"),
        "coverage": float,
        "best_f1": best,
        "at": [point] * (len(options.iou_thresholds or ()) or by_default),
        "errors": {
            "false_positives": _numbers(f"duplicate {kinds} on_background"),
            "misses": _numbers(f"{kinds} missed"),
        },
        "coco": [float] * 12 if options.protocol == "coco" else "set `object.protocol: coco`",
        "by_size": "a single scene has none"
        if scope == "scene"
        else [rates | _numbers("min_area max_area")] * 6,
        "label_offset": offset if scope == "scene" else "it is found for each scene: start with `scenes`",
        **_analysis(
            config, "object", scope, best, "average_precision mean_average_precision precision recall f1"
        ),
    }


def _analysis(config: Config, view: str, scope: str, point: Outline, with_interval: str) -> Outline:
    targets = [{"value": float, "point": point}] * len(config.targets.wanted(view))
    bins = [_numbers("low high count mean_score observed")] * 10
    return {
        "targets": (targets or "ask for one under `targets`")
        if scope in ("overall", "pooled")
        else "they are found overall and for each class and group",
        "interval": _overall_only(dict.fromkeys(with_interval.split(), [float] * 2), scope),
        "interval_basis": _overall_only(_numbers("blocks"), scope),
        "calibration": _overall_only({**_numbers("brier expected_calibration_error"), "bins": bins}, scope),
    }


def _overall_only(outline: Outline, scope: str) -> Outline | str:
    return outline if scope == "overall" else "it is given for the whole run: start with `overall`"
