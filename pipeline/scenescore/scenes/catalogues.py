"""A STAC catalogue as the files of one role: each item is a scene, and `asset` picks its file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from scenescore.config.loading import ROLES
from scenescore.config.schema import SceneEntry, Source
from scenescore.errors import InputError, listing, raise_all
from scenescore.io.crs import is_none
from scenescore.io.folders import files_in, is_folder, is_glob
from scenescore.io.paths import is_url, suffix
from scenescore.io.stac import Item, is_stac, read_items
from scenescore.io.versions import for_each_path
from scenescore.scenes.absent import goes_on_without
from scenescore.scenes.patterns import Values
from scenescore.scenes.role_files import Draft, PairedFile, RoleFiles, file_source

_JSON = ".json", ".geojson"


def is_catalogue(source: Source) -> bool:
    """For a source that is no pattern."""
    if source.data is not None or source.asset:
        return source.data is None and not is_none(source.asset)
    return any(map(is_stac, _documents(source)[:1]))


def look_for_catalogues(entries: Iterable[SceneEntry]) -> None:
    """Ask of all plain URLs at once what `is_catalogue` would ask of one after another."""
    sources = (source for entry in entries for role in ROLES if (source := getattr(entry, role)))
    urls = {source.path for source in sources if is_url(source.path) and not source.asset}
    for_each_path(is_stac, sorted(url for url in urls if "{" not in url and not is_glob(url)))


def with_items(side: RoleFiles) -> RoleFiles:
    """If the side's files are catalogues, the side with their items' files in their place."""
    if side.files is None and side.source.asset and not is_none(side.source.asset):
        cause = "a web server can't be asked which STAC items match a pattern"
        raise InputError(side.source.path, cause, "give the catalogue that links to them")
    if not side.files or not is_catalogue(side.files[0].source):
        return side
    listed: list[tuple[Values, Item]] = []
    for file in side.files:
        items = _items(file.source)
        if "id" not in file.values:
            listed += [(file.values | {"id": item.id}, item) for item in items]
        elif len(items) == 1:
            listed.append((file.values, items[0]))
        else:
            cause = f"holds {len(items):,} STAC items, and its pattern takes it for one scene"
            raise InputError(file.source.path, cause, "call its placeholder something other than `{id}`")
    _check_asset(side, [item for _, item in listed])
    files = list(_files(side, listed))
    sound = [file for file in files if file.source.asset is None and not file.fault]
    if not sound:
        raise_all(file.fault for file in files[:3] if file.fault)
    is_lone_item = (
        not (side.names or listed[0][1].collected) and listed[0][1].path == side.files[0].source.path
    )
    side = replace(side, source=(sound or files)[0].source, catalogue=side.source)
    # Like any single file, a lone item may serve all the prediction's scenes.
    if side.role != "prediction" and is_lone_item:
        return replace(side, files=[files[0]._replace(values={})])
    return replace(side, files=files, names=tuple(dict.fromkeys((*side.names, "id"))))


def check_assets_differ(sides: Mapping[str, RoleFiles]) -> None:
    """Without `asset`, two roles would take the same files from one catalogue."""
    for side in sides.values():
        if side.catalogue and not side.catalogue.asset:
            for other in sides.values():
                if other is not side and other.catalogue and other.source.path == side.source.path:
                    cause = f"the `{side.role}` and the `{other.role}` would be the same files of its items"
                    fix = f"set `asset` on `{side.role}`, or `asset: none` for the items' outlines"
                    raise InputError(side.pattern.fill({}), cause, fix)


def with_sound_items(drafts: list[Draft], side: RoleFiles, errors: list[InputError]) -> list[Draft]:
    """Judge the items of the scenes that are scored. An item that lacks the `asset` is an absent file."""
    kept = []
    for draft in drafts:
        file = draft.files.get(side.role)
        if file and file.fault:
            errors.append(file.fault)
        elif not (file and file.source.asset):
            kept.append(draft)
        elif goes_on_without(side, draft.values):
            others = {role: other for role, other in draft.files.items() if role != side.role}
            kept.append(replace(draft, files=others))
    return kept


def _documents(source: Source) -> list[str]:
    if is_glob(source.path) or (not suffix(source.path) and is_folder(source.path)):
        found = files_in(source.path)
        # A folder of rasters is a mosaic, even if each has a STAC item beside it.
        if source.asset or all(suffix(path) in _JSON for path in found):
            return [path for path in found if suffix(path) in _JSON]
        return []
    return [source.path]


def _items(source: Source) -> list[Item]:
    documents = _documents(source)
    if len(documents) > 1:  # assets may be JSON too, and a catalogue may link to the items beside it
        documents = list(filter(is_stac, documents)) or documents[:1]
    items = list(
        {
            (item.path, item.id, str(item.assets)): item for path in documents for item in read_items(path)
        }.values()
    )
    if not items:
        fix = (
            "give a static catalogue that links to its items; for an API, save a search as an item collection"
        )
        raise InputError(source.path, "it has no STAC items", fix)
    return items


def _check_asset(side: RoleFiles, items: list[Item]) -> None:
    keys = sorted({key for item in items for key in item.assets})
    if keys and side.source.asset and side.source.asset not in keys:
        cause = f"no item has the asset {side.source.asset!r}"
        raise InputError(side.pattern.fill({}), cause, f"set `asset` to one of {listing(keys, 20)}")


def _files(side: RoleFiles, listed: list[tuple[Values, Item]]) -> Iterator[PairedFile]:
    """A file for each scene. Where the item lacks the asset, the source keeps its `asset` key."""
    by_scene = defaultdict(list)
    for values, item in listed:
        by_scene[tuple(values.items())].append(item)
    path = side.pattern.fill({})
    for pairs, (item, *others) in by_scene.items():
        keys = [side.source.asset] if side.source.asset else list(item.data_assets or item.assets)
        fault = item.fault
        if any(other.assets != item.assets for other in others):
            fix = "give each item an id of its own, or name the child catalogue that holds one of them"
            fault = InputError(path, f"several of its items have the id {item.id!r}", fix)
        elif not fault and not side.source.asset and len(item.data_assets) != 1:
            cause = "its items have several data assets" if item.data_assets else "an item has no data asset"
            fix = f"set `asset` to one of {listing(sorted(keys), 20)}, or to `none` for the items' outlines"
            fault = InputError(path, cause, fix) if keys else InputError(item.path, "has no asset", "add one")
        if fault or keys[0] not in item.assets:
            yield PairedFile(dict(pairs), side.source, fault=fault)
        else:
            asset = item.assets[keys[0]]
            source = side.source.model_copy(update={"asset": None, "stated": asset.bands})
            yield PairedFile(dict(pairs), file_source(side.role, source, asset.path))
