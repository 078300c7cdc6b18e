import numpy as np
import pytest
import xarray

from scenescore.config.loading import load_config
from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.geometry.grid import Window
from scenescore.io.raster import array_files, describe_raster, read_window
from scenescore.scenes.plan import plan_scenes
from support.factories import write_raster
from support.servers import web_server

VALUES = np.arange(48, dtype=np.uint8).reshape(6, 8)


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    np.save(folder / "a.npy", VALUES)
    array = xarray.DataArray(VALUES.astype(np.int16), dims=("y", "x"), name="score")
    array.to_netcdf(folder / "a.nc")
    array.to_netcdf(folder / "classic.nc", format="NETCDF3_CLASSIC")
    write_raster(folder / "São Paulo.tif", VALUES)
    with web_server(folder) as server:
        yield server


@pytest.mark.parametrize("name", ["a.npy", "a.nc", "classic.nc"])
def test_array_files_by_url(web, name):
    raster = describe_raster(Source(path=f"{web.url}/{name}"))
    np.testing.assert_array_equal(read_window(raster, Window(1, 2, 3, 4)).values[0], VALUES[1:4, 2:6])


def test_a_large_array_file_is_not_fetched(web, monkeypatch):
    monkeypatch.setattr(array_files, "MAX_FETCHED_BYTES", 10)
    with pytest.raises(InputError, match="fetched whole"):
        describe_raster(Source(path=f"{web.url}/a.npy?again"))


def test_a_pattern_on_a_web_server_takes_its_ids_from_one_on_disk(web, tmp_path):
    def planned(**entry):
        return plan_scenes(load_config({"scenes": [entry]}))

    write_raster(tmp_path / "São Paulo.tif", VALUES)
    remote, local = f"{web.url}/{{id}}.tif?signature=secret", f"{tmp_path}/{{id}}.tif"
    for entry in ({"prediction": remote, "truth": local}, {"prediction": local, "truth": remote}):
        assert [scene.id for scene in planned(**entry).scenes] == ["São Paulo"]
    plain = f"{web.url}/S%C3%A3o%20Paulo.tif?signature=secret"
    assert planned(prediction=plain, background=True).scenes[0].id == "São Paulo"
    with pytest.raises(InputError, match="web server"):
        planned(prediction=remote, truth=plain)
    write_raster(tmp_path / "b.tif", VALUES)
    with pytest.raises(InputError, match=r"1 scene \(b\)") as raised:
        planned(prediction=remote, truth=local)
    assert "secret" not in str(raised.value)
