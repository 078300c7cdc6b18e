"""Well-known binary to flat polygons and back, without building a geometry object."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from scenescore.geometry.polygons import Shapes, starts_of
from scenescore.jit import kernel

if TYPE_CHECKING:
    import pyarrow as pa

_BROKEN, _CURVED = 1, 2


class WkbError(ValueError):
    """The geometry at `position` can't be read."""

    def __init__(self, position: int, curved: bool) -> None:
        super().__init__("is curved" if curved else "is not well-known binary")
        self.position, self.curved = position, curved


def parse_wkb(data: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Shapes:
    """The polygons of each run of bytes, without Z and M. Points, lines and empty runs have no part."""
    data = data.view()
    data.flags.writeable = False  # numba would compile a second version for a writable array
    xy = np.empty((len(data) // 16, 2), "<f8")
    ring_starts, part_starts = np.empty((2, len(data) // 20 + 1), np.int64)
    shape_starts = np.empty(len(starts) + 1, np.int64)
    spans = np.array([starts, ends], np.int64)
    position, fault = _parse(
        data, spans, xy.reshape(-1).view(np.uint8), ring_starts, part_starts, shape_starts
    )
    if fault:
        raise WkbError(position, fault == _CURVED)
    part_starts = part_starts[: shape_starts[-1] + 1].copy()
    ring_starts = ring_starts[: part_starts[-1] + 1].copy()
    return Shapes(xy[: ring_starts[-1]], ring_starts, part_starts, shape_starts)


def join_blobs(blobs: Sequence[bytes | None]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Separate geometries as the arguments of `parse_wkb`."""
    present = [blob or b"" for blob in blobs]
    starts = starts_of(np.fromiter(map(len, present), np.int64, len(present)))
    return np.frombuffer(b"".join(present), np.uint8), starts[:-1], starts[1:]


def to_wkb(shapes: Shapes) -> "pa.Array":
    """A Polygon for each shape of one part and a MultiPolygon for any other, as a binary array."""
    import pyarrow as pa

    several = starts_of(np.diff(shapes.shape_starts) != 1)
    rings = shapes.part_starts[shapes.shape_starts]
    offsets = 9 * (several + shapes.shape_starts) + 4 * rings + 16 * shapes.vertex_starts
    data = np.empty(offsets[-1], np.uint8)
    coordinates = np.require(shapes.xy, "<f8", ["C", "W"]).reshape(-1).view(np.uint8)
    _write(coordinates, shapes.ring_starts, shapes.part_starts, shapes.shape_starts, data)
    kind, offsets = (
        (pa.binary(), offsets.astype(np.int32)) if len(data) < 2**31 else (pa.large_binary(), offsets)
    )
    return pa.Array.from_buffers(kind, len(shapes), [None, pa.py_buffer(offsets), pa.py_buffer(data)])


@kernel
def _count(data: np.ndarray, at: int, end: int, flip: int) -> int:
    """The 32-bit count at offset `at`. Past the end of the data it is too large to be valid."""
    if at + 4 > end:
        return 1 << 40
    value = 0
    for byte in range(4):
        value |= data[at + (byte ^ (flip & 3))] << 8 * byte
    return value


@kernel
def _parse(
    data: np.ndarray,
    spans: np.ndarray,
    xy: np.ndarray,
    ring_starts: np.ndarray,
    part_starts: np.ndarray,
    shape_starts: np.ndarray,
) -> tuple[int, int]:
    vertices = rings = parts = 0
    ring_starts[0] = part_starts[0] = shape_starts[0] = 0
    for shape in range(spans.shape[1]):
        at, end = spans[0, shape], spans[1, shape]
        pending = 1 if at < end else 0  # members follow their collection, so a count replaces recursion
        while pending:
            pending -= 1
            if at + 5 > end or data[at] > 1:
                return shape, _BROKEN
            flip = 0 if data[at] else 7
            code = _count(data, at + 1, end, flip)
            # ISO WKB flags Z and M in the type's thousands. PostGIS flags them, and a leading SRID, in its
            # top bits.
            kind, thousands = (code & 0xFFFF) % 1000, (code & 0xFFFF) // 1000
            stride = 8 * (2 + (thousands + 1) // 2 + (code >> 31 & 1) + (code >> 30 & 1))
            at += 5 + 4 * (code >> 29 & 1)
            count = _count(data, at, end, flip)
            if kind == 1:
                at += stride
            elif kind == 2:
                at += 4 + count * stride
            elif 4 <= kind <= 7 or kind == 11 or kind == 12:
                at += 4
                pending += count
            elif kind == 3:
                at += 4
                for _ in range(count):
                    length = _count(data, at, end, flip)
                    at += 4
                    if at + length * stride > end:
                        return shape, _BROKEN
                    for _ in range(length):
                        for byte in range(16):
                            xy[np.uint64(16 * vertices + byte)] = data[np.uint64(at + (byte ^ flip))]
                        at += stride
                        vertices += 1
                    if length:
                        rings += 1
                        ring_starts[rings] = vertices
                if rings > part_starts[parts]:
                    parts += 1
                    part_starts[parts] = rings
            else:
                return shape, _CURVED if 8 <= kind <= 17 else _BROKEN
        if at > end:
            return shape, _BROKEN
        shape_starts[shape + 1] = parts
    return 0, 0


@kernel
def _write(
    xy: np.ndarray,
    ring_starts: np.ndarray,
    part_starts: np.ndarray,
    shape_starts: np.ndarray,
    data: np.ndarray,
) -> None:
    def put(at: int, value: int, size: int) -> int:
        for byte in range(size):
            data[at + byte] = value >> 8 * byte & 255
        return at + size

    at = 0
    for shape in range(len(shape_starts) - 1):
        parts = shape_starts[shape + 1] - shape_starts[shape]
        if parts != 1:
            at = put(put(at, 0x601, 5), parts, 4)  # little endian, MultiPolygon
        for part in range(shape_starts[shape], shape_starts[shape + 1]):
            at = put(put(at, 0x301, 5), part_starts[part + 1] - part_starts[part], 4)
            for ring in range(part_starts[part], part_starts[part + 1]):
                at = put(at, ring_starts[ring + 1] - ring_starts[ring], 4)
                first, size = 16 * ring_starts[ring], 16 * (ring_starts[ring + 1] - ring_starts[ring])
                for byte in range(np.uint64(size)):  # in this form the compiler copies many bytes at once
                    data[np.uint64(at) + byte] = xy[np.uint64(first) + byte]
                at += size
