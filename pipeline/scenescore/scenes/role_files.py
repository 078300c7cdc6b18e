"""The files that play one role in an entry of the config: a plain file, or the matches of a pattern."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, repeat
from operator import itemgetter
from pathlib import PurePath
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.io.folders import files_in, is_glob
from scenescore.io.paths import is_http
from scenescore.io.storage import exists
from scenescore.io.vector import is_vector
from scenescore.scenes.patterns import Pattern, Values, parse_pattern

_DOTA_CLASS = re.compile(r"(?<=Task1_)\{(?!id\})\w+\}(?=\.txt(\.gz)?$)", re.IGNORECASE)


class PairedFile(NamedTuple):
    values: Values
    source: Source
    scene: str | None = None  # the scene's name in a file that holds many
    alias: str | None = None  # its other name there: COCO has both an id and a file name
    image_file: str | None = None  # the whole path of which `alias` is the stem
    fault: InputError | None = None  # why a STAC item gives no file, which matters only if it is scored


@dataclass(slots=True)
class Draft:
    """A scene whose files are known, and not yet where they lie."""

    values: Values
    files: dict[str, PairedFile]  # by role
    id: str = ""


@dataclass
class RoleFiles:
    """The files that play one role in an entry."""

    role: str
    source: Source
    pattern: Pattern
    files: list[PairedFile] | None  # None where they can't be listed, and are looked for by name
    names: tuple[str, ...]
    holds_many: bool = False
    scene_column: str | None = None
    is_coco: bool = False
    narrowed: bool = False  # holds many scenes, of which the other side's single file picked one
    catalogue: Source | None = None  # if the files are a catalogue's, for which `source` is then the first
    absent: list[Values] = field(default_factory=list)
    _indexes: dict[tuple[str, ...], dict[Hashable, list[PairedFile]]] = field(
        default_factory=dict, init=False
    )

    def find(self, values: Values) -> list[PairedFile]:
        """The files that agree with these values."""
        if self.files is None:
            path = self.pattern.fill(values)
            return [PairedFile({}, file_source(self.role, self.source, path))] if exists(path) else []
        return self.find_each([values])[0]

    def find_each(self, wanted: Sequence[Values]) -> list[list[PairedFile]]:
        """`find` for many scenes at once."""
        if self.files is None:
            return list(map(self.find, wanted))
        found: list[list[PairedFile]] = []
        for names, run in groupby(wanted, dict.keys):
            known = tuple(filter(names.__contains__, self.names))
            key = itemgetter(*known) if known else lambda values: ()
            if known not in self._indexes:
                index = self._indexes[known] = defaultdict(list)
                for file in self.files:
                    index[key(file.values)].append(file)
            found += map(self._indexes[known].get, map(key, run), repeat([]))
        return found


def single_source(role: str, source: Source) -> Source:
    """A source that is no pattern, with its path made literal."""
    return file_source(role, source, pattern_of(source).fill({}))


def pattern_of(source: Source) -> Pattern:
    if source.data is not None:
        return Pattern((source.path,))
    # DOTA's files of one class each are one prediction, so their placeholder must not divide the scenes.
    return parse_pattern(_DOTA_CLASS.sub("*", source.path))


def file_source(role: str, source: Source, path: str) -> Source:
    file = source.model_copy(update={"path": path})
    if role == "prediction" or not is_vector(file):
        return file
    # Columns that this role doesn't use must not be able to fail it.
    unused = ("score_column",) if role == "truth" else ("score_column", "class_column")
    return file.model_copy(update=dict.fromkeys(unused, "none"))


def list_role(role: str, source: Source, patterns: dict[str, Pattern]) -> RoleFiles:
    pattern = patterns[role]
    found: Iterable[tuple[Values, str]]
    if not pattern.names:
        path = pattern.fill({})
        found = [({}, path)] if source.data or source.missing == "error" or _is_there(path) else []
    elif is_http(source.path):
        return RoleFiles(role, source, pattern, None, pattern.names)
    else:
        # Beside {id}_truth.tif, the pattern {id}.tif doesn't mean a_truth.tif. Nor is YOLO's list a scene.
        narrower = [other for other in patterns.values() if _literal_length(other) > _literal_length(pattern)]
        found = (
            (values, path)
            for values, path in pattern.matches()
            if not path.endswith("/classes.txt")
            and not any(other.names and other.match(path) for other in narrower)
        )
    files = [PairedFile(values, file_source(role, source, path)) for values, path in found]
    return RoleFiles(role, source, pattern, files, pattern.names)


def _is_there(path: str) -> bool:
    return bool(files_in(path)) if is_glob(path) else exists(path)


def _literal_length(pattern: Pattern) -> int:
    return sum(map(len, pattern.texts))


def listed_files(side: RoleFiles) -> list[PairedFile]:
    if side.files is None:
        return [
            PairedFile(values, side.source) for values, _ in side.pattern.matches()
        ]  # raises, and says why
    return side.files


def label_of(values: Values) -> str:
    return values.get("id") or "/".join(values.values())


def stem_of(path: str) -> str:
    if is_glob(path):
        return PurePath(path.partition("*")[0].rpartition("/")[0]).name or "mosaic"
    return PurePath(unquote(urlsplit(path).path) if is_http(path) else path).stem or path


def tag_values(values: Values) -> Iterator[str]:
    return (value for name, value in sorted(values.items()) if name != "id")
