"""A Zarr store at a URL, read through our storage so that it has the same credentials and retries."""

import asyncio
from collections.abc import AsyncIterator, Iterable

from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype

from scenescore.errors import InputError
from scenescore.io import storage
from scenescore.io.paths import below, is_http
from scenescore.io.raster.zarr_store import mended


class RemoteStore(Store):
    """Only an absent chunk reads as unwritten. A refusal or a server's failure is an error."""

    supports_writes = supports_deletes = supports_partial_writes = False  # type: ignore[assignment]
    supports_listing = True

    def __init__(self, url: str) -> None:
        super().__init__(read_only=True)
        self.url = url

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RemoteStore) and other.url == self.url

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        content = await asyncio.to_thread(_read, below(self.url, key), byte_range)
        return None if content is None else mended(key, prototype.buffer.from_bytes(content))

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return await asyncio.gather(*(self.get(key, prototype, part) for key, part in key_ranges))

    async def exists(self, key: str) -> bool:
        return await asyncio.to_thread(storage.exists, below(self.url, key))

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        if is_http(self.url):
            cause = "has no consolidated metadata, and a web server can't be asked for its arrays"
            raise InputError(self.url, cause, "run `zarr.consolidate_metadata` on it, or copy it to a disk")
        for path in await asyncio.to_thread(sorted, storage.list_files(below(self.url, prefix), 1)):
            yield path.rstrip("/").rpartition("/")[2]

    def list(self) -> AsyncIterator[str]:
        raise NotImplementedError("reading lists one level at a time")

    def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        return self.list()

    async def set(self, key: str, value: Buffer) -> None:
        raise NotImplementedError("the store is read-only")

    async def delete(self, key: str) -> None:
        raise NotImplementedError("the store is read-only")


def _read(url: str, part: ByteRequest | None) -> bytes | None:
    if part is None:
        return storage.read_if_present(url)
    if not storage.exists(url):
        return None
    with storage.open_binary(url) as file:
        if isinstance(part, RangeByteRequest):
            file.seek(part.start)
            return file.read(part.end - part.start)
        file.seek(part.offset if isinstance(part, OffsetByteRequest) else storage.size(url) - part.suffix)
        return file.read()
