"""Digests of everything that a task's result depends on: the code, the settings and the files."""

from functools import cache, partial
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType
from typing import Any

import msgspec
import numpy as np

from scenescore.config.cluster import Cluster
from scenescore.config.schema import Source
from scenescore.config.section import Section
from scenescore.io.versions import file_versions

LIBRARIES = ("numpy", "pyogrio", "pyproj", "rasterio", "shapely")


@cache
def code_version() -> str:
    """A digest of the package's source, which tells two builds of one release apart."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@cache
def installation() -> str:
    """Changes with the code, and whenever a library that reads or reprojects the data is installed again."""
    files = [Path(spec.origin).stat() for spec in map(find_spec, LIBRARIES) if spec and spec.origin]
    return f"{code_version()} {[(file.st_size, file.st_mtime_ns) for file in files]}"


def fingerprint(value: object) -> str | None:
    """Equal only for equal values whose files have not changed. None if that can't be told."""
    paths: dict[str, None] = {}
    try:
        encoded = msgspec.msgpack.encode(value, enc_hook=partial(_plain_form, paths))
    except (NotImplementedError, UnicodeEncodeError, OverflowError):
        return None
    return sha256(encoded + repr(file_versions(list(paths))).encode()).hexdigest()[:32]


def _plain_form(paths: dict[str, None], value: Any) -> Any:
    """A value that MessagePack can encode in place of one that it can't.

    Each Source's path is added to `paths`.
    """
    kinds = type(value).__mro__  # `isinstance` is slow on pydantic's classes
    if Source in kinds:
        if value.data is not None:
            raise NotImplementedError("an array in memory can change unseen")
        paths[value.path] = None
    if Section in kinds:
        return None if Cluster in kinds else vars(value)  # no result depends on the cluster
    if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, FunctionType) and "<" not in value.__qualname__:  # a closure has hidden values
        return value.__module__, value.__qualname__
    raise NotImplementedError(type(value))
