"""An entry of the config to its scenes' files, by joining the files of its roles."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from scenescore.config.loading import ROLES
from scenescore.config.schema import SceneEntry, Source
from scenescore.errors import InputError, listing, raise_all
from scenescore.io.vector import is_vector
from scenescore.scenes.absent import goes_on_without, no_match, report_absent, wrong_missing
from scenescore.scenes.catalogues import check_assets_differ, with_items, with_sound_items
from scenescore.scenes.headers import Headers, Use
from scenescore.scenes.many_scenes import align_names, as_named_by, check_names, names_files, split_by_scene
from scenescore.scenes.patterns import Values, parse_pattern
from scenescore.scenes.role_files import (
    Draft,
    PairedFile,
    RoleFiles,
    label_of,
    list_role,
    listed_files,
    pattern_of,
    stem_of,
    tag_values,
)
from scenescore.scenes.selection import Selection, select_scenes
from scenescore.scenes.validate.keys import misplaced_key
from scenescore.scenes.validate.tags import check_tags

_COMPARED = ("prediction", "truth")
_Valued = TypeVar("_Valued", Draft, PairedFile)


class Pairing(NamedTuple):
    drafts: list[Draft]
    paired_by: str  # a phrase for the user


def list_entry(entry: SceneEntry) -> dict[str, RoleFiles]:
    """The files of each role. Only catalogues are opened for this."""
    sources: dict[str, Source] = {role: source for role in ROLES if (source := getattr(entry, role))}
    patterns = {role: pattern_of(source) for role, source in sources.items()}
    sides = {role: list_role(role, source, patterns) for role, source in sources.items()}
    # Files that are each one scene's stay closed until it is known which scenes are wanted.
    return {role: side if "id" in side.names else with_items(side) for role, side in sides.items()}


def plain_files(entry: SceneEntry, sides: dict[str, RoleFiles]) -> Iterator[Use]:
    """The files that are no pattern. Pairing needs their headers, best read for all entries at once."""
    if entry.include is None and entry.exclude is None:  # otherwise no scene may be left to need them
        for role, side in sides.items():
            yield from ((role, file.source) for file in side.files or () if not side.names)


def pair_files(
    entry: SceneEntry,
    sides: dict[str, RoleFiles],
    headers: Headers,
    notes: list[str],
    errors: list[InputError],
) -> Pairing:
    """The entry's scenes. Absent files are added to `errors`, and the other scenes still come back.

    `sides` are brought up to date with what the files turn out to hold.
    """
    selection = _name_scenes(entry, sides, headers, notes)
    keeps = None if selection == Selection() else selection.keeps
    for role, side in sides.items():
        if "id" in side.pattern.names and (wanted := with_items(_selected(side, keeps))).catalogue:
            sides[role] = wanted
    check_assets_differ(sides)
    raise_all(error for role, side in sides.items() if (error := wrong_missing(role, side.source)))
    errors += (error for role, side in sides.items() if (error := misplaced_key(role, side.source)))
    prediction, truth = sides["prediction"], sides.get("truth")
    compared = [side for side in (prediction, truth) if side]
    if truth:
        check_names(_selected(prediction, keeps), _selected(truth, keeps), sides.values(), headers)

    first = _leader(sides)
    drafts = [Draft(file.values, {first.role: file}) for file in _kept(listed_files(first), keeps)]
    joined = [first]
    for side in sides.values():
        if side is first:
            continue
        if side.role in _COMPARED:
            drafts = _joined(drafts, side) + _unpaired(_selected(side, keeps), first, notes)
        else:
            renamed = [as_named_by(earlier, side) for earlier in joined]
            drafts = _joined(drafts, side, renamed) + _known_only_to(_selected(side, keeps), joined, renamed)
        drafts = _kept(drafts, keeps)
        joined.append(side)
    if entry.mosaic is False and (prediction.holds_many or prediction.source.missing == "empty"):
        drafts = _kept(_in_every_repeat(drafts, prediction, sides.values()), keeps)
    if not drafts and not any(side.absent for side in sides.values()):
        if keeps and first.files:
            notes.append(f"`include` and `exclude` leave no scene of {prediction.pattern.fill({})}")
            return Pairing([], _paired_by(compared, 0))
        if first.source.missing == "skip" and not first.names:
            notes.append(f"skipped {first.pattern.fill({})}, which is absent")
            return Pairing([], _paired_by(compared, 0))
        raise no_match(first)

    for side in sides.values():
        if side.catalogue:
            drafts = with_sound_items(drafts, side, errors)
        if side.absent:
            report_absent(side, notes, errors)
    drafts = _named(drafts, entry, prediction)
    if not (truth and truth.holds_many):
        drafts.sort(key=lambda draft: draft.id)
    return Pairing(drafts, _paired_by(compared, len(drafts)))


def _name_scenes(
    entry: SceneEntry, sides: dict[str, RoleFiles], headers: Headers, notes: list[str]
) -> Selection:
    """Give each scene the same `{id}` in the prediction and the truth, and find which are to be scored."""
    prediction, truth = sides["prediction"], sides.get("truth")
    compared = [side for side in (prediction, truth) if side]
    for side in sides.values():
        if len(side.pattern.names) > 1 and side.files:
            others = [other.pattern for other in sides.values() if other is not side]
            check_tags(side.pattern, [file.values for file in side.files], others)
    split_by_scene(compared, headers)
    if truth:
        align_names(prediction, truth, entry)
    if entry.include is not None or entry.exclude is not None:
        raise_all(headers.errors(_unsplit(compared)))
    return select_scenes(entry, list(sides.values()), notes)


def _unsplit(compared: Sequence[RoleFiles]) -> Iterator[Use]:
    """The files that may hold many scenes, whose names are unknown if such a file can't be read."""
    for side in compared:
        if "id" not in side.names and is_vector(side.source):
            yield from ((side.role, file.source) for file in side.files or ())


def _selected(side: RoleFiles, keeps: Callable[[Values], bool] | None) -> RoleFiles:
    return replace(side, files=side.files and _kept(side.files, keeps))


def _kept(scenes: list[_Valued], keeps: Callable[[Values], bool] | None) -> list[_Valued]:
    return [scene for scene in scenes if keeps(scene.values)] if keeps else scenes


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
    if any(side.catalogue and side.names for side in compared):
        return "the ids of STAC items"
    if shared := [name for name in compared[0].names if name in compared[-1].names]:
        return f"the {' and '.join(f'`{{{name}}}`' for name in shared)} in the file names"
    return "as listed"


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
    named = sorted(filter(names_files, renamed), key=lambda other: other.role == "truth")
    ids = {
        other.role: {(file.source.path, file.scene): file.values["id"] for file in other.files or ()}
        for other in named
    }
    wanted = [draft.values for draft in drafts]
    for role, names in ids.items():
        wanted = [
            values | {"id": names[file.source.path, file.scene]}
            if (file := draft.files.get(role))
            else values
            for draft, values in zip(drafts, wanted, strict=True)
        ]
    joined = []
    for draft, values, files in zip(drafts, wanted, side.find_each(wanted), strict=True):
        for file in files:
            joined.append(Draft(file.values | draft.values, draft.files | {side.role: file}))
        if not files and goes_on_without(side, values):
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
        goes_on = [goes_on_without(other, file.values) for other in lacking]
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
    files = side.files or []
    partners = first.find_each([file.values for file in files])
    lone = [file for file, found in zip(files, partners, strict=True) if not found]
    if "id" in side.names or set(side.names) >= set(first.names):
        return [Draft(file.values, {side.role: file}) for file in lone if goes_on_without(first, file.values)]
    if lone and side.names:  # files for scenes to share, such as one for each city
        notes.append(f"no scene uses the `{side.role}` of {listing(label_of(file.values) for file in lone)}")
    return []


def _named(drafts: list[Draft], entry: SceneEntry, prediction: RoleFiles) -> list[Draft]:
    labels = [label_of(draft.values) for draft in drafts]
    if len(set(labels)) < len(labels):  # the same id in several folders
        labels = [
            "/".join([*tag_values(draft.values), draft.values.get("id", "")]).strip("/") for draft in drafts
        ]
    template = parse_pattern(entry.id or "")

    def name(draft: Draft, label: str) -> str:
        if not entry.id:
            return label or stem_of(prediction.pattern.fill({}))
        if not label or (
            len(drafts) == 1 and not prediction.pattern.names and not (entry.include or entry.exclude)
        ):
            return entry.id
        return template.fill(draft.values) if template.names else f"{entry.id}/{label}"

    for draft, label in zip(drafts, labels, strict=True):
        draft.id = name(draft, label)
    return drafts
