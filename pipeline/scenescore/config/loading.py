"""A file or a dict to a checked Config whose paths are absolute, and back to YAML."""

import os
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from scenescore.config.schema import Config, Source
from scenescore.config.yaml_text import parse_yaml
from scenescore.errors import NO_OBJECT_ROC, InputError, listing, raise_all

MAX_CONFIG_BYTES = 32 * 2**20
ROLES = ("prediction", "truth", "image", "aoi", "ignore")


def load_config(
    given: str | os.PathLike | Mapping[str, Any] | Config, settings: Sequence[str] = ()
) -> Config:
    """`settings` are `key.path=value` lines that override the config's own."""
    if isinstance(given, Config):
        return _anchored(given, Path.cwd(), "run")
    if isinstance(given, Mapping):
        where, folder, name, values = "config", Path.cwd(), "run", dict(given)
    else:
        path = Path(given)
        where, folder, name, values = str(path), path.absolute().parent, path.stem, _read(path)
    for setting in settings:
        values = _overridden(values, setting)
    try:
        return _anchored(Config.model_validate(values), folder, name)
    except ValidationError as error:
        raise_all(_explained(error, where))
        raise


def literal_path(path: object) -> str:
    """A path as a config holds it, where braces would mark placeholders."""
    return str(path).replace("{", "{{").replace("}", "}}")


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise InputError(path, f"it can't be read: {error.strerror}", "give a YAML config's path") from None
    if len(text) > MAX_CONFIG_BYTES:
        cause = f"it is over {MAX_CONFIG_BYTES >> 20} MB, the limit for a config"
        raise InputError(path, cause, "list many scenes with an `{id}` pattern")
    values = parse_yaml(text, path)
    if not isinstance(values, dict):
        raise InputError(path, "it holds no keys", "start it with `scenes:` and a list of scenes")
    return values


def _overridden(values: dict[str, Any], setting: str) -> dict[str, Any]:
    where = f"--set {setting}"
    dotted, equals, text = setting.partition("=")
    if not equals or not dotted:
        raise InputError(where, "it has no key and value", "write it like pixel.thresholds=[0.3]")
    keys = tuple(dotted.strip().split("."))

    def placed(node: Any, rest: tuple[str, ...]) -> Any:
        """A copy, so that the change doesn't reach the other users of a YAML alias."""
        if not rest:
            return parse_yaml(text, where, keys)
        if isinstance(node, list):
            if not (rest[0].isdecimal() and int(rest[0]) < len(node)):
                raise InputError(where, f"`{rest[0]}` is no item of the list", "count its items from 0")
            return [placed(item, rest[1:]) if i == int(rest[0]) else item for i, item in enumerate(node)]
        node = node if isinstance(node, dict) else {} if node is None else {"path": node}
        return {**node, rest[0]: placed(node.get(rest[0]), rest[1:])}

    return placed(values, keys)


def _anchored(config: Config, folder: Path, name: str) -> Config:
    base = literal_path(folder)

    def anchor(source: Source) -> Source:
        if source.data is not None or "://" in source.path or source.path.startswith("/vsi"):
            return source
        return source.model_copy(update={"path": _absolute(source.path, base)})

    scenes = tuple(
        scene.model_copy(update={role: anchor(source) for role in ROLES if (source := getattr(scene, role))})
        for scene in config.scenes
    )
    if config.output and "://" in config.output:
        raise InputError(config.output, "`output` is a URL", "give a folder, and upload it afterwards")
    output = _absolute(config.output, str(folder)) if config.output else str(Path.cwd() / "runs" / name)
    regions = {"regions": anchor(config.regions)} if config.regions else {}
    return config.model_copy(update={"scenes": scenes, "output": output, **regions})


def _absolute(path: str, folder: str) -> str:
    """Leading `..` steps follow the folder's links, as the system's own would."""
    parts = list(Path(os.path.expanduser(path.replace("\\", "/"))).parts)
    while parts[:1] == [".."]:
        folder = os.path.dirname(os.path.realpath(folder))
        parts.pop(0)
    return os.path.join(folder, *parts)


def _explained(error: ValidationError, where: str) -> Iterator[InputError]:
    """One message for each wrong key, where pydantic gives one for each form that the key may take."""
    problems: dict[str, list[Any]] = {}
    for problem in error.errors():
        key, section = _locate(problem["loc"])
        problems.setdefault(key, []).append(problem | {"section": section})
    for key, found in problems.items():
        first = found[0]
        # A list whose only item is wrong also counts as empty.
        if first["type"] == "too_short" and any(other.startswith(f"{key}.") for other in problems):
            continue
        if first["type"] == "extra_forbidden":
            yield InputError(where, f"`{key}` is not a key", _key_hint(key, first["section"]))
        elif first["type"] == "missing":
            yield InputError(where, f"`{key}` is missing", "add it")
        elif first["type"] == "value_error":
            yield InputError(where, f"`{key or 'config'}` is not valid", str(first["ctx"]["error"]))
        else:
            wanted = dict.fromkeys(_wanted(one) for one in found)
            shown = "blank" if first["input"] is None else f"{first['input']!r:.60}"
            yield InputError(where, f"`{key}` can't be {shown}", "it " + ", or ".join(wanted))


def _wanted(problem: dict[str, Any]) -> str:
    if problem["type"] == "model_type":
        return "should be a path, or keys and values" if "Source" in problem["msg"] else "should hold keys"
    message = problem["msg"].split(", unable to")[0].partition(" ")[2]
    return message.replace("tuple", "list").replace("dictionary", "mapping").replace("a valid ", "a ")


def _locate(location: tuple[int | str, ...]) -> tuple[str, type[BaseModel]]:
    """The dotted key, without pydantic's names for the members of unions, and the section that holds it."""
    keys: list[str] = []
    holder: type[BaseModel] = Config
    inner: type[BaseModel] | None = Config
    for step in location:
        if inner is None:
            break
        keys.append(str(step))
        if isinstance(step, str):
            holder, field = inner, inner.model_fields.get(step)
            inner = _section_in(field.annotation) if field else None
    return ".".join(keys), holder


def _section_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and not get_args(annotation) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)


def _key_hint(key: str, section: type[BaseModel]) -> str:
    name = key.rpartition(".")[2].lower()
    if key.startswith("object.") and (name.startswith("roc") or name in ("auc", "tn", "true_negatives")):
        return NO_OBJECT_ROC
    known = [known for known, field in section.model_fields.items() if not field.exclude]
    nearest = get_close_matches(name, known, n=1)
    return f"did you mean `{nearest[0]}`?" if nearest else f"use one of {listing(known, 20)}"
