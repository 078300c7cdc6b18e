"""Which of an entry's scenes `include` and `exclude` leave."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from scenescore.config.schema import SceneEntry
from scenescore.errors import InputError, count_of, listing
from scenescore.io.id_lists import ID_HEADING, read_ids
from scenescore.io.paths import is_url
from scenescore.io.vector.endings import ENDINGS, RASTER_ENDINGS
from scenescore.scenes.image_files import paths_agree
from scenescore.scenes.many_scenes import asks_for_ids
from scenescore.scenes.near_misses import (
    as_file_names,
    check_not_in_a_folder,
    loose_spelling,
    with_lost_letters,
)
from scenescore.scenes.patterns import Values, parse_pattern
from scenescore.scenes.role_files import PairedFile, RoleFiles, label_of, stem_of, tag_values

_ENDINGS = RASTER_ENDINGS.union(*ENDINGS.values())

# The values that the scenes of some names have, by their `{id}`. None stands for a pattern without one.
Named = Mapping[str | None, Sequence[Values]]


@dataclass(frozen=True)
class Selection:
    included: Named | None = None
    excluded: Named | None = None

    def keeps(self, values: Values) -> bool:
        """A scene whose values aren't all known yet is kept for as long as it may be wanted."""
        if self.excluded and any(named.items() <= values.items() for named in _near(self.excluded, values)):
            return False
        return self.included is None or any(
            all(values.get(name, value) == value for name, value in named.items())
            for named in _near(self.included, values)
        )


def select_scenes(entry: SceneEntry, sides: Sequence[RoleFiles], notes: list[str]) -> Selection:
    if entry.include is None and entry.exclude is None:
        return Selection()
    names = _SceneNames(entry, sides)
    included, excluded = (
        None if given is None else _named(key, given, names, notes)
        for key, given in (("include", entry.include), ("exclude", entry.exclude))
    )
    return Selection(included, excluded)


def _near(named: Named, values: Values) -> Iterable[Values]:
    if "id" in values:
        return *named.get(values["id"], ()), *named.get(None, ())
    return (name for same_id in named.values() for name in same_id)


class _SceneNames:
    """Everything that a user may call the scenes of an entry."""

    def __init__(self, entry: SceneEntry, sides: Sequence[RoleFiles]) -> None:
        self.by_id: dict[str, list[Values]] = defaultdict(list)
        self._by_image: dict[str, list[PairedFile]] = defaultdict(list)
        self.sides = sides
        self._tags: set[str] = set()
        self._ids_first = any(map(asks_for_ids, sides))
        has_ids = any("id" in side.names for side in sides)
        scenes = [side for side in sides if ("id" in side.names if has_ids else side.names)]
        for file in (file for side in scenes for file in side.files or () if file.image_file):
            self._by_image[_stem(file.image_file or "")].append(file)
        for side in scenes:
            # Beside COCO's ids, an image's file is named after the stem, and is no scene of its own.
            renamed = side.role not in ("prediction", "truth")
            for file in side.files or ():
                if not (renamed and file.values.get("id") in self._by_image):
                    self._add(entry, file.values)
        if not scenes:
            self.by_id[entry.id or stem_of(sides[0].pattern.fill({}))].append({})

    def _add(self, entry: SceneEntry, values: Values) -> None:
        label, tags = label_of(values), list(tag_values(values))
        self._tags.update(tags)
        names = {label: {"id": label} if "id" in values else values}
        if tags:
            names.setdefault("/".join([*tags, values.get("id", "")]).strip("/"), values)
        if entry.id and (template := parse_pattern(entry.id)).names:
            names.setdefault(
                template.fill(values), {key: values[key] for key in template.names if key in values}
            )
        elif entry.id:
            names = {f"{entry.id}/{name}": named for name, named in names.items()} | names
        for name, named in names.items():
            if named and named not in self.by_id[name]:
                self.by_id[name].append(named)

    def find(self, name: str, where: str) -> list[Values]:
        spellings = [name] if name.isascii() else dict.fromkeys((name, *as_file_names(name)))
        return [values for spelling in spellings for values in self._find(spelling, where)]

    def _find(self, name: str, where: str) -> list[Values]:
        """By the scene's id, by its image's file, or by its id with an ending and perhaps folders."""
        images = [
            {"id": file.values["id"]}
            for file in self._by_image.get(_stem(name), ())
            if paths_agree(name if _has_ending(name) else f"{name}.jpg", file.image_file)
        ]
        if scenes := self.by_id.get(name):
            if images and not self._ids_first and any(image not in scenes for image in images):
                cause = f"{name} is the id of one image, and the file name of another"
                fix = (
                    "list the file names with their endings, or set `scene_column: image_id` on the COCO file"
                )
                raise InputError(where, cause, fix)
            return scenes
        if images or not _has_ending(name) or _stem(name) in self._by_image:
            return images
        parts = re.split(r"[/\\]", os.path.splitext(name)[0])
        for start, folder in enumerate(parts):
            if (scenes := self.by_id.get("/".join(parts[start:]))) and not self._is_coco_id(scenes):
                return scenes
            if folder in self._tags:  # train/1.jpg is not the scene val/1
                break
        return []

    def _is_coco_id(self, scenes: list[Values]) -> bool:
        """10.jpg is a file's name, so it doesn't mean the image that has the id 10 and another file."""
        return bool(self._by_image) and scenes[0].get("id") in self._pictured

    @cached_property
    def _pictured(self) -> set[str]:
        return {file.values["id"] for files in self._by_image.values() for file in files}

    def misspelt(self, names: Iterable[str]) -> Iterator[tuple[str, str]]:
        """The names that differ from a scene's as a spreadsheet, an encoding or a second column makes them.

        So does the name of a scene's file that has more than the `{id}` in it.
        """
        scenes = *self.by_id, *self._by_image
        files = (file for side in self.sides if "id" in side.pattern.names for file in side.files or ())
        spellings = {loose_spelling(_stem(file.source.path)): label_of(file.values) for file in files}
        spellings |= {loose_spelling(name): name for name in scenes}
        for name in names:
            words = [name] * ("/" in name)
            if not (words and (self._tags or self._by_image)):  # otherwise its folder may tell scenes apart
                words += _stem(name), _stem("".join(name.split()[:1]).strip("'"))
            for word in words:
                scene = spellings.get(loose_spelling(word.removesuffix(".0"))) or with_lost_letters(
                    word, scenes
                )
                if scene and scene != _stem(name):
                    yield name, scene

    def check_near_misses(self, key: str, where: str, unknown: Sequence[str]) -> None:
        """Stop at a name that no scene has, if it seems to be meant for something that would be scored."""
        for name, scene in self.misspelt(unknown):
            fix = "spell each id as the scenes do, with nothing else on its line"
            raise InputError(where, f"`{key}` lists {name!r}, and the scene is called {scene!r}", fix)
        for tag in filter(self._tags.__contains__, unknown):
            fix = "list the ids of its scenes, or write an entry for each value that is wanted"
            raise InputError(where, f"`{key}` lists {tag!r}, which is a tag's value and no scene", fix)
        check_not_in_a_folder(where, key, unknown, self.sides)


def _named(key: str, given: str | tuple[str, ...], names: _SceneNames, notes: list[str]) -> Named:
    is_file = isinstance(given, str) and (is_url(given) or os.path.isabs(given))
    where = str(given) if is_file else key
    listed = read_ids(where) if is_file else [given] if isinstance(given, str) else given
    listed = [unicodedata.normalize("NFC", name) for name in listed]
    found = {name: names.find(name, where) for name in listed}
    if is_file and listed and not found[listed[0]] and ID_HEADING.fullmatch(listed[0]):
        del found[listed[0]]
    unknown = [name for name, scenes in found.items() if not scenes]
    if unknown:
        names.check_near_misses(key, where, unknown)
    if not found:
        if key == "include":
            raise InputError(where, "`include` lists no scene", "write one id on each line")
        notes.append("`exclude` lists no scene, so none is left out")
    if unknown:
        ids = f"{count_of(len(unknown), 'id')} that no scene has ({listing(unknown, 5)})"
        # A lone word that is no scene may be a file's misspelt name.
        if key == "include" or (isinstance(given, str) and not is_file):
            fix = (
                f"add their files or take them off the list; the scenes are {listing(sorted(names.by_id), 3)}"
            )
            raise InputError(where, f"`{key}` lists {ids}", fix)
        notes.append(f"`exclude` lists {ids}")
    named = defaultdict(list)
    for values in (values for scenes in found.values() for values in scenes):
        named[values.get("id")].append(values)
    return dict(named)


def _has_ending(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in _ENDINGS


def _stem(name: str) -> str:
    last = re.split(r"[/\\]", name)[-1]
    return os.path.splitext(last)[0] if _has_ending(last) else last
