import gc
import pickle
import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scenescore import InputError
from scenescore.results import table_files, table_writer
from scenescore.results.table_files import TableFile, Tables, open_table
from scenescore.results.table_writer import TableWriter, write_table


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(table_files, "MOST_BYTES_IN_MEMORY", 2000)
    monkeypatch.setattr(table_files, "GROUP_ROWS", 64)
    monkeypatch.setattr(table_writer, "_GROUP_BYTES", 1000)


def part(number, rows=50):
    names = [f"scene {number + i % 3}" if i % 7 else None for i in range(rows)]
    columns = {"scene": pa.array(names, pa.string()), "id": np.arange(rows) + 100 * number}
    return pa.table(columns, metadata={"part": str(number)})


def written(folder, parts):
    writer = TableWriter(folder)
    for table in parts:
        writer.append(table)
    return writer.finish()


@pytest.mark.parametrize("count", [1, 20])
@pytest.mark.parametrize("as_dictionary", [False, True])
def test_appended_tables_come_back_joined(tmp_path, small_limits, count, as_dictionary):
    parts = [part(0, 0), *(part(number) for number in range(1, count + 1)), part(0, 0)]
    given = [p.set_column(0, "scene", p["scene"].dictionary_encode()) for p in parts]
    stored = written(tmp_path, given if as_dictionary else parts)
    assert isinstance(stored, TableFile) == (count > 1)
    write_table(stored, tmp_path / "saved.parquet")
    assert [path.name for path in tmp_path.iterdir()] == ["saved.parquet"]
    tables, whole = Tables({"objects": stored}), pa.concat_tables(parts)
    pickled = pickle.loads(pickle.dumps(tables))
    for table in (tables["objects"], pickled["objects"], pq.read_table(tmp_path / "saved.parquet")):
        assert table == whole
        assert table.schema.metadata == {b"part": b"0"}
    batches = list(tables.batches("objects", ["id"]))
    assert max(map(len, batches)) <= 64
    assert pa.concat_tables(batches) == whole.select(["id"])


def test_a_temporary_file_lasts_as_long_as_its_table(tmp_path, small_limits, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    stored = written(None, map(part, range(20)))
    gc.collect()
    assert len(list(tmp_path.rglob("*.parquet"))) == 1
    del stored
    assert not list(tmp_path.iterdir())


def test_an_error_leaves_no_file(tmp_path, small_limits):
    with pytest.raises(KeyError), TableWriter(tmp_path) as writer:
        writer.append(part(0, 500))
        raise KeyError
    assert not list(tmp_path.iterdir())


def test_an_open_table_outlasts_its_file_being_replaced(tmp_path, small_limits):
    write_table(part(0, 500), path := tmp_path / "objects.parquet")
    stored = open_table(path)
    write_table(part(1, 500), tmp_path / "later.parquet")
    (tmp_path / "later.parquet").replace(path)
    write_table(stored, tmp_path / "copy.parquet")
    assert stored.read() == pq.read_table(tmp_path / "copy.parquet") == part(0, 500)


def test_a_file_that_is_edited_in_place_is_refused(tmp_path, small_limits):
    write_table(part(0, 500), path := tmp_path / "objects.parquet")
    stored = open_table(path)
    write_table(part(1, 400), path)
    with pytest.raises(InputError, match="load the run again"):
        stored.read()
