"""A Zarr store that also reads what GDAL writes as version 3."""

import json

from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import LocalStore


class LenientStore(LocalStore):
    async def get(
        self, key: str, prototype: BufferPrototype | None = None, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        content = await super().get(key, prototype, byte_range)
        return None if content is None else mended(key, content)


def mended(key: str, content: Buffer) -> Buffer:
    """GDAL leaves out the required `bytes` codec, and writes a null `fill_value` where there is no nodata."""
    if not key.endswith("zarr.json"):
        return content
    node = json.loads(content.to_bytes())
    if node.get("node_type") != "array":
        return content
    codecs = node.setdefault("codecs", [])
    if all(codec["name"] in ("transpose", "gzip", "blosc", "zstd") for codec in codecs):
        place = sum(codec["name"] == "transpose" for codec in codecs)
        codecs.insert(place, {"name": "bytes", "configuration": {"endian": "little"}})
    if node.get("fill_value") is None:
        node["fill_value"] = 0
    elif "_CRS" in node.get("attributes", {}):  # from GDAL, even a fill value of 0 is a stated nodata
        node["attributes"].setdefault("nodata", node["fill_value"])
    return type(content).from_bytes(json.dumps(node).encode())
