import json
import subprocess
import sys

import numpy as np
import pytest
import rasterio

from support.factories import pixel_box, write_raster, write_vector


def overall_pixel(folder):
    return json.loads((folder / "summary.json").read_text())["overall"]["pixel"]


def counts(pixel):
    return [pixel["at"][0][name] for name in ("tp", "fp", "fn", "tn")]


@pytest.mark.parametrize(
    ("dtype", "auc", "ap"), [("uint8", 0.8767622384, 0.3245902623), ("float32", 0.8774980030, 0.3265164399)]
)
def test_atlanta(cli, shared_data, tmp_path, dtype, auc, ap):
    atlanta = shared_data / "atlanta"
    files = "--prediction", atlanta / f"scores_{dtype}.tif", "--truth", atlanta / "geotiff_labels.geojson"
    status, output, _ = cli("run", *files, "--set", "report=false")
    pixel = overall_pixel(tmp_path / "runs" / f"scores_{dtype}")
    assert (status, counts(pixel)) == (0, [13669, 26267, 20149, 749915])
    assert abs(pixel["roc_auc"] - auc) <= pixel["error_bound"]["roc_auc"] + 1e-10
    assert abs(pixel["average_precision"] - ap) <= pixel["error_bound"]["average_precision"] + 1e-10
    assert f"{auc:.4f}" in output


def test_ventura(cli, shared_data, tmp_path):
    prediction, truth = (shared_data / "ventura" / f"ventura_class_801{end}.tif" for end in ("_pred", ""))
    status, _, notes = cli(
        "run", "--prediction", prediction, "--truth", truth, "--output", "out", "--set", "report=no"
    )
    assert (status, counts(overall_pixel(tmp_path / "out"))) == (0, [430860, 292359, 18617, 19365820])
    assert "georeferenc" in notes


def test_rasterize_gives_the_published_mask(cli, shared_data, tmp_path):
    atlanta = shared_data / "atlanta"
    command = "rasterize", atlanta / "geotiff_labels.geojson", "--like", atlanta / "sample_geotiff.tif"
    assert "36,882" in cli(*command, "--output", "m.tif", "--all-touched")[1]
    assert "33,818" in cli(*command, "--output", "m.tif", "--overwrite")[1]
    with (
        rasterio.open("m.tif") as ours,
        rasterio.open(atlanta / "sample_fp_mask_from_geojson.tif") as published,
    ):
        assert np.array_equal(ours.read(1), published.read(1) > 0)


def test_rasterize_spares_its_inputs_and_refuses_footprints_elsewhere(cli, tmp_path):
    like = write_raster(tmp_path / "i.tif", np.ones((4, 4), "uint8"))
    far = write_vector(tmp_path / "t.gpkg", [pixel_box(50, 50, 60, 60)])
    assert "one of the inputs" in cli("rasterize", far, "--like", like, "--output", like)[2]
    assert "does not touch" in cli("rasterize", far, "--like", like, "--output", "m.tif")[2]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["i.tif", "t.gpkg"]


def test_check_prints_the_plan_or_every_fault(cli, tmp_path):
    write_raster(tmp_path / "a.tif", np.ones((40, 50), "uint8"))
    (tmp_path / "c.yaml").write_text("scenes:\n- {prediction: a.tif, background: true}\n")
    status, output, _ = cli("check", "c.yaml", "--set", "tiles.size=25")
    assert status == 0
    assert "50 × 40, EPSG:32616" in output
    assert "4 tiles" in output
    (tmp_path / "c.yaml").write_text(
        "scenes:\n- {prediction: a.tif, truth: x.gpkg}\n- {prediction: y.tif, background: true}"
    )
    status, output, errors = cli("check", "c.yaml")
    assert (status, output) == (2, "")
    assert "x.gpkg" in errors
    assert "y.tif" in errors
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    "arguments", [[], ["absent.yaml"], ["--truth", "t.gpkg"], ["c.yaml", "--truth", "t.gpkg"]]
)
def test_wrong_arguments_give_status_2_and_a_fix(cli, arguments):
    status, output, errors = cli("run", *arguments)
    assert (status, output) == (2, "")
    assert "Fix:" in errors


def test_schema_is_json_that_allows_the_short_form(cli):
    schema = json.loads(cli("schema")[1])
    assert schema["required"] == ["scenes"]
    assert {"type": "string"} in schema["$defs"]["SceneEntry"]["properties"]["prediction"]["anyOf"]


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "scenescore", "--help"], capture_output=True, text=True
    )
    assert done.returncode == 0
    assert "rasterize" in done.stdout
    assert "numpy" not in done.stderr
    assert "pydantic" not in done.stderr
