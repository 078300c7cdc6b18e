import io
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
import rasterio

from scenescore.config.schema import Source
from scenescore.errors import InputError
from scenescore.io import retries, storage
from scenescore.io.companions import sidecars
from scenescore.io.filesystems import store_options
from scenescore.io.paths import suffix
from scenescore.io.raster import describe_raster, read_window
from scenescore.io.session import open_session
from scenescore.io.vector import native_georef, read_features
from scenescore.io.vector.vector import Vector
from support.factories import NORTH, WEST, pixel_box, write_raster, write_vector
from support.servers import s3_bucket, web_server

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
    with open_session():
        if suffix(path) in (".tif", ".vrt"):
            raster = describe_raster(Source(path=path))
            values, valid, _ = read_window(raster, raster.grid.window)
            return raster.grid, values.tobytes(), None if valid is None else valid.tobytes()
        vector = Vector(Source(path=path))
        frame = native_georef(vector)
        features = read_features(vector, frame, (WEST, NORTH - 100, WEST + 100, NORTH))
        return frame, sorted(zip(features.scores, features.shapes.xy[::5].tolist(), strict=False))


def test_remote_files_behave_as_local_ones(base):
    url = f"{base}/a b é.bin"
    assert storage.exists(url) and not storage.exists(f"{base}/absent.tif")
    assert (storage.size(url), storage.size(f"{base}/empty.txt")) == (len(CONTENT), 0)
    assert storage.read_bytes(url) == CONTENT
    with storage.open_binary(url) as file:
        file.seek(-5, io.SEEK_END)
        assert (file.read(2), file.tell(), file.read(9), file.read()) == (
            CONTENT[-5:-3],
            len(CONTENT) - 3,
            CONTENT[-3:],
            b"",
        )
    assert sidecars(f"{base}/sub/masked.tif") == [f"{base}/sub/masked.tif.msk"]


def test_s3_can_be_listed_and_a_web_server_cannot(upload, folder, web):
    base = upload(folder)
    expected = [path.replace(str(folder), base) for path in storage.list_files(str(folder), 2)]
    assert list(storage.list_files(base, 2)) == expected and len(expected) == 4
    with pytest.raises(InputError, match="web server can't be asked"):
        list(storage.list_files(web.url, 1))


@pytest.mark.parametrize("name", ["cog.tif", "shapes.fgb", "shapes.parquet"])
def test_each_run_takes_the_endpoint_of_aws_tools_and_leaves_no_setting_behind(folder, tmp_path, name):
    import pyogrio

    for _ in range(2):  # the first server is gone by the time of the second run
        with s3_bucket() as upload, pytest.MonkeyPatch.context() as patch:
            base = upload(folder)
            for variable in ("AWS_S3_ENDPOINT", "AWS_HTTPS", "AWS_VIRTUAL_HOSTING"):
                patch.delenv(variable)
            before = dict(os.environ), list(warnings.filters)
            assert read(f"{base}/{name}") == read(str(folder / name))
            assert (dict(os.environ), warnings.filters) == before
            assert not any(map(pyogrio.get_gdal_config_option, ["AWS_S3_ENDPOINT", "CPL_LOG"]))


def test_a_requester_pays_bucket_gets_the_header(upload, folder, monkeypatch):
    from aiobotocore.httpsession import AIOHTTPSession

    base, payers, send = upload(folder), [], AIOHTTPSession.send

    def recording(self, request):
        payers.append(request.headers.get("x-amz-request-payer"))
        return send(self, request)

    monkeypatch.setenv("AWS_REQUEST_PAYER", "requester")
    monkeypatch.setattr(AIOHTTPSession, "send", recording)
    assert len(list(storage.list_files(base, 2))) == 4
    assert read(f"{base}/shapes.parquet") == read(str(folder / "shapes.parquet"))
    assert len(payers) > 3 and all(payers)


@pytest.mark.parametrize(
    ("scheme", "variables", "expected"),
    [
        (
            "az",
            {"AZURE_STORAGE_CONNECTION_STRING": "AccountName=geo;AccountKey=a2V5==;EndpointSuffix=core.cn"},
            {"account_name": "geo", "account_key": "a2V5==", "blob_storage_authority": ".blob.core.cn"},
        ),
        (
            "az",
            {"AZURE_STORAGE_CONNECTION_STRING": "AccountName=dev;BlobEndpoint=http://127.0.0.1:10000/dev"},
            {"blob_storage_authority": "127.0.0.1:10000", "blob_storage_scheme": "http"},
        ),
        (
            "az",
            {"AZURE_STORAGE_ACCOUNT": "geo", "AZURE_STORAGE_SAS_TOKEN": "sv=1&sig=x"},
            {"account_name": "geo", "sas_token": "?sv=1&sig=x"},
        ),
        ("gs", {"GS_NO_SIGN_REQUEST": "YES"}, {"anonymous": True}),
    ],
)
def test_gdals_credentials_reach_arrow(monkeypatch, scheme, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert store_options(scheme)[1].items() >= expected.items()


def test_google_keys_list_and_read_a_bucket(upload, folder, monkeypatch):
    base = upload(folder).replace("s3://", "gs://")
    monkeypatch.setenv("CPL_GS_ENDPOINT", f"{os.environ['AWS_ENDPOINT_URL']}/")
    monkeypatch.setenv("GS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("GS_SECRET_ACCESS_KEY", "dummy")
    assert len(list(storage.list_files(base, 2))) == 4
    assert read(f"{base}/shapes.parquet") == read(str(folder / "shapes.parquet"))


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
    with open_session():
        for i in range(50):
            with pytest.raises(InputError) as raised:
                storage.exists(f"{web.url}/{i}.tif")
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
    assert sidecars(f"{web.url}/cog.tif") == []


def test_a_server_that_ignores_ranges_is_named(web):
    web.order("no ranges")
    with (
        pytest.raises(InputError, match="range requests"),
        storage.open_binary(f"{web.url}/cog.tif") as file,
    ):
        file.read(4)


@pytest.mark.parametrize("name", ["cog.tif", "shapes.parquet", "shapes.fgb"])
def test_a_password_in_the_url_is_used(web, folder, name):
    web.order(login="Basic bWU6aHVzaA==")
    assert read(f"{web.url}/{name}".replace("//", "//me:hush@")) == read(str(folder / name))


@pytest.mark.parametrize("name", ["cog.tif", "shapes.parquet", "shapes.fgb"])
def test_a_bearer_token_alone_is_enough(web, folder, name, monkeypatch):
    web.order(login="Bearer hush")
    monkeypatch.setenv("GDAL_HTTP_BEARER", "hush")
    assert read(f"{web.url}/{name}") == read(str(folder / name))


@pytest.mark.parametrize("login", ["", "me:hu sh@"])
@pytest.mark.parametrize("query", ["sig=hush", "name=a b.tif&sig=hush", "sig=a hush"])
def test_no_secret_of_a_url_with_spaces_is_shown_or_stored(web, cli, tmp_path, login, query):
    write_raster(web.folder / "my  scene (1): b.tif", VALUES)
    base = web.url.replace("//", f"//{login}")
    shown = []
    for name, status in (("my  scene (1): b.tif", 0), ("no such.tif", 2)):
        files = "--prediction", f"{base}/{name}?{query}", "--truth", web.folder / "shapes.gpkg"
        done, *texts = cli("run", *files)
        assert done == status, texts
        shown += texts
    stored = [str(file).encode() + file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    assert len(stored) > 5
    for secret in ("hush", "hu sh", "hu%20sh"):
        assert secret not in "".join(shown) and secret.encode() not in b"".join(stored)
