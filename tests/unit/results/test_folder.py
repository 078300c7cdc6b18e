import numpy as np
import pytest

import scenescore
from scenescore import InputError
from scenescore.results.folder import open_folder
from support.factories import pixel_box, write_raster, write_vector


@pytest.fixture
def scene(tmp_path):
    prediction = write_raster(tmp_path / "p.tif", np.random.default_rng(0).random((300, 300), "float32") ** 9)
    return {"prediction": prediction, "truth": write_vector(tmp_path / "t.gpkg", [pixel_box(2, 2, 9, 9)])}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_stored_run_loads_and_its_config_runs_again(tmp_path, score, scene):
    first = score(scene, pixel={"thresholds": [0.3]})
    loaded = scenescore.load(tmp_path / "run")
    assert loaded.summary == first.summary
    assert loaded.tables == first.tables
    again = scenescore.run(tmp_path / "run" / "config.yaml")
    assert {**again.summary, "run": None} == {**first.summary, "run": None}


def test_a_failed_run_leaves_the_earlier_one_alone(tmp_path, score, scene):
    score(scene)
    before = contents(tmp_path / "run")
    whole = (tmp_path / "p.tif").read_bytes()
    (tmp_path / "p.tif").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match=r"p\.tif"):
        score(scene)
    assert contents(tmp_path / "run") == before


def test_a_failed_first_run_leaves_no_folder(tmp_path, score, scene):
    with pytest.raises(InputError):
        score({**scene, "truth": tmp_path / "absent.gpkg"})
    assert not (tmp_path / "run").exists()


def test_a_rerun_drops_its_own_stale_files_and_no_others(tmp_path, score, scene):
    score(scene, views=["pixel", "object"])
    run = tmp_path / "run"
    (run / "notes.txt").write_text("mine")
    (run / "objects.parquet").write_text("edited")
    score(scene)
    assert not (run / "object_curves.parquet").exists()
    assert [(run / name).read_text() for name in ("notes.txt", "objects.parquet")] == ["mine", "edited"]


@pytest.mark.parametrize("name", ["config.yaml", "tiles.parquet"])
def test_a_users_file_is_not_overwritten(tmp_path, score, scene, name):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / name).write_text("mine")
    with pytest.raises(InputError, match="didn't write"):
        score(scene)
    assert contents(tmp_path / "run") == {tmp_path / "run" / name: b"mine"}


def test_two_runs_cannot_share_a_folder(tmp_path, score, scene):
    with open_folder(tmp_path / "run", "run"), pytest.raises(InputError, match="another run"):
        score(scene)


def test_a_folder_without_a_summary_is_no_run(tmp_path):
    with pytest.raises(InputError, match="no finished run"):
        scenescore.load(tmp_path)
