import os

import pytest

from scenescore.io import storage
from scenescore.io.paths import gdal_path, suffix
from scenescore.io.versions import file_version
from scenescore.redaction import redact


@pytest.mark.parametrize(
    ("path", "for_gdal", "ending"),
    [
        ("/data/what?.TIF", "/data/what?.TIF", ".tif"),
        ("/data/a.zarr/", "/data/a.zarr/", ".zarr"),
        ("S3://bucket/a b#1.tif", "/vsis3/bucket/a b#1.tif", ".tif"),
        ("gs://bucket/a.fgb", "/vsigs/bucket/a.fgb", ".fgb"),
        ("az://box/a.gpkg", "/vsiaz/box/a.gpkg", ".gpkg"),
        ("https://host/é a%20b.tif?v=1.2", "/vsicurl/https://host/%C3%A9%20a%20b.tif?v=1.2", ".tif"),
    ],
)
def test_paths_and_urls(path, for_gdal, ending):
    assert (gdal_path(path), suffix(path)) == (for_gdal, ending)


def test_listing_goes_to_exactly_one_depth(tmp_path):
    for name in ["a/1.tif", "a/2.zarr/0", "b/3.tif", "4.tif"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    found = [os.path.relpath(path, tmp_path) for path in storage.list_files(str(tmp_path), 2)]
    assert found == ["a/1.tif", "a/2.zarr", "b/3.tif"]
    assert list(storage.list_files(str(tmp_path / "absent"), 1)) == []


def vrt(member):
    return f'<VRTDataset><SourceFilename relativeToVRT="1">{member}</SourceFilename></VRTDataset>'


@pytest.mark.parametrize(
    ("name", "changed"),
    [
        ("a.tif", "a.tif"),
        ("a.tif", "a.tif.msk"),
        ("a.tif", "a.tif.aux.xml"),
        ("a.tif", "a.TFW"),
        ("a.png", "a.pgw"),
        ("a.shp", "a.dbf"),
        ("a.gpkg", "a.gpkg-wal"),
        ("a.zarr", "a.zarr/score/0.0"),
        ("outer.vrt", "a.tif"),
        ("outer.vrt", "a.tif.msk"),
        ("netcdf.vrt", "a.nc"),
    ],
)
def test_a_stamp_follows_all_that_a_read_depends_on(tmp_path, name, changed):
    (tmp_path / "a.zarr/score").mkdir(parents=True)
    files = dict.fromkeys(["a.tif", "a.png", "a.shp", "a.gpkg", "a.nc"], "")
    files |= {"outer.vrt": vrt("inner.vrt"), "inner.vrt": vrt("a.tif"), "netcdf.vrt": vrt('NETCDF:"a.nc":v')}
    for file, text in files.items():
        (tmp_path / file).write_text(text)
    before = file_version(str(tmp_path / name))
    (tmp_path / "a.log").write_text("unrelated")
    assert file_version(str(tmp_path / name)) == before
    (tmp_path / changed).write_text("new")
    assert file_version(str(tmp_path / name)) != before


@pytest.mark.parametrize("text", [vrt("a.vrt"), "<VRTDataset", ""])
def test_a_broken_vrt_has_a_stamp_too(tmp_path, text):
    (tmp_path / "a.vrt").write_text(text)
    assert file_version(str(tmp_path / "a.vrt")) != file_version(str(tmp_path / "absent.vrt"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://h/a.tif?X-Amz-Signature=abc&b=c: gone", "https://h/a.tif?REDACTED: gone"),
        (
            "'/vsicurl/http://h/my scene.tif?sig=a%2B' failed",
            "'/vsicurl/http://h/my scene.tif?REDACTED' failed",
        ),
        ("https://me:p@ss@h/a.tif", "https://REDACTED@h/a.tif"),
        ("export AWS_SECRET_ACCESS_KEY='abc/d'", "export AWS_SECRET_ACCESS_KEY='REDACTED'"),
        ("key 0123456789abcdefg is wrong", "key REDACTED is wrong"),
        ("export AWS_SESSION_TOKEN=$(cat token)", None),
        ("https://h/a@2x.tif is absent. Did you mean b?", None),
        ("/data/what?.tif and s3://bucket/a.tif", None),
    ],
)
def test_secrets_are_redacted_and_nothing_else(monkeypatch, text, expected):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "0123456789abcdefg")
    assert redact(text) == (expected or text)
    assert redact(expected or text) == (expected or text)
