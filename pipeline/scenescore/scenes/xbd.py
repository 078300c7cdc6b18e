"""Choosing between the two lists in which xBD's labels give each building."""

from collections.abc import Iterable
from dataclasses import replace

from scenescore.errors import InputError
from scenescore.io.raster import Raster
from scenescore.io.vector import VectorHeader
from scenescore.scenes.headers import Described, Headers, Use
from scenescore.scenes.role_files import Draft


def with_labels_on_map(drafts: list[Draft], files: Iterable[Use], headers: Headers) -> list[Draft]:
    """Read xBD's `lng_lat`, and not its pixels, in each scene of which another input has a CRS."""
    if not any(_is_xbd(headers.get_or_error(*use)) for use in files):
        return drafts
    chosen, uses = [], []
    for draft in drafts:
        found = {role: headers.get_or_error(role, file.source) for role, file in draft.files.items()}
        roles = [role for role, file in found.items() if _is_xbd(file)]
        for role in roles if roles and any(map(_has_crs, found.values())) else ():
            source = draft.files[role].source.model_copy(update={"geometry_column": "lng_lat"})
            draft = replace(draft, files=draft.files | {role: draft.files[role]._replace(source=source)})
            uses.append((role, source))
        chosen.append(draft)
    headers.load(uses)
    return chosen


def _is_xbd(file: Described | InputError) -> bool:
    return isinstance(file, VectorHeader) and file.also_on_map


def _has_crs(file: Described | InputError) -> bool:
    if isinstance(file, VectorHeader):
        return bool(file.count and file.crs)
    if isinstance(file, Raster):
        return file.grid.georef.crs is not None
    return not isinstance(file, InputError)  # the files of a folder of rasters lie on the map
