"""The files that a folder, or a path with `*`, stands for."""

import os
import re
from collections.abc import Iterator

from scenescore.io.paths import is_http, is_url
from scenescore.io.session import once
from scenescore.io.storage import list_files, remote_stat

_WILDCARDS = {"**/": "(?:[^/]+/)*", "**": ".*", "*": "[^/]*"}


def is_glob(path: str) -> bool:
    """A web server can't be listed, so a `*` in its address is part of the address."""
    return "*" in path and not is_http(path)


def is_folder(path: str) -> bool:
    if not is_url(path):
        return os.path.isdir(path)
    return not is_http(path) and bool(_remote_files(path))


def files_in(path: str) -> tuple[str, ...]:
    """The files at any depth of a folder, or of all that a path with `*` matches, sorted by path.

    Names that start with `.` or `_` are passed over, as Hive and Spark do with their markers and unfinished
    work. So is the folder of a run, which may have been written beside its inputs.
    """
    return once(_files_in, path)


def _files_in(path: str) -> tuple[str, ...]:
    path = path.replace(os.sep, "/").rstrip("/")
    root, tail = path, "**"
    if is_glob(path):
        root = path[: path.index("*")].rpartition("/")[0]
        tail = path[len(root) :].lstrip("/")
    stem, dot, ending = tail.rpartition(".")
    regex = re.compile(f"{_regex(stem + dot)}(?{'i' * len(dot)}:{_regex(ending)})(/.*)?")
    prefix = f"{root}/" if root or path.startswith("/") else ""

    def below(file: str) -> str:
        return file.replace(os.sep, "/").removeprefix(prefix or "./")

    tops = [prefix or "."] if "**" in tail else list_files(prefix or ".", 1 + tail.count("/"))
    names = {
        below(file) for top in tops if "**" in tail or regex.fullmatch(below(top)) for file in _walk(top)
    }
    runs = tuple(
        folder
        for name in names
        if (folder := name.removesuffix("summary.json")) != name and f"{folder}scenes.parquet" in names
    )
    spelt = tail.split("/")  # a hidden name is meant where the path spells out its start

    def is_hidden(name: str) -> bool:
        return any(
            part[0] in "._" and not any(given.startswith(part[0]) for given in spelt)
            for part in name.split("/")
            if part
        )

    kept = (name for name in names if regex.fullmatch(name) and not is_hidden(name))
    return tuple(prefix + name for name in sorted(kept) if not name.startswith(runs))


def _regex(text: str) -> str:
    return "".join(_WILDCARDS.get(piece) or re.escape(piece) for piece in re.split(r"(\*\*/|\*\*|\*)", text))


def _walk(path: str) -> Iterator[str]:
    if is_url(path):
        yield from _remote_files(path) or [path] * (remote_stat(path) is not None)
    elif not os.path.isdir(path):
        yield path
    else:
        for folder, _, names in os.walk(path, onerror=_fail, followlinks=True):
            yield from (os.path.join(folder, name) for name in names)


def _fail(error: OSError) -> None:
    """A subfolder that can't be listed must not pass for an empty one."""
    raise error


def _remote_files(url: str) -> list[str]:
    """A remote folder's version lists the files below it."""
    stat = remote_stat(url)
    listed = stat.version if stat and isinstance(stat.version, tuple) else ()
    return [f"{url.split('://')[0]}://{name}" for name, _ in listed if not name.endswith("/")]
