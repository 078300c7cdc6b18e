"""Names that are no scene's, but were probably meant for one."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from scenescore.errors import InputError
from scenescore.io.folders import files_in, is_folder, is_glob
from scenescore.io.paths import suffix
from scenescore.io.vector import is_vector
from scenescore.io.vector.endings import RASTER_ENDINGS, format_by_name
from scenescore.scenes.role_files import RoleFiles
from scenescore.scenes.validate.scene_names import plain_spelling

_LOST_LETTERS = re.compile("[?\ufffd]+")


def as_file_names(name: str) -> Iterator[str]:
    """The name as Python lists a file of that name, which differs where the locale is not UTF-8."""
    for form in ("NFC", "NFD"):
        yield os.fsdecode(unicodedata.normalize(form, name).encode(errors="replace"))


def loose_spelling(name: str) -> str:
    """Without what is easily lost or changed: case, leading zeros, accents, separators and the encoding."""
    if not name.isascii():
        name = unicodedata.normalize("NFKD", _redecoded(name))
        name = "".join(char for char in name if not unicodedata.combining(char) and char.isprintable())
    return re.sub("[- ]", "_", plain_spelling(name))


def _redecoded(name: str) -> str:
    """The text that was meant, if its bytes were decoded in the wrong encoding."""
    for wrong, right in (("cp1252", "utf-8"), ("latin-1", "utf-8"), ("ascii", "cp1252")):
        with suppress(UnicodeError):
            return name.encode(wrong, "surrogateescape").decode(right)
    return name


def with_lost_letters(name: str, scenes: Iterable[str]) -> str | None:
    """The scene that fits if `?` stands for letters that an editor could not save."""
    if not _LOST_LETTERS.search(name):
        return None
    fits = re.compile(r"[^\x00-\x7f]+".join(map(re.escape, _LOST_LETTERS.split(name))))
    return next(filter(fits.fullmatch, scenes), None)


def check_not_in_a_folder(where: str, key: str, names: Sequence[str], sides: Sequence[RoleFiles]) -> None:
    """A folder is one input, so its files can't be picked by name."""
    wanted = {
        loose_spelling(spelling): name
        for name in names
        for last in [re.split(r"[/\\]", name.rstrip("/"))[-1]]
        for spelling in (last, _bare(last))
    }
    has_ids = any("id" in side.names for side in sides)
    for side in sides:
        for file in side.files or () if side.role == "prediction" or not has_ids else ():
            path = file.source.path
            for member in files_in(path) if file.source.data is None and _has_members(path) else ():
                folder, _, last = member.rpartition("/")
                below = folder.split("/")[path.partition("*")[0].count("/") + (not is_glob(path)) :]
                for part in (_bare(last), *below):
                    if name := wanted.get(loose_spelling(part)):
                        cause = f"`{key}` lists {name!r}, which is no scene but a part of the input {path}"
                        fix = "narrow the path with `*`, or move the unwanted files away"
                        if side.role == "prediction" and not is_vector(file.source) and not any(below):
                            pattern = f"{side.pattern.fill({}).partition('*')[0].rstrip('/')}"
                            if os.path.normpath(pattern) == os.path.normpath(folder):
                                fix = f"write `{folder}/{{id}}{suffix(member)}`, and set `mosaic: true`"
                        raise InputError(where, cause, fix)


def _has_members(path: str) -> bool:
    return is_glob(path) or (not _is_named_as_data(path) and is_folder(path))


def _is_named_as_data(name: str) -> bool:
    return bool(format_by_name(name)) or suffix(name) in RASTER_ENDINGS


def _bare(name: str) -> str:
    return os.path.splitext(name.removesuffix(".gz"))[0] if _is_named_as_data(name) else name
