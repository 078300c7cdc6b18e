"""A run's tables. A large one stays in its Parquet file, and is read when it is asked for."""

import os
import shutil
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from scenescore.errors import InputError
from scenescore.results.bounds_column import without_bounds

MOST_BYTES_IN_MEMORY = 128 * 2**20
GROUP_ROWS = 2**17


class TableFile:
    """A table in a Parquet file. The file is held open, so a later run that replaces it changes nothing."""

    def __init__(self, path: Path, draft_folder: TemporaryDirectory | None = None) -> None:
        """A `draft_folder` holds the file. It is removed when the file is moved or no longer needed."""
        self._path, self._draft_folder = path, draft_folder
        self._file = pa.OSFile(os.fspath(path))
        self._descriptor = os.open(path, os.O_RDONLY)  # older versions of Arrow don't give out theirs
        weakref.finalize(self, os.close, self._descriptor)
        self._version = self._current_version()
        parquet = pq.ParquetFile(self._file)
        self.metadata, self.schema = parquet.metadata, without_bounds(parquet.schema_arrow)
        self.has_bounds = len(self.schema) < len(parquet.schema_arrow)

    def __len__(self) -> int:
        return self.metadata.num_rows

    @property
    def nbytes(self) -> int:
        """Roughly what the table would take in memory."""
        return sum(self.metadata.row_group(i).total_byte_size for i in range(self.metadata.num_row_groups))

    def read(self) -> pa.Table:
        with self._reading() as parquet:
            return parquet.read(self.schema.names).replace_schema_metadata(self.schema.metadata)

    def read_group(self, number: int, columns: Sequence[str], as_dictionaries: bool) -> pa.Table:
        text = [field.name for field in self.schema if as_dictionaries and pa.types.is_string(field.type)]
        with self._reading(text) as parquet:
            table = parquet.read_row_group(number, list(columns), use_threads=False)
        return table.replace_schema_metadata(self.schema.metadata)

    def save(self, path: Path) -> None:
        """Move a draft there. Any other file is copied, as is a draft on another file system."""
        if self._draft_folder:
            with suppress(OSError):
                self._path = self._path.replace(path)
                self._draft_folder.cleanup()
                self._draft_folder = None
                return
        with path.open("wb") as copy:
            shutil.copyfileobj(self._file.get_stream(0, self._version[0]), copy, 2**22)

    def _current_version(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns

    @contextmanager
    def _reading(self, dictionaries: Sequence[str] = ()) -> Iterator[pq.ParquetFile]:
        if self._current_version() != self._version:
            raise InputError(self._path, "it was edited after its run was opened", "load the run again")
        try:
            yield pq.ParquetFile(self._file, metadata=self.metadata, read_dictionary=dictionaries)
        except (OSError, pa.ArrowInvalid) as error:
            cause = f"it can't be read as part of a run: {error}"
            raise InputError(self._path, cause, "restore the file, or run the config again") from None


StoredTable: TypeAlias = pa.Table | TableFile


class Tables(Mapping[str, pa.Table]):
    """Tables by the stem of their Parquet file. One that is kept in its file is read anew each time."""

    def __init__(self, stored: Mapping[str, StoredTable]) -> None:
        self.stored = dict(stored)

    def __getitem__(self, name: str) -> pa.Table:
        table = self.stored[name]
        return table.read() if isinstance(table, TableFile) else table

    def __contains__(self, name: object) -> bool:
        return name in self.stored

    def __iter__(self) -> Iterator[str]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)

    def __or__(self, others: Mapping[str, StoredTable]) -> "Tables":
        return Tables({**self.stored, **others})

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name} ({len(table):,} rows)" for name, table in self.stored.items())
        return f"<Tables: {sizes}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """An open file can't be pickled, so its rows are."""
        return Tables, (dict(self),)

    def batches(self, name: str, columns: Sequence[str]) -> Iterator[pa.Table]:
        """Some columns of a table, a row group at a time."""
        return (self.group(name, number, columns) for number in self.group_numbers(name))

    def group_numbers(self, name: str) -> Sequence[int]:
        """The row groups that have rows."""
        table = self.stored[name]
        if isinstance(table, TableFile):
            return [i for i in range(table.metadata.num_row_groups) if table.metadata.row_group(i).num_rows]
        return range(-(-len(table) // GROUP_ROWS))

    def group(
        self, name: str, number: int, columns: Sequence[str], as_dictionaries: bool = False
    ) -> pa.Table:
        """With `as_dictionaries`, text that is read from a file stays encoded, which is quicker."""
        table = self.stored[name]
        if isinstance(table, TableFile):
            return table.read_group(number, columns, as_dictionaries)
        return table.select(list(columns)).slice(number * GROUP_ROWS, GROUP_ROWS)


def open_table(path: Path) -> StoredTable:
    """The file's table, which is read now only if it is small."""
    file = TableFile(path)
    return file if file.nbytes > MOST_BYTES_IN_MEMORY else file.read()
