"""Checking `require` lines: their names before a run, against the summary's type, and their values after."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import reduce
from types import NoneType, UnionType
from typing import Annotated, Any, NotRequired, Union, get_args, get_origin, get_type_hints, is_typeddict

from scenescore.config.gates import Gate, parse_gate
from scenescore.config.schema import Config
from scenescore.errors import NO_OBJECT_ROC, InputError, listing, raise_all
from scenescore.metrics import Length, Only, Scope, Where
from scenescore.results.scene_rows import SceneRows
from scenescore.results.summary import TRUTH_KEYS, VIEWS, BothViews, GateResult, Summary, Verdict, Within
from scenescore.scenes.scene import Scene

# An outline mirrors the summary. A leaf is `float` or `bool`, and text says why a key will be absent.
Outline = Any
ANY_NAME = None  # the key that stands for names which only the run will find
MOST_NAMED = 100  # of the members that fail a line with `*`
_GATED_KEYS = ("overall", "scenes", "classes", "groups", "background", "run")
_NEEDS_NEGATIVES = ("auc", "tn", "true_negatives", "false_positive_rate", "fpr", "mcc", "achievable")


def judge(
    lines: Sequence[str], summary: Mapping[str, Any], scenes: SceneRows | None = None
) -> Verdict | None:
    """A value that is null or absent fails, whatever the comparison. `scenes.*` is read from `scenes`."""
    judged: list[GateResult] = []
    for line in lines:
        gate = parse_gate(line)
        if gate.every is None:
            value = _number(reduce(_child, gate.path, summary))
            judged.append({"line": line.strip(), "value": value, "passed": gate.holds(value)})
        else:
            judged.append(_judge_every(line.strip(), gate, summary, scenes))
    return {"passed": all(result["passed"] for result in judged), "lines": judged} if judged else None


def _judge_every(line: str, gate: Gate, summary: Mapping[str, Any], scenes: SceneRows | None) -> GateResult:
    """A member without a value fails, unless it gives the metric nothing to measure."""
    assert gate.every is not None
    members, path = reduce(_child, gate.path[: gate.every], summary) or {}, gate.path[gate.every + 1 :]

    def values(*steps: str) -> list[Any]:
        if scenes is not None and gate.path[0] == "scenes":
            return scenes.listed(*steps)
        return [reduce(_child, steps, member) for member in members.values()]

    if path == ("clean",):
        excused = [not is_background for is_background in values("background")]
    else:
        # Coverage is null only without any truth, where a count of 0 may be of truth under nodata.
        signs = [values(view, key) for view in VIEWS for key in (TRUTH_KEYS[view], "coverage")]
        excused = [
            not (pixels or truths) and pixel_coverage is None and object_coverage is None
            for pixels, pixel_coverage, truths, object_coverage in zip(*signs, strict=True)
        ]
    found = zip(members, map(_number, values(*path)), excused, strict=True)
    judged = [(name, value) for name, value, is_excused in found if value is not None or not is_excused]
    sign = -1 if gate.comparison.startswith("<") else 1
    judged.sort(key=lambda pair: (gate.holds(pair[1]), pair[1] is None, sign * (pair[1] or 0), pair[0]))
    failed = [pair for pair in judged if not gate.holds(pair[1])]
    return {
        "line": line,
        "value": judged[0][1] if judged else None,
        "passed": bool(judged) and not failed,
        "members": {
            "judged": len(judged),
            "failed": len(failed),
            "left_out": len(members) - len(judged),
            "worst": dict(failed[:MOST_NAMED]),
        },
    }


def _number(node: Any) -> float | None:
    return node if isinstance(node, int | float) else None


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
    scopes: tuple[Scope, ...] = "pooled", "region", "class"
    pooled, region, of_class = (_outline(BothViews, where._replace(scope=scope), views) for scope in scopes)
    groups: Outline = {level: {ANY_NAME: region} for level in config.regions.levels} if config.regions else {}
    for scene in scenes:
        for tag, value in scene.tags.items():
            groups.setdefault(tag, {})[value] = pooled
    from_files = config.object.protocol in ("coco", "voc") and "object" in views
    return outline | {
        "scenes": dict.fromkeys((scene.id for scene in scenes), outline["scenes"][ANY_NAME]),
        "classes": dict.fromkeys(config.classes or [ANY_NAME] * from_files, of_class)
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
        found = next(iter(node.values())) if depth == gate.every else _child(node, step)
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
