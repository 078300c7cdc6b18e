"""Checking `require` lines: their names before a run, against the summary's type, and their values after."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from types import NoneType, UnionType
from typing import Annotated, Any, NotRequired, Union, get_args, get_origin, get_type_hints, is_typeddict

from scenescore.config.gates import COMPARISONS, parse_gate
from scenescore.config.schema import Config
from scenescore.errors import NO_OBJECT_ROC, InputError, listing, raise_all
from scenescore.metrics import Length, Only, Where
from scenescore.results.summary import VIEWS, BothViews, GateResult, Summary, Verdict, Within
from scenescore.scenes.scene import Scene

# An outline mirrors the summary. A leaf is `float` or `bool`, and text says why a key will be absent.
Outline = Any
ANY_NAME = None  # the key that stands for names which only the run will find
_GATED_KEYS = ("overall", "scenes", "classes", "groups", "background", "run")
_NEEDS_NEGATIVES = ("auc", "tn", "true_negatives", "false_positive_rate", "fpr", "mcc", "achievable")


def judge(lines: Sequence[str], summary: Mapping[str, Any]) -> Verdict | None:
    """A value that is null or absent fails, whatever the comparison."""
    judged: list[GateResult] = []
    for line in lines:
        gate, node = parse_gate(line), summary
        for step in gate.path:
            node = _child(node, step)
        value = node if isinstance(node, int | float) else None
        passed = value is not None and COMPARISONS[gate.comparison](value, gate.limit)
        judged.append({"line": line.strip(), "value": value, "passed": passed})
    return {"passed": all(result["passed"] for result in judged), "lines": judged} if judged else None


def check_gates(config: Config, views: Sequence[str], scenes: Sequence[Scene]) -> None:
    """Raise for every line that names no number of the summary, and for a target that no view has."""
    if config.targets.false_positive_rate and "pixel" not in views:
        cause = "it needs the pixel view, which isn't run"
        raise InputError("targets.false_positive_rate", cause, NO_OBJECT_ROC)
    if not config.require:
        return
    outline, errors = _summary_outline(config, views, scenes), []
    for line in config.require:
        try:
            _check_line(line, outline)
        except InputError as error:
            errors.append(error)
    raise_all(errors)


def _summary_outline(config: Config, views: Sequence[str], scenes: Sequence[Scene]) -> Outline:
    """The summary's type as an outline, with this run's names of scenes, classes and groups filled in."""
    hints, where = get_type_hints(Summary, include_extras=True), Where(config, "overall", "")
    outline = {key: _outline(hints[key], where, views) for key in _GATED_KEYS}
    pooled = _outline(BothViews, where._replace(scope="pooled"), views)
    groups: Outline = {level: {ANY_NAME: pooled} for level in config.regions.levels} if config.regions else {}
    for scene in scenes:
        for tag, value in scene.tags.items():
            groups.setdefault(tag, {})[value] = pooled
    from_files = config.object.protocol in ("coco", "voc") and "object" in views
    return outline | {
        "scenes": dict.fromkeys((scene.id for scene in scenes), outline["scenes"][ANY_NAME]),
        "classes": dict.fromkeys(config.classes or [ANY_NAME] * from_files, pooled)
        or "list them in `classes`",
        "groups": groups or "give the scenes `tags`, or the config `regions`",
    }


def _outline(hint: Any, where: Where, views: Sequence[str], length: int = 0) -> Outline:
    """None for a type that holds no number that a gate could name."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        for mark in arguments[1:]:
            if isinstance(mark, Only) and not mark.holds(where):
                return mark.otherwise
            if isinstance(mark, Length):
                length = mark.of if isinstance(mark.of, int) else mark.of(where)
            if isinstance(mark, Within):
                where = where._replace(scope=mark.scope)
        return _outline(arguments[0], where, views, length)
    if is_typeddict(hint):
        keys = get_type_hints(hint, include_extras=True).items()
        outlines = {key: _key_outline(key, inner, where, views) for key, inner in keys}
        return {key: inner for key, inner in outlines.items() if inner} or None
    if origin is list:
        return [_outline(arguments[0], where, views)] * length or None
    if origin in (dict, Mapping):
        return (inner := _outline(arguments[1], where, views)) and {ANY_NAME: inner}
    if origin in (Union, UnionType, NotRequired):
        return _outline(next(inner for inner in arguments if inner is not NoneType), where, views, length)
    return {bool: bool, int: float, float: float}.get(hint)


def _key_outline(key: str, hint: Any, where: Where, views: Sequence[str]) -> Outline:
    if key not in VIEWS:
        return _outline(hint, where, views)
    if key not in views:
        return f"the {key} view isn't run: add it to `views`"
    return _outline(hint, where._replace(view=key), views)


def _check_line(line: str, node: Outline) -> None:
    gate, where, in_objects = parse_gate(line), f"require: {line}", False
    for depth, step in enumerate(gate.path):
        found = _child(node, step)
        if found is None and isinstance(node, dict):
            found = node.get(ANY_NAME)
        if isinstance(found, str):
            raise InputError(where, f"this run's summary will have no `{step}` there", found)
        if found is None:
            if in_objects and (step.lower().startswith("roc") or step.lower() in _NEEDS_NEGATIVES):
                raise InputError(where, f"objects have no `{step}`", NO_OBJECT_ROC)
            above = ".".join(gate.path[:depth]) or "the summary"
            raise InputError(where, f"{above} has no `{step}`", _hint(node, step))
        in_objects |= step == "object" and "pixel" in node
        node = found
    if node not in (float, bool):
        raise InputError(where, f"`{gate.path[-1]}` is not a single number", _hint(node, ""))
    if isinstance(gate.limit, bool) != (node is bool):
        wanted = "true or false" if node is bool else "a number"
        raise InputError(where, f"`{gate.path[-1]}` is {wanted}", f"compare it with {wanted}")


def _child(node: Any, step: str) -> Any:
    """A key of a mapping or an item of a list, or None."""
    if isinstance(node, list):
        return next((item for index, item in enumerate(node) if str(index) == step), None)
    return node.get(step) if isinstance(node, Mapping) else None


def _hint(node: Outline, step: str) -> str:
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


def _keys_under(node: Outline) -> Outline:
    node = node[0] if isinstance(node, list) else node
    return node if isinstance(node, dict) else {}
