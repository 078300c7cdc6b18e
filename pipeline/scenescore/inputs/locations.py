"""Local paths and URLs behind one set of functions."""

import os
import re
import stat
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import lru_cache
from hashlib import sha256
from types import ModuleType
from typing import BinaryIO, TypeVar
from urllib.parse import quote, urlsplit, urlunsplit
from xml.etree.ElementTree import Element

T = TypeVar("T")

_GDAL_PREFIXES = {
    "s3": "/vsis3/",
    "gs": "/vsigs/",
    "az": "/vsiaz/",
    "http": "/vsicurl/",
    "https": "/vsicurl/",
}
_URL = re.compile(f"({'|'.join(_GDAL_PREFIXES)})://", re.IGNORECASE)
_SECRET_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AZURE_STORAGE_ACCESS_KEY",
    "AZURE_STORAGE_CONNECTION_STRING",
    "AZURE_STORAGE_SAS_TOKEN",
    "GDAL_HTTP_BEARER",
    "GDAL_HTTP_USERPWD",
    "GS_SECRET_ACCESS_KEY",
)
_REQUESTS_AT_ONCE = 16
_WITHOUT_SIDECARS = {".zarr", ".fgb", ".geojson", ".geoparquet", ".json", ".parquet", ".txt", ".xml", ".zip"}
_SIDECARS = {
    ".shp": (".shx", ".dbf", ".prj", ".cpg"),
    ".csv": (".csvt", ".prj"),
    ".gpkg": ("*-wal",),
    ".sqlite": ("*-wal",),
    ".tab": (".dat", ".map", ".id"),
    ".mif": (".mid",),
    ".gml": (".xsd", ".gfs"),
}

current_run: ContextVar[str | None] = ContextVar("run", default=None)


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def is_http(path: str) -> bool:
    return path.lower().startswith(("http://", "https://"))


def encoded(url: str) -> str:
    """A web address with its spaces and accents escaped, and any escapes that it has left alone."""
    parts = urlsplit(url)
    return urlunsplit(parts._replace(path=quote(parts.path, safe="/%:@!$&'()*+,;=")))


def gdal_path(path: str) -> str:
    """What rasterio and pyogrio open."""
    if not is_url(path):
        return path
    scheme, rest = path.split("://", 1)
    return _GDAL_PREFIXES[scheme.lower()] + (encoded(path) if is_http(path) else rest)


def gdal_settings(**settings: str) -> AbstractContextManager:
    """GDAL finds its own credentials. rasterio would ask boto3 each time, which takes longer than a chip."""
    from rasterio import Env, session

    return Env(session.DummySession(), **settings)


@lru_cache(maxsize=256)
def suffix(path: str) -> str:
    """The file name's ending in lower case, without a URL's query."""
    name = urlsplit(path).path if is_http(path) else path
    return os.path.splitext(name.rstrip("/"))[1].lower()


def exists(path: str) -> bool:
    return _facts(path) is not None if is_url(path) else os.path.exists(path)


def size(path: str) -> int:
    if not is_url(path):
        return os.path.getsize(path)
    if (facts := _facts(path)) is None:
        raise FileNotFoundError(2, "No such file", redact(path))
    return facts[0]


def read_bytes(path: str) -> bytes:
    if is_url(path):
        return _remote().read_all(path)
    with open(path, "rb") as file:
        return file.read()


def open_binary(path: str) -> BinaryIO:
    """A seekable file. A remote one fetches only the ranges that are read."""
    return _remote().RangeReader(path, size(path)) if is_url(path) else open(path, "rb")


def list_files(folder: str, depth: int) -> Iterator[str]:
    """The files and folders exactly `depth` levels below, where 1 is the folder's own entries."""
    if depth == 0:
        yield folder
        return
    entries: list[tuple[str, bool]] = []
    if is_url(folder):
        entries = _remote().entries(folder)
    else:
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as found:
            entries = [(entry.path, depth > 1 and entry.is_dir()) for entry in found]
    for path, is_folder in sorted(entries):
        if depth == 1:
            yield path
        elif is_folder:
            yield from list_files(path, depth - 1)


def sidecars(path: str) -> list[str]:
    """The files beside this one that hold its mask, nodata, CRS, placing or columns."""
    return [sidecar for sidecar in _sidecar_names(path) if _sidecar_facts(sidecar)]


def retrying(path: str, read: Callable[[], T]) -> T:
    """Call `read`. If it reaches for a URL, set GDAL up first, and try again a few times when it fails."""
    members = once_a_run(vrt_members, path) if suffix(path) == ".vrt" and not is_url(path) else []
    url = next(filter(is_url, [path, *members]), None)
    if url is None:
        return read()
    from scenescore.inputs import retries

    if suffix(path) in (".tif", ".tiff") and not sidecars(path):
        with gdal_settings(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"):  # spares some thirty requests a file
            return retries.retrying(url, read)
    return retries.retrying(url, read)


def settled(path: str, describe: Callable[[], T]) -> T:
    """What `describe` says of a file. GDAL passes over a remote sidecar that fails to load, so ask twice."""
    if not (is_url(path) and sidecars(path)):
        return describe()
    from scenescore.inputs import retries

    return retries.confirmed(path, describe)


def redact(text: str) -> str:
    """The text without passwords, URLs' queries (where signatures stand) and the environment's keys."""
    text = re.sub(r"(?<=://)[^/\s]*@", "REDACTED@", text)
    text = re.sub(
        r"""(https?://[^\s?"]*(?: [^\s?":]+)*)\?[^\s"\\]*[^\s"'\\.,:)]""", r"\1?REDACTED", text, flags=re.I
    )
    text = re.sub(rf"""\b({"|".join(_SECRET_VARIABLES)})=(\\?["']?)[^\s"'$`\\]+""", r"\1=\2REDACTED", text)
    for name in _SECRET_VARIABLES:
        if len(secret := os.environ.get(name, "")) >= 16:  # a dummy such as "test" is also a word
            text = text.replace(secret, "REDACTED")
    return text


@contextmanager
def one_run(token: str) -> Iterator[None]:
    """Look at each file once for as long as `token` is the run's: stamps can take many requests."""
    previous = current_run.set(token)
    try:
        yield
    finally:
        current_run.reset(previous)


def stamp(path: str) -> Hashable:
    """A value that changes when the file does, or its sidecars, a VRT's members or a folder's contents."""
    return once_a_run(_stamp, path)


def stamps(paths: list[str]) -> list[Hashable]:
    return _each(stamp, paths)


def changed_files() -> list[str]:
    """The local files that were written to since this run stamped them."""
    known = _known_in(token) if (token := current_run.get()) else {}
    stamped = [(path, then) for (look, path), then in known.copy().items() if look is _last_write]
    return [path for path, then in stamped if _last_write(path) != then]


def _last_write(path: str) -> Hashable:
    with suppress(OSError, ValueError):
        found = os.stat(path)
        return found.st_size, found.st_mtime_ns
    return None


def _facts(path: str) -> tuple[int, Hashable] | None:
    """A file's size and version, or None if it is absent."""
    if is_url(path):
        return once_a_run(_remote().facts, path)
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    if stat.S_ISDIR(found.st_mode):
        inside = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
        return found.st_size, _digest([(file, _facts(file)) for file in sorted(inside)])
    # The change time gives away a copy that kept its size and modification time.
    return found.st_size, (found.st_mtime_ns, found.st_ctime_ns, found.st_ino)


def _stamp(path: str) -> Hashable:
    seen: dict[str, Hashable] = {}
    files = [path]
    while files:
        seen.update(zip(files, _each(_facts_with_sidecars, files), strict=True))
        vrts = [file for file in files if suffix(file) == ".vrt" and seen[file]]
        files = sorted({member for vrt in vrts for member in once_a_run(vrt_members, vrt)} - seen.keys())
    return _digest(seen)


def _facts_with_sidecars(path: str) -> Hashable:
    if not is_url(path):
        once_a_run(_last_write, path)
    facts = _facts(path)
    return facts and (facts, tuple((name, _sidecar_facts(name)) for name in _sidecar_names(path)))


def _sidecar_facts(path: str) -> Hashable:
    return once_a_run(_remote().facts_unless_refused, path) if is_url(path) else _facts(path)


def _each(look: Callable[[str], T], paths: list[str]) -> list[T]:
    """Side by side for URLs, as there may be thousands and each waits for a server."""
    if len(paths) == 1 or not any(map(is_url, paths)):
        return list(map(look, paths))
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        contexts = [copy_context() for _ in paths]
        return list(pool.map(lambda context, path: context.run(look, path), contexts, paths))


def _digest(facts: object) -> str:
    return sha256(ascii(facts).encode()).hexdigest()[:32]


def _sidecar_names(path: str) -> list[str]:
    """Those that may exist."""
    ending, remote = suffix(path), is_url(path)
    if ending in _WITHOUT_SIDECARS or (is_http(path) and "?" in path):
        return []
    stem = path[: len(path) - len(ending)]
    names = [stem + tail for tail in _sidecar_tails(path[len(stem) :], remote)]
    return names if remote else [name for name in names if os.access(name, os.F_OK)]


@lru_cache(maxsize=256)
def _sidecar_tails(ending: str, remote: bool) -> list[str]:
    """What takes the place of a file's ending in its sidecars' names. `*` stands for that ending."""
    tails = _SIDECARS.get(ending.lower())
    if tails is None:
        tails = ("*.aux.xml", "*.msk", f".{ending[1:2]}{ending[-1:]}w".lower(), ".wld")
        if not remote:  # too rare to be worth a request each
            tails += ("*w", ".prj", ".hdr", ".aux", "*.ovr")
    if not (remote and ending.islower()):
        tails += tuple(map(str.upper, tails))
    return [tail.replace("*", ending) for tail in tails]


def vrt_members(path: str) -> list[str]:
    """The paths and URLs that a VRT refers to."""
    from defusedxml.ElementTree import ParseError, fromstring

    try:
        elements = fromstring(read_bytes(path)).iter()
    except (ParseError, ValueError, OSError):  # the reader names the fault
        return []
    tags = "sourcefilename", "sourcedataset", "srcdatasource"
    return sorted({vrt_member(path, one) for one in elements if one.tag.lower() in tags and one.text})


def vrt_member(path: str, element: Element) -> str:
    """The path or URL that an element of a VRT names."""
    name = _file_behind((element.text or "").strip())
    relative = {key.lower(): value for key, value in element.items()}.get("relativetovrt") == "1"
    return os.path.join(os.path.dirname(path), name) if relative and not is_url(name) else name


def _file_behind(name: str) -> str:
    """The path or URL in one of GDAL's dataset names, such as NETCDF:"a.nc":score or /vsizip/a.zip/b.tif."""
    if found := re.match(
        r'\w\w+:"(.+)"|/vsi(?:zip|tar|gzip)/\{?(.+?\.(?:zip|tar|tgz|gz))\b|vrt://([^?]+)', name
    ):
        name = found[found.lastindex or 0]
    for scheme, prefix in _GDAL_PREFIXES.items():
        if name.startswith(prefix):
            return ("" if scheme == "http" else f"{scheme}://") + name.removeprefix(prefix)
    return name


def once_a_run(look: Callable[[str], T], path: str) -> T:
    if (token := current_run.get()) is None:
        return look(path)
    known = _known_in(token)
    if (look, path) not in known:
        known[look, path] = look(path)
    return known[look, path]


@lru_cache(maxsize=4)
def _known_in(token: str) -> dict:
    return {}


def _remote() -> ModuleType:
    """Imported on demand, as most runs need no network code."""
    from scenescore.inputs import remote

    return remote
