"""Values by key in a scratch file, for joins of more rows than memory holds."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import repeat
from pathlib import Path

import msgspec


class Lookup:
    """A key is the number of a set, such as a file, and an id within it."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def put(self, owner: int, ids: Iterable[int], values: Iterable[str]) -> None:
        rows = zip(repeat(owner), ids, values, strict=False)
        self._database.executemany("INSERT OR REPLACE INTO items VALUES (?, ?, ?)", rows)

    def get(self, sets: Iterable[int], ids: Iterable[int | None]) -> list[str | None]:
        keys = msgspec.json.encode(list(zip(sets, ids, strict=True))).decode()
        query = (
            "SELECT (SELECT item FROM items WHERE owner = json_extract(keys.value, '$[0]') "
            "AND id = json_extract(keys.value, '$[1]')) FROM json_each(?) AS keys ORDER BY keys.key"
        )
        return [item for (item,) in self._database.execute(query, [keys])]


@contextmanager
def open_lookup(path: Path) -> Iterator[Lookup]:
    # GDAL may ask for the next batch of rows from a thread of its own.
    with closing(sqlite3.connect(path, check_same_thread=False)) as database:
        database.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -65536;"
            "CREATE TABLE items (owner INTEGER, id INTEGER, item TEXT, PRIMARY KEY (owner, id)) WITHOUT ROWID"
        )
        yield Lookup(database)
