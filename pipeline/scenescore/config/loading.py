"""Loading a config from a file or a dict, with its overrides applied and its paths made absolute."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from hashlib import sha256
from pathlib import Path, PurePath
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from scenescore.config.schema import Config, SceneEntry, Source
from scenescore.config.section import Section
from scenescore.config.yaml_text import parse_yaml
from scenescore.errors import NO_OBJECT_ROC, InputError, listing, raise_all
from scenescore.redaction import redact, redact_path

MAX_CONFIG_BYTES = 32 * 2**20
POLYGON_KEYS = ("regions", "sample")  # the inputs that belong to no one scene
ROLES = ("prediction", "truth", "image", "aoi", "ignore")
_ID_FILES = (".txt", ".csv", ".tsv", ".json", ".lst", ".list")
# Keys of a union type, for which pydantic lists what each member of the union would have wanted.
_SEVERAL_FORMS = {
    "views": "`auto`, `pixel`, `object`, or `[pixel, object]`",
    "band": "a band's name or its number, counting from 1, or a list of them",
    "include": "a list of ids, or the path of a file of them",
    "exclude": "a list of ids, or the path of a file of them",
    "nodata": "`auto`, `none` or a number",
    "values": "`nonzero`, a number, a colour in quotes such as '#0000ff', a list of those, "
    "or a map from each class to its own",
}


def load_config(
    given: str | os.PathLike | Mapping[str, Any] | Config, settings: Sequence[str] = ()
) -> Config:
    """`settings` are `key.path=value` lines that override the config's own."""
    if isinstance(given, Config | Mapping):
        where, path, values = "config", None, _as_written(given)
    else:
        path = Path(given)
        where, values = str(path), _read(path)
    for setting in settings:
        values = _overridden(values, setting)
    try:
        return _anchored(Config.model_validate(values), path)
    except ValidationError as error:
        raise_all(_explained(error, where))
        raise


def default_output(config: Config, file: str | os.PathLike | None) -> str:
    """`runs/` and the name of the config's file or, without one, of the first prediction."""
    if file is not None:
        return str(Path.cwd() / "runs" / Path(file).stem)
    path = PurePath(config.scenes[0].prediction.path.partition("?")[0])
    name = path.stem
    if "{" in str(path) or "*" in str(path):  # a pattern gives no single name
        folders = [part for part in path.parent.parts[1:] if not set(part) & set("{*@")]
        name = f"{(folders or ['run'])[-1]}-{sha256(origin_of(config, None).encode()).hexdigest()[:6]}"
    return str(Path.cwd() / "runs" / (name if name.strip(".") and "<" not in name else "run"))


def origin_of(config: Config, file: str | os.PathLike | None) -> str:
    """What identifies a run in its folder: its config's file or, without one, its inputs."""
    if file is not None:
        return os.path.realpath(file)
    sources = (source for scene in config.scenes for source in (scene.prediction, scene.truth) if source)
    paths = listing(dict.fromkeys(redact_path(source.path) for source in sources), 6)
    inputs = config.model_dump(include={"scenes", *POLYGON_KEYS}, exclude_defaults=True)
    of_scenes = (scene.get(role) for scene in inputs["scenes"] for role in ROLES)
    for source in (*map(inputs.get, POLYGON_KEYS), *of_scenes):
        if isinstance(source, dict):  # a URL that is signed anew is the same input
            source["path"] = redact_path(source["path"])
    digest = sha256(json.dumps(inputs, sort_keys=True, default=str).encode()).hexdigest()
    return f"{paths} (inputs and keys {digest[:12]})"


def literal_path(path: object) -> str:
    """Escape the braces in a path, which a config would read as placeholders."""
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


def _as_written(node: Any) -> Any:
    """A section or any mapping as a dict of the keys that were given."""
    if isinstance(node, Section):
        return {key: value for key, value in node if key in node.model_fields_set}
    return dict(node) if isinstance(node, Mapping) else node


def _overridden(values: dict[str, Any], setting: str) -> dict[str, Any]:
    dotted, equals, text = setting.partition("=")
    where = f"--set {dotted}"  # the value may hold a secret
    if not equals or not dotted:
        raise InputError(where, "it has no key and value", "write it like pixel.thresholds=[0.3]")
    keys = tuple(dotted.strip().split("."))

    def placed(node: Any, rest: tuple[str, ...]) -> Any:
        """It returns a copy, so that the change doesn't reach the other users of a YAML alias."""
        if not rest:
            return parse_yaml(text, where, keys)
        node = _as_written(node)
        if isinstance(node, list | tuple):
            if not (rest[0].isdecimal() and int(rest[0]) < len(node)):
                raise InputError(where, f"`{rest[0]}` is no item of the list", "count its items from 0")
            return [placed(item, rest[1:]) if i == int(rest[0]) else item for i, item in enumerate(node)]
        node = node if isinstance(node, dict) else {} if node is None else {"path": node}
        return {**node, rest[0]: placed(node.get(rest[0]), rest[1:])}

    return placed(values, keys)


def _anchored(config: Config, file: Path | None) -> Config:
    folder = file.absolute().parent if file else Path.cwd()
    base = literal_path(folder)

    def anchor(source: Source) -> Source:
        if source.data is not None or "://" in source.path or source.path.startswith("/vsi"):
            return source
        return source.model_copy(update={"path": _absolute(source.path, base)})

    def anchored_keys(scene: SceneEntry) -> Iterator[tuple[str, Source | str]]:
        yield from ((role, anchor(source)) for role in ROLES if (source := getattr(scene, role)))
        for key in ("include", "exclude"):
            if isinstance(text := getattr(scene, key), str) and "://" not in text:
                path = _absolute(text, str(folder))
                if text.lower().endswith(_ID_FILES) or os.path.isfile(path):  # any other text is one id
                    yield key, path

    scenes = tuple(scene.model_copy(update=dict(anchored_keys(scene))) for scene in config.scenes)
    if config.output and "://" in config.output:
        raise InputError(config.output, "`output` is a URL", "give a folder, and upload it afterwards")
    polygons = {key: anchor(source) for key in POLYGON_KEYS if (source := getattr(config, key))}
    config = config.model_copy(update={"scenes": scenes, **polygons})
    output = _absolute(config.output, str(folder)) if config.output else default_output(config, file)
    scratch = config.cluster.scratch
    if scratch:
        config = config.model_copy(
            update={"cluster": config.cluster.model_copy(update={"scratch": _absolute(scratch, str(folder))})}
        )
    return config.model_copy(update={"output": output})


def _absolute(path: str, folder: str) -> str:
    """Leading `..` steps are resolved through symbolic links, as the operating system resolves them."""
    parts = list(Path(os.path.expanduser(path.replace("\\", "/"))).parts)
    while parts[:1] == [".."]:
        folder = os.path.dirname(os.path.realpath(folder))
        parts.pop(0)
    return os.path.join(folder, *parts)


def _explained(error: ValidationError, where: str) -> Iterator[InputError]:
    """One message for each wrong key, where pydantic gives one for each form that the key may take."""
    problems: dict[str, list[Any]] = {}
    for problem in error.errors():
        # A list also counts as empty when all its items are wrong, and those have messages of their own.
        if problem["type"] == "too_short" and problem["input"]:
            continue
        key, section = _locate(problem["loc"])
        problems.setdefault(key, []).append(problem | {"section": section})
    for key, found in problems.items():
        first = found[0]
        if first["type"] == "extra_forbidden":
            yield InputError(where, f"`{key}` is not a key", _key_hint(key, first["section"]))
        elif first["type"] == "missing":
            yield InputError(where, f"`{key}` is missing", "add it")
        elif first["type"] == "value_error":
            yield InputError(where, f"`{key or 'config'}` is not valid", str(first["ctx"]["error"]))
        else:
            shown = "blank" if first["input"] is None else f"{first['input']!r}"
            shown = "what it is" if key.startswith("cluster.options") else redact(shown)[:60]
            yield InputError(where, f"`{key}` can't be {shown}", _what_it_takes(key, found))


def _what_it_takes(key: str, problems: list[Any]) -> str:
    name = key.rpartition(".")[2]
    if name in _SEVERAL_FORMS and name in problems[0]["section"].model_fields:
        return f"it takes {_SEVERAL_FORMS[name]}"
    return "it " + ", or ".join(dict.fromkeys(map(_wanted, problems)))


def _wanted(problem: dict[str, Any]) -> str:
    if problem["type"] == "model_type":
        return "should be a path, or keys and values" if "Source" in problem["msg"] else "should hold keys"
    if problem["type"] == "too_short":
        return "should list at least one value"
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
