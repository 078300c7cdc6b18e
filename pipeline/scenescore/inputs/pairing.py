"""An entry of the config to its scenes' files: patterns, files of many scenes, and files that are absent."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from scenescore.config.loading import ROLES
from scenescore.config.schema import SceneEntry, Source
from scenescore.errors import InputError, listing, raise_all
from scenescore.inputs.headers import Headers, Use
from scenescore.inputs.keys import misplaced_key
from scenescore.inputs.locations import exists, is_http
from scenescore.inputs.patterns import Pattern, Values, parse_pattern
from scenescore.inputs.vectors import is_vector

_COMPARED = ("prediction", "truth")
# What `missing` may be, apart from `skip`, and what a scene without the file then has.
_STAND_INS = {
    "prediction": ("empty", "no detections"),
    "truth": ("background", "no buildings"),
    "image": ("empty", "no image"),
    "aoi": (None, ""),
    "ignore": ("empty", "nothing to ignore"),
}


class File(NamedTuple):
    values: Values
    source: Source
    scene: str | None = None  # the scene's name in a file that holds many
    alias: str | None = None  # its other name there: COCO has both an id and a file name


@dataclass(frozen=True, slots=True)
class Draft:
    """A scene whose files are known, and not yet where they lie."""

    values: Values
    files: dict[str, File]  # by role
    id: str = ""


@dataclass
class Side:
    """The files that play one role in an entry."""

    role: str
    source: Source
    pattern: Pattern
    files: list[File] | None  # None where they can't be listed, and are looked for by name
    names: tuple[str, ...]
    holds_many: bool = False
    absent: list[Values] = field(default_factory=list)
    _indexes: dict[tuple[str, ...], dict[tuple[str, ...], list[File]]] = field(default_factory=dict)

    def find(self, values: Values) -> list[File]:
        """The files that agree with these values."""
        if self.files is None:
            path = self.pattern.fill(values)
            return [File({}, _file_source(self.role, self.source, path))] if exists(path) else []
        known = tuple(filter(values.__contains__, self.names))
        if known not in self._indexes:
            index = self._indexes[known] = defaultdict(list)
            for file in self.files:
                index[tuple(map(file.values.__getitem__, known))].append(file)
        return self._indexes[known].get(tuple(map(values.__getitem__, known)), [])


def pair_files(
    entry: SceneEntry, headers: Headers, notes: list[str], faults: list[InputError]
) -> list[Draft]:
    """The entry's scenes. Absent files are added to `faults`, and the other scenes still come back."""
    sources: dict[str, Source] = {role: source for role in ROLES if (source := getattr(entry, role))}
    raise_all(fault for role, source in sources.items() if (fault := _wrong_missing(role, source)))
    faults += (fault for role, source in sources.items() if (fault := misplaced_key(role, source)))
    patterns = {role: _pattern(source) for role, source in sources.items()}
    sides = {role: _list(role, source, patterns) for role, source in sources.items()}
    prediction, truth = sides["prediction"], sides.get("truth")
    _split_by_scene([side for side in (prediction, truth) if side], entry, headers)

    first = _leader(sides)
    drafts = [Draft(file.values, {first.role: file}) for file in _listed(first)]
    for side in sides.values():
        if side is not first:
            drafts = _joined(drafts, side) + _unpaired(side, first, notes)
    if not drafts and not any(side.absent for side in sides.values()):
        if first.source.missing == "skip" and not first.names:
            notes.append(f"skipped {first.pattern.fill({})}, which is absent")
            return []
        raise _no_match(first)

    for side in sides.values():
        if side.absent:
            _report_absent(side, notes, faults)
    drafts = _named(drafts, entry, prediction)
    return drafts if truth and truth.holds_many else sorted(drafts, key=lambda draft: draft.id)


def plain_files(entry: SceneEntry) -> Iterator[Use]:
    """The files that are no pattern. Pairing needs their headers, best read for all entries at once."""
    for role in ROLES:
        if (source := getattr(entry, role)) and not _pattern(source).names:
            yield role, single_source(role, source)


def single_source(role: str, source: Source) -> Source:
    """A source that is no pattern, with its path made literal."""
    return _file_source(role, source, _pattern(source).fill({}))


def _pattern(source: Source) -> Pattern:
    return parse_pattern(source.path) if source.data is None else Pattern((source.path,))


def _file_source(role: str, source: Source, path: str) -> Source:
    file = source.model_copy(update={"path": path})
    if role == "prediction" or not is_vector(file):
        return file
    # Columns that this role doesn't use must not be able to fail it.
    unused = ("score_column",) if role == "truth" else ("score_column", "class_column")
    return file.model_copy(update=dict.fromkeys(unused, "none"))


def _wrong_missing(role: str, source: Source) -> InputError | None:
    stand_in = _stand_in(role, source)
    if source.missing in ("error", "skip", stand_in):
        return None
    fix = f"use `missing: {stand_in}` or `missing: skip`" if stand_in else "use `missing: skip`"
    kind = "a raster " if role == "prediction" and not stand_in else ""
    return InputError(source.path, f"`missing: {source.missing}` has no meaning for {kind}`{role}`", fix)


def _stand_in(role: str, source: Source) -> str | None:
    return None if role == "prediction" and not is_vector(source) else _STAND_INS[role][0]


def _list(role: str, source: Source, patterns: dict[str, Pattern]) -> Side:
    pattern = patterns[role]
    found: Iterable[tuple[Values, str]]
    if not pattern.names:
        path = pattern.fill({})
        found = [({}, path)] if source.data or source.missing == "error" or exists(path) else []
    elif is_http(source.path):
        return Side(role, source, pattern, None, pattern.names)
    else:
        # Beside {id}_truth.tif, the pattern {id}.tif doesn't mean a_truth.tif. Nor is YOLO's list a scene.
        narrower = [other for other in patterns.values() if _literal_length(other) > _literal_length(pattern)]
        found = (
            (values, path)
            for values, path in pattern.matches()
            if not path.endswith("/classes.txt")
            and not any(other.names and other.match(path) for other in narrower)
        )
    files = [File(values, _file_source(role, source, path)) for values, path in found]
    return Side(role, source, pattern, files, pattern.names)


def _literal_length(pattern: Pattern) -> int:
    return sum(map(len, pattern.texts))


def _listed(side: Side) -> list[File]:
    if side.files is None:
        return [File(values, side.source) for values, _ in side.pattern.matches()]  # raises, and says why
    return side.files


def _split_by_scene(sides: list[Side], entry: SceneEntry, headers: Headers) -> None:
    """Let each scene of a file that holds many stand as a file of its own, with its name as `{id}`."""
    candidates = [side for side in sides if "id" not in side.names and side.files and is_vector(side.source)]
    if not candidates:
        return
    uses = [(side.role, file.source) for side in candidates for file in side.files or ()]
    headers.load(uses)
    if faults := headers.faults(uses):
        if any(side.names for side in sides):  # the scenes can't be told without these headers
            raise_all(faults)
        return
    for side in candidates:
        described = [(file, headers.of_vector(side.role, file.source)) for file in side.files or ()]
        if any(header.scene_names for _, header in described):
            side.files, side.names, side.holds_many = [], (*side.names, "id"), True
            for file, header in described:
                aliases = {name: alias for alias, name in header.scene_aliases.items()}
                side.files += [
                    File(file.values | {"id": name}, file.source, name, aliases.get(name))
                    for name in header.scene_names or ()
                ]
    for side, other in zip(sides, reversed(sides), strict=True):
        if side.holds_many and side is not other:
            _align(side, other, entry)


def _align(side: Side, other: Side, entry: SceneEntry) -> None:
    """Call the scenes of a file that holds many by the names that the other side uses."""
    files = side.files or []
    if other.names:
        ids = {file.values.get("id") for file in other.files or ()}
        if sum(file.alias in ids for file in files if file.alias) > sum(file.scene in ids for file in files):
            side.files = [_by_alias(file) for file in files]
    else:  # one scene's file, against a file of many
        wanted = entry.id or _stem(other.pattern.fill({}))
        side.files = [file for file in files if wanted in (file.scene, file.alias)] or files


def _by_alias(file: File) -> File:
    return file._replace(values=file.values | {"id": file.alias}) if file.alias else file


def _leader(sides: dict[str, Side]) -> Side:
    """The side whose files the others are matched to."""
    if "truth" in sides and sides["truth"].holds_many:  # its order is the one by which COCO breaks ties
        return sides["truth"]
    if sides["prediction"].files is None:
        return next((side for side in sides.values() if side.files and side.names), sides["prediction"])
    return sides["prediction"]


def _joined(drafts: list[Draft], side: Side) -> list[Draft]:
    joined = []
    for draft in drafts:
        files = side.find(draft.values)
        if not files and side.role not in _COMPARED:  # an image may go by a scene's other name
            names = (name for file in draft.files.values() for name in (file.alias, file.scene) if name)
            files = next(filter(None, (side.find(draft.values | {"id": name}) for name in names)), [])
        joined += [Draft(file.values | draft.values, draft.files | {side.role: file}) for file in files]
        if not files and _goes_on_without(side, draft.values):
            joined.append(draft)
    return joined


def _unpaired(side: Side, first: Side, notes: list[str]) -> list[Draft]:
    """The scenes that only this side has."""
    if side.role not in _COMPARED:
        return []
    lone = [file for file in side.files or () if not first.find(file.values)]
    if "id" in side.names or set(side.names) >= set(first.names):
        return [
            Draft(file.values, {side.role: file}) for file in lone if _goes_on_without(first, file.values)
        ]
    if lone and side.names:  # files for scenes to share, such as one for each city
        notes.append(f"no scene uses the `{side.role}` of {listing(_label(file.values) for file in lone)}")
    return []


def _goes_on_without(side: Side, values: Values) -> bool:
    """Record that the side has nothing for a scene, and say whether the scene is scored all the same."""
    if side.role == "prediction" and side.holds_many and side.source.missing != "skip":
        in_file = {name: value for name, value in values.items() if name != "id"}
        if side.find(in_file):  # a file of detections has no need to name an image without any
            return True
    side.absent.append(values)
    return side.source.missing not in ("error", "skip")


def _no_match(side: Side) -> InputError:
    fix = "check the folder and the name; a placeholder stands for text within one folder's or file's name"
    return InputError(side.pattern.fill({}), "no file matches" + " this pattern" * bool(side.names), fix)


def _report_absent(side: Side, notes: list[str], faults: list[InputError]) -> None:
    path, source = side.pattern.fill({}), side.source
    ids = list(dict.fromkeys(_label(values) or _stem(path) for values in side.absent))
    scenes = f"{len(ids):,} scene{'s' * (len(ids) > 1)} ({listing(ids)})"
    if source.missing == "skip":
        notes.append(f"skipped {scenes} without `{side.role}`")
    elif source.missing != "error":
        notes.append(f"{scenes} without `{side.role}`: scored as having {_STAND_INS[side.role][1]}")
    else:
        lacks = "this file doesn't name" if side.holds_many else "no file matches for"
        stand_in = _stand_in(side.role, source)
        choice = f"`missing: {stand_in}` if that means {_STAND_INS[side.role][1]}, or " if stand_in else ""
        fix = f"add what is absent, or give `{side.role}` {choice}`missing: skip` to leave those scenes out"
        faults.append(InputError(path, f"the `{side.role}` is absent: {lacks} {scenes}", fix))


def _label(values: Values) -> str:
    return values.get("id") or "/".join(values.values())


def _stem(path: str) -> str:
    return PurePath(unquote(urlsplit(path).path) if is_http(path) else path).stem or path


def _named(drafts: list[Draft], entry: SceneEntry, prediction: Side) -> list[Draft]:
    labels = [_label(draft.values) for draft in drafts]
    if len(set(labels)) < len(labels):  # the same id in several folders
        labels = [
            "/".join([*_tag_values(draft.values), draft.values.get("id", "")]).strip("/") for draft in drafts
        ]
    template = parse_pattern(entry.id or "")

    def name(draft: Draft, label: str) -> str:
        if not entry.id:
            return label or _stem(prediction.pattern.fill({}))
        if not label or (len(drafts) == 1 and not prediction.pattern.names):
            return entry.id
        return template.fill(draft.values) if template.names else f"{entry.id}/{label}"

    return [
        Draft(draft.values, draft.files, name(draft, label))
        for draft, label in zip(drafts, labels, strict=True)
    ]


def _tag_values(values: Values) -> Iterator[str]:
    return (value for name, value in sorted(values.items()) if name != "id")
