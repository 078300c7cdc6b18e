"""The fsspec file system behind a URL, set up from the same variables that GDAL reads."""

import os
from base64 import b64encode
from http.client import HTTPResponse
from typing import Any
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit
from urllib.request import Request, urlopen

from fsspec import AbstractFileSystem

from scenescore.errors import InputError
from scenescore.io.paths import is_http, percent_encoded
from scenescore.io.retries import TIMEOUT
from scenescore.io.session import once


def filesystem_of(url: str) -> tuple[AbstractFileSystem, str]:
    """The file system, and the URL's path in it."""
    if is_http(url):
        return once(WebServer), url
    scheme, key = url.split("://", 1)
    return once(_object_store, scheme.lower(), key.partition("/")[0]), key.rstrip("/")


class WebServer(AbstractFileSystem):
    """Files over HTTP.

    fsspec's own reports a server's error as an absent file, and downloads a whole file where ranges fail.
    """

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        try:
            with _get(path, "0-0") as response:  # not HEAD, which a URL that is signed for GET refuses
                headers = response.headers
        except HTTPError as error:
            error.close()
            if error.code == 416:  # an empty file has no first byte
                return {"type": "file", "size": 0}
            raise FileNotFoundError(path) if error.code in (404, 410) else error from None
        length = headers.get("Content-Range", "").rpartition("/")[2] or headers.get("Content-Length", "")
        size = int(length) if length.isdigit() else len(self.cat_file(path))
        # A server that names no version may have changed the file at any time.
        version = headers.get("ETag") or headers.get("Last-Modified") or os.urandom(8)
        return {"type": "file", "size": size, "ETag": version}

    def cat_file(self, path: str, start: int | None = None, end: int | None = None, **_: Any) -> bytes:
        with _get(path, f"{start}-{end - 1}" if end else None) as response:
            if end and response.status != 206 and (start or response.length != end):
                cause = "the server doesn't answer range requests"
                raise InputError(path, cause, "download the file, or serve it from one that does")
            return response.read()

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        raise InputError(
            path,
            "a web server can't be asked which files match a pattern",
            "list the scenes one by one, or take their ids from a pattern on disk or in S3",
        )


def _get(url: str, byte_range: str | None) -> HTTPResponse:
    parts = urlsplit(percent_encoded(url))
    login, _, host = parts.netloc.rpartition("@")
    request = Request(parts._replace(netloc=host).geturl(), headers={"User-Agent": "scenescore"})
    if byte_range:
        request.add_header("Range", f"bytes={byte_range}")
    if login := unquote(login) or os.environ.get("GDAL_HTTP_USERPWD", ""):
        request.add_unredirected_header("Authorization", f"Basic {b64encode(login.encode()).decode()}")
    elif token := os.environ.get("GDAL_HTTP_BEARER"):
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    return urlopen(request, timeout=TIMEOUT)


def _object_store(scheme: str, bucket: str) -> AbstractFileSystem:
    from fsspec.implementations.arrow import ArrowFSWrapper
    from pyarrow import fs

    if scheme == "s3" and os.environ.get("AWS_REQUEST_PAYER", "").lower() == "requester":
        return _requester_pays_bucket(bucket)
    client, options = store_options(scheme)
    if client == "S3FileSystem":
        region = options["region"] if options["endpoint_override"] else fs.resolve_s3_region(bucket)
        limits = {"connect_timeout": TIMEOUT, "request_timeout": TIMEOUT}
        options |= {"region": region, "retry_strategy": fs.AwsStandardS3RetryStrategy(1), **limits}
    return ArrowFSWrapper(getattr(fs, client)(**options), skip_instance_cache=True)


def store_options(scheme: str) -> tuple[str, dict[str, Any]]:
    """The name of Arrow's client for an object store, and its arguments."""
    setting = os.environ.get
    if scheme == "az":
        return "AzureFileSystem", _azure_options()
    if scheme == "gs" and setting("GS_SECRET_ACCESS_KEY"):  # Google takes such keys on its S3 interface
        keys = {"access_key": setting("GS_ACCESS_KEY_ID"), "secret_key": setting("GS_SECRET_ACCESS_KEY")}
        endpoint = setting("CPL_GS_ENDPOINT", "https://storage.googleapis.com").rstrip("/")
        return "S3FileSystem", {**keys, "endpoint_override": endpoint, "region": "auto"}
    if scheme == "gs":  # Arrow reads GOOGLE_APPLICATION_CREDENTIALS itself
        return "GcsFileSystem", {"anonymous": _is_on("GS_NO_SIGN_REQUEST")}
    return "S3FileSystem", {
        "anonymous": _is_on("AWS_NO_SIGN_REQUEST"),
        "endpoint_override": _s3_endpoint(),
        "region": setting("AWS_REGION") or setting("AWS_DEFAULT_REGION") or "us-east-1",
    }


def _s3_endpoint() -> str | None:
    endpoint = os.environ.get("AWS_S3_ENDPOINT")
    if endpoint and "://" not in endpoint:
        return f"{'https' if _is_on('AWS_HTTPS', 'YES') else 'http'}://{endpoint}"
    return endpoint or os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


def _azure_options() -> dict[str, Any]:
    setting = os.environ.get
    fields = setting("AZURE_STORAGE_CONNECTION_STRING", "").split(";")
    stated = dict(field.partition("=")[::2] for field in fields)
    options = {"account_name": stated.get("AccountName") or setting("AZURE_STORAGE_ACCOUNT", "")}
    if key := stated.get("AccountKey") or setting("AZURE_STORAGE_ACCESS_KEY"):
        options["account_key"] = key
    elif token := stated.get("SharedAccessSignature") or setting("AZURE_STORAGE_SAS_TOKEN"):
        options["sas_token"] = f"?{token.lstrip('?')}"
    if endpoint := urlsplit(stated.get("BlobEndpoint", "")).netloc:
        account, dot, domain = endpoint.partition(".")
        # Arrow puts the account before an authority that starts with a dot, and in the path after any other.
        is_subdomain = account == (options["account_name"] or account)
        options["account_name"] = options["account_name"] or account
        options["blob_storage_authority"] = dot + domain if is_subdomain else endpoint
        options["blob_storage_scheme"] = urlsplit(stated["BlobEndpoint"]).scheme
    elif domain := stated.get("EndpointSuffix", ""):
        options["blob_storage_authority"] = f".blob.{domain}"
    if "blob_storage_authority" in options:
        options["dfs_storage_authority"] = options["blob_storage_authority"].replace(".blob.", ".dfs.")
        options["dfs_storage_scheme"] = options.get("blob_storage_scheme", "https")
    return options


def _requester_pays_bucket(bucket: str) -> AbstractFileSystem:
    """Arrow's client can't send the header that such a bucket asks for."""
    try:
        from s3fs import S3FileSystem
    except ImportError:
        cause = "`AWS_REQUEST_PAYER` is set, and reading such a bucket needs s3fs"
        raise InputError(f"s3://{bucket}", cause, "install the extra `requester-pays`, or s3fs") from None
    region = store_options("s3")[1]["region"]
    return S3FileSystem(
        requester_pays=True,
        endpoint_url=_s3_endpoint(),
        client_kwargs={"region_name": region},
        use_listings_cache=False,
        skip_instance_cache=True,
    )


def _is_on(name: str, default: str = "NO") -> bool:
    return os.environ.get(name, default).upper() not in ("NO", "FALSE", "OFF", "0")
