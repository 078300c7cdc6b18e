"""The items of a STAC item, item collection or static catalogue, and what they say of their files.

pystac only parses here. Every document comes through our storage, and no link is resolved by the library.
"""

import math
import os
import posixpath
import re
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

from scenescore.config.schema import StatedBand, StatedBands
from scenescore.errors import InputError
from scenescore.io.paths import is_http, is_url, sibling, suffix
from scenescore.io.session import once
from scenescore.io.storage import open_binary
from scenescore.io.vector.json_files import decode, read_json
from scenescore.io.vector.read_errors import reading
from scenescore.io.versions import for_each_path

MAX_DOCUMENTS = 200_000
_HEAD_BYTES = 1 << 16
# Where the keys are sorted, `stac_version` comes last, after any number of assets and links.
_LOOKS_LIKE_STAC = re.compile(rb'"stac_version"|"assets"\s*:\s*\{|"rel"\s*:\s*"(?:item|child)"')
_NO_DATA = {"thumbnail", "overview", "metadata", "tiles", "tilejson", "rendered_preview", "graphic"}
_BAND_LISTS = "bands", "eo:bands", "raster:bands"
_CATALOGUES = "Catalog", "Collection"


class Asset(NamedTuple):
    path: str
    bands: StatedBands | None


class Item(NamedTuple):
    id: str
    path: str  # of the document that holds it
    assets: Mapping[str, Asset]
    data_assets: tuple[str, ...]
    fault: InputError | None = None  # why its document can't be read; the id is then the document's stem
    collected: bool = False  # whether its document is an item collection


def is_stac(path: str) -> bool:
    return suffix(path) in (".json", ".geojson") and once(_is_stac, path)


def read_items(path: str) -> tuple[Item, ...]:
    """All the items in the document or below it."""
    return once(_read_items, path)


def _is_stac(path: str) -> bool:
    try:
        with open_binary(path) as file:
            return bool(_LOOKS_LIKE_STAC.search(file.read(_HEAD_BYTES))) and _holds_stac(_document(path))
    except (OSError, InputError):  # the reader of shapes names the fault
        return False


def _holds_stac(document: dict[str, Any]) -> bool:
    features = document.get("features")
    first = features[0] if isinstance(features, list) and features else document
    return isinstance(first, dict) and "stac_version" in first


def _document(path: str) -> dict[str, Any]:
    with reading(path):
        return decode(path, read_json(path), dict[str, Any])


def _read_items(path: str) -> tuple[Item, ...]:
    items: list[Item] = []
    seen, level = {path}, {path: _Link("child", {})}
    while level:
        below: dict[str, _Link] = {}
        for (where, link), document in zip(level.items(), for_each_path(_attempt, list(level)), strict=True):
            try:
                if isinstance(document, InputError):
                    raise document
                found, links = _parsed(where, document, link.defaults)
            except InputError as error:
                if link.relation != "item":
                    raise
                stem = posixpath.splitext(posixpath.basename(where.partition("?")[0]))[0]
                found, links = [Item(stem, where, {}, (), error)], {}
            items += found
            below |= {target: link for target, link in links.items() if target not in seen}
        seen.update(level := below)
        if len(seen) > MAX_DOCUMENTS:
            cause = f"it links to over {MAX_DOCUMENTS:,} documents, which is the limit"
            raise InputError(path, cause, "name one of its children, or save the items as an item collection")
    return tuple(items)


class _Link(NamedTuple):
    relation: str
    defaults: Mapping[str, Any]  # a collection's `item_assets`, which hold for each item below it


def _attempt(path: str) -> dict[str, Any] | InputError:
    try:
        return _document(path)
    except InputError as error:
        return error


def _parsed(
    path: str, document: dict[str, Any], defaults: Mapping[str, Any]
) -> tuple[list[Item], dict[str, _Link]]:
    """The document's items, and the documents that it links to."""
    import pystac

    if not _holds_stac(document):
        fix = "give a STAC item, item collection or catalogue that has items, or remove `asset`"
        raise InputError(path, "it holds no STAC item or catalogue", fix)
    try:
        with warnings.catch_warnings(action="ignore"):
            if document.get("type", "Catalog") not in _CATALOGUES:
                return list(_items_in(path, document, defaults)), {}
            as_catalogue = {"description": "", **document, "type": "Catalog"}
            catalogue = pystac.Catalog.from_dict(as_catalogue, migrate=False, preserve_dict=False)
        defaults = document.get("item_assets") or defaults
        links = (link for link in catalogue.links if link.rel in ("child", "item"))
        return [], {_resolved(link.get_target_str() or "", path): _Link(link.rel, defaults) for link in links}
    except (pystac.STACError, pystac.STACTypeError, KeyError, TypeError, ValueError, AttributeError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        raise InputError(path, f"it is not valid STAC: {reason}", "correct it, or write it again") from None


def _items_in(path: str, document: dict[str, Any], defaults: Mapping[str, Any]) -> Iterator[Item]:
    import pystac

    collected = "features" in document
    if collected and any(link.get("rel") == "next" for link in document.get("links") or ()):
        fix = "save all the pages as one item collection, or remove its `next` link to score this page alone"
        raise InputError(path, "it is one page of a search, and more items follow", fix)
    for feature in document["features"] if collected else [document]:
        item = pystac.Item.from_dict(feature, migrate=False, preserve_dict=False)
        if item.id is None:
            raise KeyError("id")
        # An item that was copied into a collection still lies where its `self` link says.
        home = item.get_single_link("self") if collected else None
        base = _resolved(home.get_target_str() or "", path) if home else path
        described = {key: {**defaults.get(key, {}), **asset.to_dict()} for key, asset in item.assets.items()}
        assets = {
            key: Asset(_resolved(fields["href"], base), _stated_bands(fields, item.properties))
            for key, fields in described.items()
        }
        yield Item(str(item.id), path, assets, _data_assets(described), collected=collected)


def _resolved(href: str, base: str) -> str:
    if href.startswith("file://"):
        href = unquote(urlsplit(href).path)
    if "://" in href:
        return href
    if is_http(base):
        return urljoin(base, href)
    if is_url(base):
        scheme, key = sibling(base, href.lstrip("/")).split("://", 1)
        return f"{scheme}://{posixpath.normpath(key)}"
    return os.path.normpath(sibling(base, href))


def _data_assets(assets: Mapping[str, Mapping[str, Any]]) -> tuple[str, ...]:
    """Roles are optional, so an asset without any may be data unless its key says otherwise."""
    roles = {key: set(fields.get("roles") or ()) for key, fields in assets.items()}
    possible = [key for key in assets if "data" in roles[key] or _NO_DATA.isdisjoint({key, *roles[key]})]
    if any("data" in named for named in roles.values()):
        return tuple(key for key in possible if "data" in roles[key] or not roles[key])
    return tuple(possible)


def _stated_bands(asset: Mapping[str, Any], properties: Mapping[str, Any]) -> StatedBands | None:
    """STAC 1.0 lists bands under `eo:` and `raster:`. In 1.1 a band inherits from its asset and its item."""
    of_asset = any(asset.get(key) for key in _BAND_LISTS)
    lists = [listed for key in _BAND_LISTS if (listed := (asset if of_asset else properties).get(key))]
    shared = {
        key: value for fields in (properties, asset) for key, value in fields.items() if _is_inherited(key)
    }
    each = tuple(
        _band(
            shared | {key: value for listed in lists if at < len(listed) for key, value in listed[at].items()}
        )
        for at in range(max(map(len, lists), default=0))
    )
    stated = StatedBands(each, _band(shared), of_asset)
    return stated if each or shared else None


def _is_inherited(key: str) -> bool:
    return key in ("nodata", "raster:scale", "raster:offset")


def _band(fields: Mapping[str, Any]) -> StatedBand:
    def number(key: str) -> float | None:
        value = fields.get(key, fields.get(f"raster:{key}"))
        return None if value is None or math.isnan(float(value)) else float(value)  # NaN is never a value

    names = (fields.get(key) for key in ("name", "common_name", "eo:common_name"))
    return StatedBand(tuple(map(str, filter(None, names))), *map(number, ("scale", "offset", "nodata")))
