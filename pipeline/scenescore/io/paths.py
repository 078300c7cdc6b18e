"""What the text of a path or URL says. Nothing here touches a file."""

import os
import posixpath
import re
from functools import lru_cache
from urllib.parse import quote, urlsplit, urlunsplit

_GDAL_PREFIXES = {
    "s3": "/vsis3/",
    "gs": "/vsigs/",
    "az": "/vsiaz/",
    "http": "/vsicurl/",
    "https": "/vsicurl/",
}
_URL = re.compile(f"({'|'.join(_GDAL_PREFIXES)})://", re.IGNORECASE)
_WRAPPED_NAME = re.compile(r'\w\w+:"(.+)"|/vsi(?:zip|tar|gzip)/\{?(.+?\.(?:zip|tar|tgz|gz))\b|vrt://([^?]+)')
_SAFE_IN_URLS = "/%:@!$&'()*+,;="


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def is_http(path: str) -> bool:
    return path[:8].lower().startswith(("http://", "https://"))


@lru_cache(maxsize=2**16)
def suffix(path: str) -> str:
    """The file name's ending in lower case, without a URL's query."""
    name = urlsplit(path).path if is_http(path) else path
    return os.path.splitext(name.rstrip("/"))[1].lower()


def is_tile_index(path: str) -> bool:
    """Whether it is a file of shapes that GDAL reads as one raster of the tiles that it lists."""
    name = path.partition("?")[0] if is_http(path) else path
    return name.lower().endswith((".gti", ".gti.gpkg", ".gti.fgb"))


def sibling(path: str, name: str) -> str:
    """The path of `name`, which is relative to the folder of `path`. URLs use `/` on every system."""
    if is_url(path):
        return posixpath.join(posixpath.dirname(path.partition("?")[0] if is_http(path) else path), name)
    return os.path.join(os.path.dirname(path), name)


def below(url: str, name: str) -> str:
    """The URL of `name` in the folder at `url`, which keeps its query."""
    folder, mark, query = url.partition("?") if is_http(url) else (url, "", "")
    return f"{folder.rstrip('/')}/{name}{mark}{query}"


def percent_encoded(url: str) -> str:
    """A web address with its spaces and accents escaped. Escapes that it already has are left alone."""
    parts = urlsplit(url)
    login, at, host = parts.netloc.rpartition("@")
    path, query = quote(parts.path, _SAFE_IN_URLS), quote(parts.query, _SAFE_IN_URLS + "?")
    return urlunsplit((parts.scheme, quote(login, "%:") + at + host, path, query, parts.fragment))


def gdal_path(path: str) -> str:
    """The name under which rasterio and pyogrio open a path or URL."""
    if not is_url(path):
        return path
    scheme, rest = path.split("://", 1)
    return _GDAL_PREFIXES[scheme.lower()] + (percent_encoded(path) if is_http(path) else rest)


def path_in_gdal_name(name: str) -> str:
    """The path or URL in one of GDAL's dataset names, such as NETCDF:"a.nc":score or /vsizip/a.zip/b.tif."""
    if found := _WRAPPED_NAME.match(name):
        name = found[found.lastindex or 0]
    for scheme, prefix in _GDAL_PREFIXES.items():
        if name.startswith(prefix):
            return ("" if scheme == "http" else f"{scheme}://") + name.removeprefix(prefix)
    return name
