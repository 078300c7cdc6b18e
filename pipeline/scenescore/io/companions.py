"""The other files that a read of one file depends on: its sidecars, and a VRT's members."""

import os
import unicodedata
from bisect import bisect_left
from functools import lru_cache
from xml.etree.ElementTree import Element

from scenescore.io.folders import files_in, is_glob
from scenescore.io.paths import is_http, is_tile_index, is_url, path_in_gdal_name, sibling, suffix
from scenescore.io.session import once
from scenescore.io.storage import optional_remote_stat, read_bytes
from scenescore.io.tile_indexes import read_tile_index

_WITHOUT_SIDECARS = {".zarr", ".fgb", ".geojson", ".geoparquet", ".json", ".parquet", ".txt", ".xml", ".zip"}
# Each ending replaces the file's own. A `*` in it stands for the file's ending.
_SIDECARS = {
    ".shp": (".shx", ".dbf", ".prj", ".cpg"),
    ".csv": (".csvt", ".prj"),
    ".gpkg": ("*-wal",),
    ".sqlite": ("*-wal",),
    ".tab": (".dat", ".map", ".id"),
    ".mif": (".mid",),
    ".gml": (".xsd", ".gfs"),
}

# No reader takes a file with one of these endings for a sidecar.
_NO_SIDECARS = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".jp2", ".json", ".geojson", ".npy")
# Looking for one file's sidecars by name takes about as long as listing fifty files.
LOOKS_BEFORE_LISTING = 32


class _Folder:
    """The names in a local folder that may be sidecars. It is listed once many files are asked for."""

    def __init__(self, path: str) -> None:
        self._path, self._asked = path, set[str]()
        self.names: list[str] | None = None  # sorted

    def may_have_sidecar(self, name: str) -> bool:
        if self.names is None:
            self._asked.add(name)
            if len(self._asked) <= LOOKS_BEFORE_LISTING:
                return True
            try:
                names = map(_folded, os.listdir(self._path or "."))
            except (OSError, ValueError):
                return True
            self.names = sorted(name for name in names if not name.endswith(_NO_SIDECARS))
        if not self.names:
            return False
        name = _folded(name)
        stem = name.rpartition(".")[0] or name
        for start in (f"{stem}.", f"{stem}_"):
            at = bisect_left(self.names, start)
            if any(other.startswith(start) and other != name for other in self.names[at : at + 2]):
                return True
        return False


def _folded(name: str) -> str:
    """Some file systems tell neither letter cases apart, nor the ways to write an accent."""
    return unicodedata.normalize("NFD", name).casefold()


def stands_alone(path: str) -> bool:
    """Whether a local file is known to have no sidecar of any kind. Only one among many can be."""
    folder, name = _split(path)
    return not folder.may_have_sidecar(name)


def has_metadata_beside(path: str) -> bool:
    """Whether the folder of a file that `stands_alone` holds anything but pictures and labels."""
    return bool(_split(path)[0].names)


def _split(path: str) -> tuple[_Folder, str]:
    name = os.path.basename(path)
    return once(_Folder, path.removesuffix(name)), name


def sidecars(path: str) -> list[str]:
    """The files beside this one that hold its mask, nodata, CRS, georeferencing or columns."""
    ending, remote = suffix(path), is_url(path)
    if ending in _WITHOUT_SIDECARS or is_glob(path) or (is_http(path) and "?" in path):
        return []
    if not remote and stands_alone(path):
        return []
    stem = path[: len(path) - len(ending)]
    names = (stem + tail for tail in _sidecar_endings(path[len(stem) :], remote))
    return [name for name in names if (optional_remote_stat(name) if remote else os.access(name, os.F_OK))]


@lru_cache(maxsize=256)
def _sidecar_endings(ending: str, remote: bool) -> list[str]:
    tails = _SIDECARS.get(ending.lower())
    if tails is None:
        tails = ("*.aux.xml", "*.msk", f".{ending[1:2]}{ending[-1:]}w".lower(), ".wld")
        if not remote:  # these are too rare to be worth a request each
            tails += ("*w", ".prj", ".hdr", ".aux", "*.ovr")
    if not (remote and ending.islower()):
        tails += tuple(map(str.upper, tails))
    return [tail.replace("*", ending) for tail in tails]


def members(path: str) -> list[str]:
    """The files that a VRT or a tile index is made of, or that a `*` matches. Any other file has none."""
    if is_glob(path):
        return list(files_in(path))
    if suffix(path) == ".vrt":
        return once(vrt_members, path)
    return once(_indexed_tiles, path) if is_tile_index(path) else []


def _indexed_tiles(path: str) -> list[str]:
    try:
        return read_tile_index(path)[0]
    except (RuntimeError, KeyError, ValueError, OSError, SyntaxError):  # the raster reader names the fault
        return []


def vrt_members(path: str) -> list[str]:
    """The paths and URLs that a VRT refers to."""
    from defusedxml.ElementTree import ParseError, fromstring

    try:
        elements = fromstring(read_bytes(path)).iter()
    except (ParseError, ValueError, OSError):  # the raster reader names the fault
        return []
    tags = "sourcefilename", "sourcedataset", "srcdatasource"
    return sorted({vrt_member(path, node) for node in elements if node.tag.lower() in tags and node.text})


def vrt_member(path: str, element: Element) -> str:
    """The path or URL that an element of a VRT names."""
    name = path_in_gdal_name((element.text or "").strip())
    relative = {key.lower(): value for key, value in element.items()}.get("relativetovrt") == "1"
    return sibling(path, name) if relative and not is_url(name) else name
