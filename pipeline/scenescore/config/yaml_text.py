"""YAML to plain values. Scalars stay text for the schema to read, so that ids like 007 and `no` survive."""

from typing import Any

import yaml

from scenescore.errors import InputError

MAX_VALUES = 2_000_000
MAX_DEPTH = 50
SCALAR_TAGS = {f"tag:yaml.org,2002:{kind}" for kind in ("str", "int", "float", "bool", "timestamp", "value")}
NULL, MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"
# The schema doesn't know these values' types, so YAML's own apply.
TYPED = ("cluster", "options")


def parse_yaml(text: bytes | str, where: object, keys: tuple[str, ...] = ()) -> Any:
    """Read a document, or the value that belongs at `keys` of one."""
    try:
        root = yaml.compose(text, yaml.SafeLoader)
        if root is None:
            return None
        if _expanded_size(root, {}, 0) > MAX_VALUES:
            cause = f"its aliases expand past {MAX_VALUES:,} values or {MAX_DEPTH} levels"
            raise InputError(where, cause, "list many scenes with an `{id}` pattern")
        return _plain(root, keys, where)
    except RecursionError:
        raise InputError(where, f"it nests past {MAX_DEPTH} levels", "flatten it") from None
    except yaml.reader.ReaderError as error:
        raise InputError(where, f"it is not UTF-8 text ({error.reason})", "save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        fix = "write `key: value` with plain spaces, and put single quotes around paths with \\ or {}"
        raise InputError(f"{where}, line {line}", f"it is not valid YAML: {error.problem}", fix) from None


def _expanded_size(node: yaml.Node, known: dict[int, int], depth: int) -> int:
    if isinstance(node, yaml.ScalarNode):
        return 1
    if depth > MAX_DEPTH:
        return MAX_VALUES + 1
    if id(node) not in known:
        pairs = node.value if isinstance(node, yaml.MappingNode) else [node.value]
        known[id(node)] = 1 + sum(_expanded_size(child, known, depth + 1) for pair in pairs for child in pair)
    return known[id(node)]


def _plain(node: yaml.Node, keys: tuple[str, ...], where: object) -> Any:
    if node.tag == NULL:
        return None
    if node.tag in SCALAR_TAGS and isinstance(node, yaml.ScalarNode):
        if keys[:2] == TYPED:
            return yaml.constructor.SafeConstructor().construct_object(node)
        return "nan" if node.value.lower() == ".nan" and keys[-1:] == ("nodata",) else node.value
    if node.tag.endswith(":seq") and isinstance(node, yaml.SequenceNode):
        return [_plain(child, keys, where) for child in node.value]
    if node.tag.endswith(":map") and isinstance(node, yaml.MappingNode):
        return _mapping(node, keys, where)
    raise InputError(_line(node, where), f"the tag {node.tag} is not read", "write a plain value")


def _mapping(node: yaml.MappingNode, keys: tuple[str, ...], where: object) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    inherited: dict[str, Any] = {}
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise InputError(_line(key, where), "a key is not text", "put quotes around paths with braces")
        if key.tag == MERGE:
            merged = _plain(value, keys, where)
            for parent in merged if isinstance(merged, list) else [merged]:
                if not isinstance(parent, dict):
                    raise InputError(_line(key, where), "`<<` is not given a mapping", "name one's anchor")
                inherited = parent | inherited
        elif key.value in mapping:
            raise InputError(_line(key, where), f"the key `{key.value}` appears twice", "keep one")
        else:
            mapping[key.value] = _plain(value, (*keys, key.value), where)
    return inherited | mapping


def _line(node: yaml.Node, where: object) -> str:
    return f"{where}, line {node.start_mark.line + 1}"
