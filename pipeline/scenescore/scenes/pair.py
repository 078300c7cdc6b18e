"""An entry of the config to its scenes' files: patterns, files of many scenes, and files that are absent."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import PurePath
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from scenescore.config.loading import ROLES
from scenescore.config.schema import SceneEntry, Source
from scenescore.errors import InputError, listing, raise_all
from scenescore.io.paths import is_http, suffix
from scenescore.io.storage import exists
from scenescore.io.vector import VectorHeader, is_vector
from scenescore.scenes.headers import Headers, Use
from scenescore.scenes.image_files import pair_image_files, paths_agree
from scenescore.scenes.patterns import Pattern, Values, parse_pattern
from scenescore.scenes.validate.image_names import Image, Origin, as_number, names_contradict_ids, pairs_by
from scenescore.scenes.validate.keys import misplaced_key
from scenescore.scenes.validate.scene_names import check_names_pair, check_shared_columns
from scenescore.scenes.validate.tags import check_tags

_COMPARED = ("prediction", "truth")
_PROBED_NAMES = 16  # files that are looked for on a web server, to see how they are named
# What `missing` may be, apart from `skip`, and what a scene without the file then has.
_STAND_INS = {
    "prediction": ("empty", "no detections"),
    "truth": ("background", "no buildings"),
    "image": ("empty", "no image"),
    "aoi": (None, ""),
    "ignore": ("empty", "nothing to ignore"),
}


class PairedFile(NamedTuple):
    values: Values
    source: Source
    scene: str | None = None  # the scene's name in a file that holds many
    alias: str | None = None  # its other name there: COCO has both an id and a file name
    image_file: str | None = None  # the whole path of which `alias` is the stem


@dataclass(frozen=True, slots=True)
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
    absent: list[Values] = field(default_factory=list)
    _indexes: dict[tuple[str, ...], dict[tuple[str, ...], list[PairedFile]]] = field(
        default_factory=dict, init=False
    )

    def find(self, values: Values) -> list[PairedFile]:
        """The files that agree with these values."""
        if self.files is None:
            path = self.pattern.fill(values)
            return [PairedFile({}, _file_source(self.role, self.source, path))] if exists(path) else []
        known = tuple(filter(values.__contains__, self.names))
        if known not in self._indexes:
            index = self._indexes[known] = defaultdict(list)
            for file in self.files:
                index[tuple(map(file.values.__getitem__, known))].append(file)
        return self._indexes[known].get(tuple(map(values.__getitem__, known)), [])


class Pairing(NamedTuple):
    drafts: list[Draft]
    paired_by: str  # a phrase for the user


def pair_files(entry: SceneEntry, headers: Headers, notes: list[str], errors: list[InputError]) -> Pairing:
    """The entry's scenes. Absent files are added to `errors`, and the other scenes still come back."""
    sources: dict[str, Source] = {role: source for role in ROLES if (source := getattr(entry, role))}
    raise_all(error for role, source in sources.items() if (error := _wrong_missing(role, source)))
    errors += (error for role, source in sources.items() if (error := misplaced_key(role, source)))
    patterns = {role: _pattern(source) for role, source in sources.items()}
    sides = {role: _list(role, source, patterns) for role, source in sources.items()}
    prediction, truth = sides["prediction"], sides.get("truth")
    compared = [side for side in (prediction, truth) if side]
    for side in sides.values():
        if len(side.names) > 1 and side.files:
            others = [other.pattern for other in sides.values() if other is not side]
            check_tags(side.pattern, [file.values for file in side.files], others)
    _split_by_scene(compared, headers)
    if truth:
        _align(prediction, truth, entry)
        _check_names(prediction, truth, sides.values(), headers)

    first = _leader(sides)
    drafts = [Draft(file.values, {first.role: file}) for file in _listed(first)]
    joined = [first]
    for side in sides.values():
        if side is first:
            continue
        if side.role in _COMPARED:
            drafts = _joined(drafts, side) + _unpaired(side, first, notes)
        else:
            renamed = [_as_named_by(earlier, side) for earlier in joined]
            drafts = _joined(drafts, side, renamed) + _known_only_to(side, joined, renamed)
        joined.append(side)
    if entry.mosaic is False and (prediction.holds_many or prediction.source.missing == "empty"):
        drafts = _in_every_repeat(drafts, prediction, sides.values())
    if not drafts and not any(side.absent for side in sides.values()):
        if first.source.missing == "skip" and not first.names:
            notes.append(f"skipped {first.pattern.fill({})}, which is absent")
            return Pairing([], _paired_by(compared, 0))
        raise _no_match(first)

    for side in sides.values():
        if side.absent:
            _report_absent(side, notes, errors)
    drafts = _named(drafts, entry, prediction)
    if not (truth and truth.holds_many):
        drafts.sort(key=lambda draft: draft.id)
    return Pairing(drafts, _paired_by(compared, len(drafts)))


def _paired_by(compared: Sequence[RoleFiles], scenes: int) -> str:
    if len(compared) == 2 and not compared[1].names and scenes > 1:
        return "one truth for all, by location"
    for side in reversed(compared):
        if side.is_coco:
            by_name = any(file.values["id"] != file.scene for file in side.files or ())
            return "COCO file names" if by_name else "COCO image ids"
    for side in reversed(compared):
        if side.holds_many:
            return f"the column `{side.scene_column}`"
    if shared := [name for name in compared[0].names if name in compared[-1].names]:
        return f"the {' and '.join(f'`{{{name}}}`' for name in shared)} in the file names"
    return "as listed"


def is_coco(source: Source, header: VectorHeader) -> bool:
    return header.in_pixels and suffix(source.path) == ".json"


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


def _list(role: str, source: Source, patterns: dict[str, Pattern]) -> RoleFiles:
    pattern = patterns[role]
    found: Iterable[tuple[Values, str]]
    if not pattern.names:
        path = pattern.fill({})
        found = [({}, path)] if source.data or source.missing == "error" or exists(path) else []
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
    files = [PairedFile(values, _file_source(role, source, path)) for values, path in found]
    return RoleFiles(role, source, pattern, files, pattern.names)


def _literal_length(pattern: Pattern) -> int:
    return sum(map(len, pattern.texts))


def _listed(side: RoleFiles) -> list[PairedFile]:
    if side.files is None:
        return [
            PairedFile(values, side.source) for values, _ in side.pattern.matches()
        ]  # raises, and says why
    return side.files


def _split_by_scene(sides: list[RoleFiles], headers: Headers) -> None:
    """Let each scene of a file that holds many stand as a file of its own, with its name as `{id}`."""
    candidates = [side for side in sides if "id" not in side.names and side.files and is_vector(side.source)]
    if not candidates:
        return
    uses = [(side.role, file.source) for side in candidates for file in side.files or ()]
    headers.load(uses)
    if errors := headers.errors(uses):
        if any(side.names for side in sides):  # the scenes can't be told without these headers
            raise_all(errors)
        return
    for side in candidates:
        described = [(file, headers.of_vector(side.role, file.source)) for file in side.files or ()]
        if any(header.scene_names for _, header in described):
            side.files, side.names, side.holds_many = [], (*side.names, "id"), True
            side.scene_column = described[0][1].scene_column
            side.is_coco = all(is_coco(file.source, header) for file, header in described)
            for file, header in described:
                aliases = {name: alias for alias, name in header.scene_aliases.items()}
                side.files += [
                    PairedFile(
                        file.values | {"id": name},
                        file.source,
                        name,
                        aliases.get(name),
                        header.scene_files.get(name),
                    )
                    for name in header.scene_names or ()
                ]


def _align(prediction: RoleFiles, truth: RoleFiles, entry: SceneEntry) -> None:
    """Give a scene the same `{id}` on both sides, where a file of many scenes has two names for it."""
    if _names_files(prediction) and _names_files(truth):
        _align_by_path(prediction, truth)
        return
    for side, other in ((prediction, truth), (truth, prediction)):
        if not side.holds_many:
            continue
        if other.names:
            side.files = _files_as_named_by(side, other)
        else:  # one scene's file, against a file of many
            wanted = entry.id or _stem(other.pattern.fill({}))
            renamed = zip(side.files or (), _files_called(side, {wanted}, "file names"), strict=True)
            if picked := [file for file, named in renamed if named.values["id"] == wanted]:
                side.files, side.narrowed = picked, True


def _align_by_path(prediction: RoleFiles, truth: RoleFiles) -> None:
    """For two files of many scenes that both give their images' paths."""
    both_coco, any_coco = prediction.is_coco and truth.is_coco, prediction.is_coco or truth.is_coco
    if both_coco and (_asks_for_ids(prediction) or _asks_for_ids(truth)):
        return
    named_truth = replace(truth, files=_by_stem(truth) if any_coco else truth.files)
    by_path = defaultdict(list)
    for file in _by_stem(prediction) if any_coco else prediction.files or ():
        by_path[file.source.path].append(file)
    renamed, by_name = [], not both_coco
    for path, files in by_path.items():
        partners = named_truth.find({name: value for name, value in files[0].values.items() if name != "id"})
        pairs = pair_image_files([file.image_file for file in files], [file.image_file for file in partners])
        if both_coco:  # ids tell apart the images that their paths don't
            taken = set(pairs.values())
            free = {file.scene: at for at, file in enumerate(partners) if at not in taken}
            for at, file in enumerate(files):
                if (
                    at not in pairs
                    and file.scene in free
                    and paths_agree(file.image_file, partners[free[file.scene]].image_file)
                ):
                    pairs[at] = free[file.scene]
            by_name |= names_contradict_ids(path, _images(partners), _images(files), pairs)
        elif not any_coco:  # tables may leave images out, so a stem in another folder may be another image
            pairs = {
                a: b for a, b in pairs.items() if paths_agree(files[a].image_file, partners[b].image_file)
            }
        renamed += [
            _with_id(file, partners[pairs[at]].values["id"]) if at in pairs else file
            for at, file in enumerate(files)
        ]
    if by_name:
        truth.files, prediction.files = named_truth.files, renamed


def _check_names(
    prediction: RoleFiles, truth: RoleFiles, sides: Iterable[RoleFiles], headers: Headers
) -> None:
    """Stop where the two sides' scenes would be misread: spelt differently, or named in an unused column."""
    if not (prediction.files and truth.files):
        return
    if "id" in prediction.names and "id" in truth.names:
        pictures = (side for side in sides if side.role in ("image", "aoi") and "id" in side.names)
        pictured = {file.values["id"] for side in pictures for file in side.files or ()}
        pictured |= {file.values["id"] for file in truth.files if file.alias in pictured}
        predicted, true = ({file.values["id"] for file in side.files or ()} for side in (prediction, truth))
        check_names_pair(prediction.pattern.fill({}), predicted, true, pictured)
    elif all("id" not in side.names and is_vector(side.source) for side in (prediction, truth)):
        for file in prediction.files:
            for partner in truth.find(file.values):
                uses = [("prediction", file.source), ("truth", partner.source)]
                if not headers.errors(uses):
                    predicted_header, true_header = (headers.of_vector(*use) for use in uses)
                    check_shared_columns(file.source, predicted_header, partner.source, true_header)


def _names_files(side: RoleFiles) -> bool:
    return side.holds_many and any(file.image_file for file in side.files or ())


def _asks_for_ids(side: RoleFiles) -> bool:
    return (side.source.scene_column or "").lower() == "image_id"


def _images(files: Iterable[PairedFile]) -> list[Image]:
    return [Image(file.scene or "", file.alias, file.image_file) for file in files]


def _as_named_by(side: RoleFiles, other: RoleFiles) -> RoleFiles:
    """The side, with the `{id}` by which the other side knows each of its scenes."""
    if side.holds_many and "id" in other.names:
        return replace(side, files=_files_as_named_by(side, other))
    return side


def _files_as_named_by(side: RoleFiles, other: RoleFiles) -> list[PairedFile]:
    if not _names_files(side) or "id" not in other.names:
        return side.files or []
    if other.files is None:
        tried = (
            file.values | {"id": name}
            for file in side.files or ()
            for name in (file.alias, file.scene)
            if name
        )
        names = {values["id"] for values in islice(filter(other.find, tried), _PROBED_NAMES)}
    else:
        names = {file.values["id"] for file in other.files}
    origin: Origin = "COCO ids" if other.is_coco else "column" if other.holds_many else "file names"
    return _files_called(side, names, origin, other.role == "image", other.is_coco and _asks_for_ids(other))


def _files_called(
    side: RoleFiles, names: set[str], origin: Origin, imagery: bool = False, by_id: bool = False
) -> list[PairedFile]:
    """The scenes of a file of many, under their files' stems or their own names, whichever `names` are."""
    images = set(_images(side.files or ()))
    if not side.is_coco:
        by_stem = sum(image.stem in names for image in images) > sum(image.id in names for image in images)
    elif imagery and all(image.stem in names for image in images):  # the very files that COCO names
        by_stem = True
    else:
        key = pairs_by(side.pattern.fill({}), images, names, origin, by_id or _asks_for_ids(side))
        if key == "number":
            return [_with_id(file, as_number(file.values["id"])) for file in _by_stem(side)]
        by_stem = key == "stem"
    return _by_stem(side) if by_stem else [_with_id(file, file.scene or "") for file in side.files or ()]


def _by_stem(side: RoleFiles) -> list[PairedFile]:
    """An image whose stem is not its own goes by its whole path."""
    # A COCO image without either gets a name that no file has, since its id may be another image's stem.
    unnamed = f"{side.role} image {{}}" if side.is_coco else "{}"
    uses = Counter((file.source.path, file.image_file) for file in side.files or () if not file.alias)

    def name(file: PairedFile) -> str:
        path = file.image_file if uses[file.source.path, file.image_file] == 1 else None
        return file.alias or path or unnamed.format(file.scene)

    return [_with_id(file, name(file)) for file in side.files or ()]


def _with_id(file: PairedFile, name: str) -> PairedFile:
    return file if file.values["id"] == name else file._replace(values=file.values | {"id": name})


def _leader(sides: dict[str, RoleFiles]) -> RoleFiles:
    """The side whose files the others are matched to."""
    if "truth" in sides and sides["truth"].holds_many:  # its order is the one by which COCO breaks ties
        return sides["truth"]
    if sides["prediction"].files is None:
        return next((side for side in sides.values() if side.files and side.names), sides["prediction"])
    return sides["prediction"]


def _joined(drafts: list[Draft], side: RoleFiles, renamed: Sequence[RoleFiles] = ()) -> list[Draft]:
    """Add the side's files to the drafts. The `renamed` sides tell by which `{id}` it knows their scenes."""
    # The truth comes last, so that its name for a scene overrides the prediction's.
    named = sorted(filter(_names_files, renamed), key=lambda other: other.role == "truth")
    ids = {
        other.role: {(file.source.path, file.scene): file.values["id"] for file in other.files or ()}
        for other in named
    }
    joined = []
    for draft in drafts:
        values = draft.values
        for role in ids:
            if file := draft.files.get(role):
                values = values | {"id": ids[role][file.source.path, file.scene]}
        files = side.find(values)
        joined += [Draft(file.values | draft.values, draft.files | {side.role: file}) for file in files]
        if not files and _goes_on_without(side, values):
            joined.append(draft)
    return joined


def _known_only_to(
    side: RoleFiles, earlier: Sequence[RoleFiles], renamed: Sequence[RoleFiles]
) -> list[Draft]:
    """The scenes that have an `image` or an `aoi` and no earlier file, as where YOLO found nothing."""
    if side.role == "ignore" or not side.names or any(map(_settles_the_scenes, earlier)):
        return []
    if "id" not in side.names and not set(side.names) >= set(earlier[0].names):
        return []  # files for scenes to share, such as one for each city
    listed = [other for other in renamed if other.files is not None and set(other.names) & set(side.names)]
    listed = [other for other in listed if "id" in other.names] or listed
    drafts = []
    for file in side.files or () if listed else ():
        if any(other.find(file.values) for other in listed):
            continue
        lacking = [
            other for other, named in zip(earlier, renamed, strict=True) if not named.find(file.values)
        ]
        # A scene that one input's `missing: skip` leaves out is no fault of the others.
        lacking = [other for other in lacking if other.source.missing == "skip"][:1] or lacking
        goes_on = [_goes_on_without(other, file.values) for other in lacking]
        if all(goes_on):
            new = [Draft(file.values, {side.role: file})]
            for other in renamed:
                new = _joined(new, other) if other.find(file.values) else new
            drafts += new
    return drafts


def _settles_the_scenes(side: RoleFiles) -> bool:
    """A COCO truth lists every image of its split, unless the config says what an unlisted one means."""
    return side.narrowed or (side.role == "truth" and side.is_coco and side.source.missing != "background")


def _in_every_repeat(drafts: list[Draft], prediction: RoleFiles, sides: Iterable[RoleFiles]) -> list[Draft]:
    """Where a placeholder such as {model} repeats the scenes, those without detections repeat too."""
    others = {name for side in sides if side is not prediction for name in side.names}
    if "id" not in prediction.names or prediction.source.missing == "skip":
        return drafts
    free = [name for name in prediction.names if name not in {"id", *others}]
    by_scene = defaultdict(list)
    for draft in drafts:
        by_scene[frozenset(item for item in draft.values.items() if item[0] not in free)].append(draft)
    # A placeholder that only sorts the scenes, as {city} does, has one value for each of them.
    repeating = [
        name
        for name in free
        if any(len({draft.values.get(name) for draft in same}) > 1 for same in by_scene.values())
    ]
    if not repeating:
        return drafts
    repeats = sorted({tuple(file.values[name] for name in repeating) for file in prediction.files or ()})
    complete = []
    for same in by_scene.values():
        found = {tuple(map(draft.values.get, repeating)) for draft in same}
        files = {role: file for role, file in same[0].files.items() if role != "prediction"}
        complete += [draft for draft in same if "prediction" in draft.files]
        complete += [
            Draft(same[0].values | dict(zip(repeating, repeat, strict=True)), files)
            for repeat in repeats
            if repeat not in found
        ]
    return complete


def _unpaired(side: RoleFiles, first: RoleFiles, notes: list[str]) -> list[Draft]:
    """The scenes that only this side has."""
    lone = [file for file in side.files or () if not first.find(file.values)]
    if "id" in side.names or set(side.names) >= set(first.names):
        return [
            Draft(file.values, {side.role: file}) for file in lone if _goes_on_without(first, file.values)
        ]
    if lone and side.names:  # files for scenes to share, such as one for each city
        notes.append(f"no scene uses the `{side.role}` of {listing(_label(file.values) for file in lone)}")
    return []


def _goes_on_without(side: RoleFiles, values: Values) -> bool:
    """Record that the side has nothing for a scene, and say whether the scene is scored all the same."""
    if side.role == "prediction" and side.holds_many and side.source.missing != "skip":
        in_file = {name: value for name, value in values.items() if name != "id"}
        if side.find(in_file):  # a file of detections has no need to name an image without any
            return True
    side.absent.append(values)
    return side.source.missing not in ("error", "skip")


def _no_match(side: RoleFiles) -> InputError:
    fix = "check the folder and the name; a placeholder stands for text within one folder's or file's name"
    return InputError(side.pattern.fill({}), "no file matches" + " this pattern" * bool(side.names), fix)


def _report_absent(side: RoleFiles, notes: list[str], errors: list[InputError]) -> None:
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
        errors.append(InputError(path, f"the `{side.role}` is absent: {lacks} {scenes}", fix))


def _label(values: Values) -> str:
    return values.get("id") or "/".join(values.values())


def _stem(path: str) -> str:
    return PurePath(unquote(urlsplit(path).path) if is_http(path) else path).stem or path


def _named(drafts: list[Draft], entry: SceneEntry, prediction: RoleFiles) -> list[Draft]:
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
