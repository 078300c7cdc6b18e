"""The files that a VRT refers to, and where it puts them. GDAL opens them only when a read reaches them."""

from functools import reduce
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from scenescore.errors import InputError, listing
from scenescore.grid.frame import Window
from scenescore.grid.masks import both
from scenescore.inputs.locations import (
    exists,
    is_url,
    once_a_run,
    read_bytes,
    suffix,
    vrt_member,
    vrt_members,
)

MAX_NESTING = 8
_EVERYWHERE = np.array([[0, 0, 2.0**31, 2.0**31]])
_ROUNDING = 1e-3  # pixels: members that meet on a pixel's centre leave no gap


class Layout(NamedTuple):
    """A VRT's own block says nothing of what gets decoded: square tiles would decode strips many times."""

    block: tuple[int, int] | None  # the first member's, if it is stated
    places: tuple[np.ndarray, ...]  # for each band, its members' left, top, right and bottom edges

    def covered(self, bands: tuple[int, ...], window: Window) -> np.ndarray | None:
        """The pixels whose centre lies in a member, in each of the bands. GDAL reads the others as 0."""
        return reduce(both, (_covered(self.places[band - 1], window) for band in bands))


def check_members(path: str, depth: int = 0) -> None:
    """Raise for absent members. Remote ones are left to the read, which fails for them too."""
    _check_depth(path, depth)
    members = once_a_run(vrt_members, path)
    local = [name for name in members if not is_url(name) and not name.startswith("/vsi")]
    if absent := [name for name in local if not exists(name)]:
        cause = f"refers to files that don't exist: {listing(absent, 3)}"
        raise InputError(path, cause, "restore them, or build the VRT again")
    for name in local:
        if suffix(name) == ".vrt":
            check_members(name, depth + 1)


def layout(path: str, depth: int = 0) -> Layout:
    from defusedxml.ElementTree import ParseError, fromstring

    _check_depth(path, depth)
    try:
        root = fromstring(read_bytes(path))
        places = tuple(_places(path, band, depth) for band in root.iterfind("VRTRasterBand"))
    except (ParseError, ValueError) as error:
        raise InputError(path, f"is not a plain VRT: {error}", "build the VRT again") from error
    member = root.find("VRTRasterBand[1]/*/SourceProperties")
    sides = ["" if member is None else member.get(key, "") for key in ("BlockYSize", "BlockXSize")]
    rows, cols = (int(side) if side.isdecimal() else 0 for side in sides)
    return Layout((rows, cols) if rows and cols else None, places)


def _check_depth(path: str, depth: int) -> None:
    if depth > MAX_NESTING:
        raise InputError(path, f"nests VRTs over {MAX_NESTING} deep", "check that it doesn't refer to itself")


def _places(path: str, band: Element, depth: int) -> np.ndarray:
    """A warped VRT's band lists no members, and has no gaps that it could show."""
    members = [one for one in band.iterfind("*[SourceFilename]") if one.tag != "Overview"]
    return np.concatenate([_place(path, member, depth) for member in members] or [_EVERYWHERE])


def _place(path: str, member: Element, depth: int) -> np.ndarray:
    """The member's rectangle, or for another VRT those of its own members."""
    target, name = _edges(member.find("DstRect")), vrt_member(path, member.findall("SourceFilename")[0])
    band = member.findtext("SourceBand", "1").strip()
    if suffix(name) != ".vrt" or not band.isdecimal():
        return target
    inner, source = layout(name, depth + 1), _edges(member.find("SrcRect"))
    if int(band) > len(inner.places):
        return target
    corners = np.clip(inner.places[int(band) - 1].reshape(-1, 2), source[0, :2], source[0, 2:])
    zoom = (target[0, 2:] - target[0, :2]) / (source[0, 2:] - source[0, :2])
    return (target[0, :2] + (corners - source[0, :2]) * zoom).reshape(-1, 4)


def _edges(rectangle: Element | None) -> np.ndarray:
    if rectangle is None:
        return _EVERYWHERE
    x, y, width, height = (float(rectangle.get(key, "")) for key in ("xOff", "yOff", "xSize", "ySize"))
    return np.array([[x, y, x + width, y + height]])


def _covered(places: np.ndarray, window: Window) -> np.ndarray | None:
    edges = np.floor(places + 0.5 + np.array([-1, -1, 1, 1]) * _ROUNDING) - (window.col, window.row) * 2
    edges = np.clip(edges, 0, (window.width, window.height) * 2).astype(np.int64)
    boxes = edges[(edges[:, :2] < edges[:, 2:]).all(axis=1)].tolist()
    if [0, 0, window.width, window.height] in boxes:
        return None
    covered = np.zeros(window.shape, bool)
    for left, top, right, bottom in boxes:
        covered[top:bottom, left:right] = True
    return covered
