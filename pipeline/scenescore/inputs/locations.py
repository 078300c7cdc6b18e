"""The storage layer under the names that the readers use."""

from scenescore.io.companions import sidecars, vrt_member, vrt_members
from scenescore.io.gdal_access import confirmed_header as settled
from scenescore.io.gdal_access import gdal_read as retrying
from scenescore.io.gdal_config import gdal_settings
from scenescore.io.paths import gdal_path, is_http, is_url, suffix
from scenescore.io.session import once as once_a_run
from scenescore.io.storage import exists, list_files, open_binary, read_bytes, size
from scenescore.io.versions import file_version as stamp
from scenescore.redaction import redact

__all__ = [
    "exists", "gdal_path", "gdal_settings", "is_http", "is_url", "list_files", "once_a_run", "open_binary",
    "read_bytes", "redact", "retrying", "settled", "sidecars", "size", "stamp", "suffix", "vrt_member",
    "vrt_members",
]  # fmt: skip
