"""FlatGeobuf's index, which says what a query by box has to deliver."""

import struct
from typing import BinaryIO

import numpy as np

from scenescore.io import storage
from scenescore.io.vector.boxes import may_meet

_NODE = np.dtype([("bounds", "<f8", 4), ("offset", "<u8")])
_NODE_SIZE_FIELD = 9
_MOST_READ = 1 << 20  # nodes at once
_GAP = 2048  # nodes that are cheaper to read past than to ask again


def indexed_in(path: str, count: int, boxes: np.ndarray, span: tuple[int, int] | None = None) -> np.ndarray:
    """The span's features that meet a box. The tree is stored by level, root first and features last."""
    first, end = span or (0, count)
    with storage.open_binary(path) as file:
        header_size = int.from_bytes(file.read(12)[8:], "little")
        fan = _node_size(file.read(header_size))
        sizes = [count, -(-count // fan)]
        while sizes[-1] > 1:
            sizes.append(-(-sizes[-1] // fan))
        start, found = 12 + header_size, np.zeros(1, np.int64)
        for level, size in reversed(list(enumerate(sizes))):
            children = (found[:, None] * fan + np.arange(fan)).ravel()
            in_span = (children >= first // fan**level) & (children <= (end - 1) // fan**level)
            found = _intersecting(file, start, children[in_span], boxes)
            start += size * _NODE.itemsize
    return found


def _intersecting(file: BinaryIO, start: int, nodes: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    found = [nodes[:0]]
    for run in (
        np.split(
            nodes, np.flatnonzero((np.diff(nodes) > _GAP) | np.diff(nodes // _MOST_READ).astype(bool)) + 1
        )
        if len(nodes)
        else ()
    ):
        file.seek(start + int(run[0]) * _NODE.itemsize)
        read = np.frombuffer(file.read(int(run[-1] - run[0] + 1) * _NODE.itemsize), _NODE)
        found.append(run[may_meet(read["bounds"][run - run[0]], boxes)])
    return np.concatenate(found)


def _node_size(header: bytes) -> int:
    """The index's node size, from the header's FlatBuffers table.

    That leaves out a field that has its default.
    """
    (table,) = struct.unpack_from("<I", header)
    fields = table - struct.unpack_from("<i", header, table)[0]
    slot = 4 + 2 * _NODE_SIZE_FIELD
    listed = slot < struct.unpack_from("<H", header, fields)[0]
    offset = struct.unpack_from("<H", header, fields + slot)[0] if listed else 0
    return struct.unpack_from("<H", header, table + offset)[0] if offset else 16
