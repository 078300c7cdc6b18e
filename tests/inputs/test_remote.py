import io
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from uuid import uuid4

import numpy as np
import pytest
import rasterio

from factories import NORTH, WEST, pixel_box, write_raster, write_vector
from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.inputs import locations, retries
from scenescore.inputs.rasters import describe_raster, read_window
from scenescore.inputs.scene import Vector
from scenescore.inputs.vectors import native_frame, read_features
from servers import s3_bucket, web_server

VALUES = np.random.default_rng(0).integers(0, 255, (256, 256), "uint8")
CONTENT = VALUES.tobytes()
SQUARES = [pixel_box(x, y, x + 3, y + 3) for x in range(0, 100, 5) for y in range(0, 100, 5)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "a b é.bin").write_bytes(CONTENT)
    (folder / "empty.txt").touch()
    write_raster(folder / "cog.tif", VALUES, driver="COG", blocksize=128)
    write_raster(folder / "sub" / "masked.tif", VALUES)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open(folder / "sub/masked.tif", "r+") as file:
        file.write_mask(VALUES > 9)
    write_raster(folder / "sub" / "nodata.tif", VALUES)
    (folder / "sub/nodata.tif.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><NoDataValue>7</NoDataValue></PAMRasterBand></PAMDataset>'
    )
    for ending in ("fgb", "gpkg", "parquet", "shp", "geojson"):
        write_vector(folder / f"shapes.{ending}", SQUARES, score=np.arange(400) / 400)
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with web_server(folder) as server:
        yield server


@pytest.fixture
def web(server, monkeypatch):
    monkeypatch.setattr(retries, "RETRY_DELAYS", (0,) * len(retries.RETRY_DELAYS))
    monkeypatch.setenv("GDAL_HTTP_RETRY_DELAY", "0.0001")
    server.order()
    return server


@pytest.fixture(scope="module")
def upload():
    with s3_bucket() as upload:
        yield upload


@pytest.fixture(params=["http", "s3"])
def base(request, folder):
    return (
        request.getfixturevalue("web").url
        if request.param == "http"
        else request.getfixturevalue("upload")(folder)
    )


def read(path):
    """All that a run learns from a file, as a run of its own reads it."""
    with locations.one_run(uuid4().hex):
        if locations.suffix(path) in (".tif", ".vrt"):
            raster = describe_raster(Source(path=path))
            values, valid, _ = read_window(raster, raster.grid.window)
            return raster.grid, values.tobytes(), None if valid is None else valid.tobytes()
        vector = Vector(Source(path=path))
        frame = native_frame(vector)
        features = read_features(vector, frame, (WEST, NORTH - 100, WEST + 100, NORTH))
        return frame, sorted(zip(features.scores, features.shapes.xy[::5].tolist(), strict=False))


def test_remote_files_behave_as_local_ones(base):
    url = f"{base}/a b é.bin"
    assert locations.exists(url) and not locations.exists(f"{base}/absent.tif")
    assert (locations.size(url), locations.size(f"{base}/empty.txt")) == (len(CONTENT), 0)
    assert locations.read_bytes(url) == CONTENT
    with locations.open_binary(url) as file:
        file.seek(-5, io.SEEK_END)
        assert (file.read(2), file.tell(), file.read(9), file.read()) == (
            CONTENT[-5:-3],
            len(CONTENT) - 3,
            CONTENT[-3:],
            b"",
        )
    assert locations.sidecars(f"{base}/sub/masked.tif") == [f"{base}/sub/masked.tif.msk"]


def test_s3_can_be_listed_and_a_web_server_cannot(upload, folder, web):
    base = upload(folder)
    expected = [path.replace(str(folder), base) for path in locations.list_files(str(folder), 2)]
    assert list(locations.list_files(base, 2)) == expected and len(expected) == 4
    with pytest.raises(InputError, match="web server can't be asked"):
        list(locations.list_files(web.url, 1))


def test_the_endpoint_of_aws_tools_is_enough(upload, folder, monkeypatch):
    base = upload(folder)
    for name in ("AWS_S3_ENDPOINT", "AWS_HTTPS", "AWS_VIRTUAL_HOSTING"):
        monkeypatch.delenv(name)
    retries._set_up_gdal()
    assert f"http://{os.environ['AWS_S3_ENDPOINT']}" == os.environ["AWS_ENDPOINT_URL"]
    assert read(f"{base}/cog.tif") == read(str(folder / "cog.tif"))


def test_a_file_replaced_between_runs_is_read_afresh(upload, web, folder):
    for value in (1, 2):
        path = write_raster(folder / "changing.tif", np.full((8, 8), value, "uint8"))
        assert read(f"{web.url}/changing.tif") == read(f"{upload(folder)}/changing.tif") == read(path)


def test_a_cog_takes_few_requests(web):
    read(f"{web.url}/cog.tif")
    assert len(web.order()) <= 9


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        *product(["cog.tif", "shapes.fgb", "shapes.parquet", "shapes.shp"], [503, "drop", "cut"]),
        *product(["sub/masked.tif", "sub/nodata.tif", "shapes.geojson"], [503]),
        ("shapes.gpkg", "cut"),
    ],
)
def test_an_outage_at_any_request_changes_nothing(web, folder, name, fault):
    """Three failures in a row outlast GDAL's own retries, after which it may carry on without a word."""

    def read_uncached():
        os.utime(folder / name)
        return read(f"{web.url}/{name}")

    expected = read(str(folder / name))
    assert read_uncached() == expected
    for first in range(len(web.order())):
        web.order(fault, first, times=3)
        assert read_uncached() == expected, f"from request {first}"


@pytest.mark.parametrize(("status", "requests"), [(503, 1 + len(retries.RETRY_DELAYS)), (403, 1)])
def test_retries_are_bounded_and_the_message_keeps_the_signature_to_itself(web, status, requests):
    web.order(status)
    with pytest.raises(InputError, match=str(status)) as raised:
        read(f"{web.url}/cog.tif?signature=hush")
    assert "hush" not in str(raised.value)
    assert len(web.order()) == requests


@pytest.mark.parametrize("name", ["cog.tif", "shapes.fgb"])
def test_gdals_own_retries_show_no_signature(web, name, capfd, recwarn):
    for first, in_thread in product(range(4), [False, True]):
        os.utime(web.folder / name)
        web.order(503, first, times=1)
        with ThreadPoolExecutor() as pool:
            list((pool.map if in_thread else map)(read, [f"{web.url}/{name}?signature=hush"]))
    assert "hush" not in str([capfd.readouterr(), *map(str, recwarn)])


def test_a_server_that_is_down_is_given_up_after_a_few_files(web):
    web.order(503)
    messages = []
    with locations.one_run(uuid4().hex):
        for i in range(50):
            with pytest.raises(InputError) as raised:
                locations.exists(f"{web.url}/{i}.tif")
            messages.append(str(raised.value))
    assert len(web.order()) == retries.MOST_UNANSWERED * (1 + len(retries.RETRY_DELAYS))
    assert "0.tif" in messages[0] and "has stopped answering" in messages[-1]
    assert read(f"{web.url}/cog.tif")


@pytest.mark.parametrize("name", ["cog.tif", "shapes.fgb", "shapes.parquet"])
def test_an_outage_that_lasts_is_not_blamed_on_the_file(web, name):
    os.utime(web.folder / name)
    web.order(503, after=1)
    with pytest.raises(InputError, match=r"(?s)503.*server is up"):
        read(f"{web.url}/{name}?signature=hush")


def test_a_sidecar_that_is_refused_is_absent(web):
    web.order(403)
    assert locations.sidecars(f"{web.url}/cog.tif") == []


def test_a_server_that_ignores_ranges_is_named(web):
    web.order("no ranges")
    with (
        pytest.raises(InputError, match="range requests"),
        locations.open_binary(f"{web.url}/cog.tif") as file,
    ):
        file.read(4)


@pytest.mark.parametrize("name", ["cog.tif", "shapes.parquet", "shapes.fgb"])
def test_a_password_in_the_url_is_used(web, folder, name):
    web.order(login="Basic bWU6aHVzaA==")
    assert read(f"{web.url}/{name}".replace("//", "//me:hush@")) == read(str(folder / name))
