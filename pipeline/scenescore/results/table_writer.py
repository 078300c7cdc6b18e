"""Writing a run's tables as Parquet, whole or as their rows arrive."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from scenescore.results import table_files
from scenescore.results.bounds_column import BBOX, SIDES, is_layer, with_bounds
from scenescore.results.table_files import StoredTable, TableFile

_GROUP_BYTES = 32 * 2**20


def write_table(table: StoredTable, path: Path) -> None:
    if isinstance(table, TableFile):
        table.save(path)
        return
    with path.open("wb") as file:
        pq.write_table(
            table,
            file,
            row_group_size=table_files.GROUP_ROWS,
            use_dictionary=_text_columns(table.schema),
            write_statistics=False,
        )


class TableWriter:
    """Joins tables of one schema: in memory while they are small, and beyond that in a Parquet file.

    The file lies in `folder`, or else in the system's temporary folder, until it is saved or its table is
    dropped. A text column may be given as a dictionary, which is quicker to encode; it comes back as text.
    Used in a `with` statement, the writer also removes its file when an error keeps it from finishing.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._waiting: list[pa.Table] = []
        self._waiting_bytes = 0
        self._draft: _Draft | None = None

    def append(self, table: pa.Table) -> None:
        """Waits only if the rows before these are still being written. A full disk raises `OSError`."""
        self._waiting.append(table)
        self._waiting_bytes += table.nbytes
        if self._waiting_bytes > (_GROUP_BYTES if self._draft else table_files.MOST_BYTES_IN_MEMORY):
            self._draft = self._draft or _Draft(self._folder, self._waiting[0].schema)
            self._draft.wait()
            self.flush()

    def flush(self) -> None:
        """Start on the last rows without waiting, so that the caller can do other work until `finish`."""
        if self._draft and self._waiting:
            self._draft.write(self._take_waiting())

    def finish(self) -> StoredTable:
        """All the rows in the order in which they came. It takes at least one table, which may be empty."""
        if self._draft is None:
            return _with_plain_text(self._take_waiting())
        self.flush()
        file, self._draft = self._draft.finish(), None
        return file

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind and self._draft:
            self._draft.discard()

    def _take_waiting(self) -> pa.Table:
        tables, self._waiting, self._waiting_bytes = self._waiting, [], 0
        return pa.concat_tables(tables)


class _Draft:
    """A Parquet file that a thread writes, behind the caller.

    It isn't compressed: for outlines, Snappy would save 30% of the space and nearly triple the time.
    """

    def __init__(self, folder: Path | None, schema: pa.Schema) -> None:
        self._folder = TemporaryDirectory(prefix="scenescore-", dir=folder, ignore_cleanup_errors=True)
        self._path = Path(self._folder.name, "table.parquet")
        self._file = pa.OSFile(os.fspath(self._path), "wb")
        self._is_layer = is_layer(schema)
        text = _text_columns(schema)
        if self._is_layer:
            schema = with_bounds(pa.Table.from_batches([], schema)).schema
        self._writer = pq.ParquetWriter(
            self._file,
            schema,
            use_dictionary=text,
            compression="none",
            write_statistics=[f"{BBOX}.{side}" for side in SIDES],
            write_batch_size=2**11,  # a page has at least this many outlines, and should stay small
            store_schema=False,  # so that dictionaries are read back as plain text
        )
        self._writer.add_key_value_metadata(schema.metadata or {})
        self._thread = ThreadPoolExecutor(1, "scenescore-table")
        self._writing: list[Future[None]] = []

    def write(self, table: pa.Table) -> None:
        self._writing.append(self._thread.submit(self._encode, table))

    def wait(self) -> None:
        while self._writing:
            self._writing.pop(0).result()

    def finish(self) -> TableFile:
        self.wait()
        self._close()
        return TableFile(self._path, self._folder)

    def discard(self) -> None:
        with suppress(OSError):
            self._close()
        self._folder.cleanup()

    def _encode(self, table: pa.Table) -> None:
        if len(table):
            table = with_bounds(table) if self._is_layer else table
            groups = -(-len(table) // table_files.GROUP_ROWS)
            self._writer.write_table(table.unify_dictionaries(), -(-len(table) // groups))

    def _close(self) -> None:
        self._thread.shutdown()
        with self._file:
            self._writer.close()


def _text_columns(schema: pa.Schema) -> list[str]:
    return [
        field.name for field in schema if not pa.types.is_primitive(field.type) and field.name != "geometry"
    ]


def _with_plain_text(table: pa.Table) -> pa.Table:
    for number, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):
            table = table.set_column(number, field.name, table[number].cast(field.type.value_type))
    return table
