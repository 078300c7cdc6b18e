import os
import resource
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenescore.config.cluster import Cluster
from scenescore.config.schema import InMemory, Source
from scenescore.errors import InputError
from scenescore.execution import fingerprints
from scenescore.execution.engine import open_engine
from scenescore.execution.reduction import Reduction
from support.toy_tasks import joined, listed, read_source, refuse, run_all


def attempt(folder, work=listed, tasks=range(40), cores=2, fresh=False):
    """The results, and how many tasks came from checkpoints."""
    with open_engine(Cluster(kind="local", cores=cores), folder, fresh) as engine:
        return run_all(engine, work, tasks), engine.resumed_tasks


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "checkpoints"


@pytest.fixture
def sources(tmp_path):
    for i in range(40):
        (tmp_path / f"{i}.tif").write_text(str(i))
    return [Source(path=tmp_path / f"{i}.tif") for i in range(40)]


def test_work_is_resumed_on_any_number_of_workers_unless_fresh(folder):
    assert attempt(folder) == (list(range(40)), 0)
    assert attempt(folder, cores=5) == (list(range(40)), 40)
    assert attempt(folder, fresh=True) == (list(range(40)), 0)


@given(st.lists(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), max_size=3), max_size=4))
def test_whatever_ran_before_each_task_counts_once(tmp_path_factory, runs):
    folder = tmp_path_factory.mktemp("checkpoints")
    for spans in runs:
        tasks = [task for start, length in spans for task in range(start, start + length)]
        assert attempt(folder, tasks=tasks)[0] == tasks


def test_a_task_added_in_front_leaves_the_others_work_valid(folder):
    attempt(folder)
    assert attempt(folder, tasks=range(-3, 40)) == (list(range(-3, 40)), 40)


def test_all_work_but_a_corrupt_files_is_kept(folder, sources, tmp_path):
    (tmp_path / "5.tif").write_text("corrupt")
    with pytest.raises(InputError, match=r"5\.tif: is corrupt"):
        attempt(folder, read_source, sources)
    (tmp_path / "5.tif").write_text("5")
    assert attempt(folder, read_source, sources) == ([str(i) for i in range(40)], 39)


def test_a_file_changed_with_its_size_and_time_kept_is_read_again(folder, sources, tmp_path):
    attempt(folder, read_source, sources)
    before = (tmp_path / "35.tif").stat()
    (tmp_path / "35.tif").write_text("xx")
    os.utime(tmp_path / "35.tif", ns=(before.st_atime_ns, before.st_mtime_ns))
    results, resumed = attempt(folder, read_source, sources)
    assert (results[35], resumed) == ("xx", 32)


def test_a_file_that_changes_during_the_run_fails_it(folder, sources, tmp_path):
    def rewrite_midway(parts):
        next(parts)
        (tmp_path / "3.tif").write_text("rewritten")
        return list(parts)

    with (
        open_engine(Cluster(kind="local"), folder) as engine,
        pytest.raises(InputError, match=r"3\.tif: changed during the run"),
    ):
        engine.reduce(Reduction("", read_source, rewrite_midway, joined), sources)
    assert attempt(folder, read_source, sources)[0][3] == "rewritten"


def test_other_settings_or_code_reuse_nothing(folder, monkeypatch):
    attempt(folder, partial(refuse, (98,)))
    assert attempt(folder, partial(refuse, (99,)))[1] == 0
    monkeypatch.setattr(fingerprints, "code_version", lambda: "another")
    monkeypatch.setattr(fingerprints, "installation", fingerprints.installation.__wrapped__)
    monkeypatch.setattr("scenescore.execution.engine.installation", fingerprints.installation)
    assert attempt(folder, partial(refuse, (98,)))[1] == 0


def test_equal_tasks_have_one_fingerprint_whichever_objects_they_share(sources):
    one, other = sources[0], Source(path=sources[0].path, nodata="auto")
    assert fingerprints.fingerprint((one, one)) == fingerprints.fingerprint((one, other))
    assert fingerprints.fingerprint(one) != fingerprints.fingerprint(Source(path=one.path, band=2))


def test_arrays_in_memory_are_never_checkpointed(folder):
    tasks = [Source(path="array", data=InMemory(np.zeros(2)))] * 3
    assert len(attempt(folder, listed, tasks)[0]) == 3
    assert not folder.exists()


def give_away(file):
    if os.getuid():
        pytest.skip("only root can give a file to another user")
    os.chown(file, 1, 1)


def replace_by_link(file):
    file.symlink_to(file.rename(file.with_suffix(".moved")))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda file: file.write_bytes(file.read_bytes()[:-3]),
        lambda file: file.write_bytes(b""),
        lambda file: file.chmod(0o660),
        give_away,
        replace_by_link,
    ],
)
def test_a_damaged_file_or_one_that_others_could_write_is_not_loaded(folder, spoil):
    attempt(folder)
    assert {path.stat().st_mode & 0o077 for path in [folder, *folder.iterdir()]} == {0}
    for file in list(folder.iterdir()):
        spoil(file)
    assert attempt(folder) == (list(range(40)), 0)


def test_a_disk_that_takes_no_more_costs_only_the_checkpoints(folder):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
    try:
        results, _ = attempt(folder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert results == list(range(40))
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("others", [[], ["notes.checkpoint"]])
def test_finishing_removes_only_checkpoints(folder, others):
    with open_engine(Cluster(kind="local"), folder) as engine:
        run_all(engine, listed, range(40))
    for name in others:
        (folder / name).touch()
    engine.remove_checkpoints()
    assert os.listdir(folder) == others if others else not folder.exists()
