"""Turning the Python API's arguments, which may hold data in place of paths, into a config."""

import os
from collections.abc import Mapping
from typing import Any

from scenescore.config.loading import POLYGON_KEYS, ROLES, load_config
from scenescore.config.schema import Config, InMemory, Source
from scenescore.errors import InputError


def one_scene_config(scene: Mapping[str, Any], keys: Mapping[str, Any]) -> Config:
    """`scene` holds a scene's keys and `keys` the config's others. None stands for a key that is not set."""
    if "scenes" in keys:
        raise InputError("scenes", "`evaluate` takes one prediction and its truth", "use `scenescore.run`")
    if keys.get("maps") and not keys.get("output"):
        raise InputError("maps", "they are files, and no folder is named for them", "give `output`")
    entry = {key: long_form(key, value) if key in ROLES else value for key, value in _set(scene).items()}
    values = {
        key: long_form(key, value) if key in POLYGON_KEYS else value for key, value in _set(keys).items()
    }
    held = {key: source["data"].value for key, source in (entry | values).items() if _holds_data(key, source)}
    if "prediction" in held:
        entry.setdefault("id", "scene")
    # An active Dask client would be sent a copy of the data with every task.
    if not all(getattr(data, "chunks", None) for data in held.values()):
        values.setdefault("cluster", {"kind": "local"})
    return load_config({**values, "scenes": [entry]})


def one_source(role: str, given: Any) -> Source:
    """One input outside a config, validated as a config's inputs are."""
    return (
        load_config({"scenes": [{"prediction": long_form(role, given), "background": True}]})
        .scenes[0]
        .prediction
    )


def long_form(role: str, given: Any) -> dict[str, Any]:
    """The keys of a Source, from a path, from data, or from a mapping that has either among other keys."""
    if isinstance(given, Source):
        return {key: getattr(given, key) for key in given.model_fields_set}
    keys = dict(given) if isinstance(given, dict) else {"path": given}
    if ("data" in keys) == ("path" in keys):
        raise InputError(role, "its long form needs either `path` or `data`", "give one of them")
    value = keys.pop("data" if "data" in keys else "path")
    if isinstance(value, str | os.PathLike):
        return {**keys, "path": value}
    if not (hasattr(value, "__array__") or isinstance(value, list | tuple)):
        fix = "give a path, an array, a DataArray or a GeoDataFrame"
        raise InputError(role, f"it is of type {type(value).__name__}", fix)
    return {**keys, "path": f"<{role} in memory>", "data": InMemory(value)}


def _set(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None}


def _holds_data(key: str, value: Any) -> bool:
    return key in (*ROLES, *POLYGON_KEYS) and value.get("data") is not None
