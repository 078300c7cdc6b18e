"""Digests of all that a job's result depends on: the code, the settings and the files."""

import pickle
from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from scenescore.config.cluster import Cluster
from scenescore.config.schema import InMemory, Source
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
    """Changes with the code, and whenever a library that reads or moves the data is installed again."""
    files = [Path(spec.origin).stat() for spec in map(find_spec, LIBRARIES) if spec and spec.origin]
    return f"{code_version()} {[(file.st_size, file.st_mtime_ns) for file in files]}"


def fingerprint(value: object) -> str | None:
    """Equal only for equal values whose files have not changed. None if that can't be told."""
    digest = sha256()
    pickler = _Describer(SimpleNamespace(write=digest.update), protocol=5)
    pickler.paths = {}
    pickler.fast = True  # no memo: equal values give equal bytes, whichever objects they share
    try:
        pickler.dump(value)
    except (pickle.PicklingError, AttributeError):
        return None
    digest.update(repr(file_versions(list(pickler.paths))).encode())
    return digest.hexdigest()[:32]


class _Describer(pickle.Pickler):
    paths: dict[str, None]  # of the Sources met, in order

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is InMemory:
            raise pickle.PicklingError("an array can change unseen")
        if Section not in kind.__mro__:  # pydantic's isinstance is slow
            return NotImplemented
        if kind is Cluster:  # no result depends on it
            return tuple, ()
        if Source in kind.__mro__ and value.data is None:
            self.paths[value.path] = None
        return tuple, ((kind.__name__, vars(value)),)
