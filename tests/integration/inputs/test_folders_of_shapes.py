"""A folder of vector files, or a path with `*`, is one layer."""

import gzip
import json
import zipfile

import geopandas
import numpy as np
import pytest

import scenescore
from scenescore.io.session import open_session
from scenescore.io.vector import indexed, shards
from scenescore.io.versions import file_version
from support.factories import UTM, pixel_box, write_raster, write_vector
from support.object_runs import counts
from support.servers import s3_bucket

HOUSES = [pixel_box(4 + 12 * i, 4, 12 + 12 * i, 14) for i in range(10)]
SHED = pixel_box(4, 20, 10, 26)
ALL_FOUND = 10, 0, 0


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_vector(tmp_path / "truth.gpkg", HOUSES)
    mask = np.zeros((30, 130), "uint8")
    mask[4:14] = np.isin(np.arange(130) % 12, range(4, 12)) & (np.arange(130) < 120)
    write_raster(tmp_path / "mask.tif", mask)
    return tmp_path


def write(folder, name, shapes, crs=UTM, driver=None, **columns):
    (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
    table = geopandas.GeoDataFrame(columns, geometry=shapes, crs=UTM).to_crs(crs)
    table.to_parquet(path) if path.suffix in (".parquet", "") else table.to_file(path, driver)
    return path


def overall(prediction, truth="truth.gpkg", output="run", **keys):
    config = {"scenes": [{"prediction": prediction, "truth": truth}], "report": False, "output": output}
    return scenescore.run(config | keys).summary["overall"]


def objects(*inputs, **keys):
    return counts(overall(*inputs, **keys)["object"])


def pixels(truth, prediction="mask.tif", **keys):
    return counts(overall(prediction, truth, **keys)["pixel"])


def refusal(*inputs, **keys):
    with pytest.raises(scenescore.InputError) as caught:
        overall(*inputs, **keys)
    return str(caught.value)


@pytest.mark.parametrize("path", ["p", "p/", "p/*", "p/**", "p*"])
def test_a_building_in_two_files_counts_once_whatever_their_crss(folder, path):
    write(folder, "p/a.shp", HOUSES[:6], score=np.arange(6) / 10)
    write(folder, "p/deeper/b.geojsonl", HOUSES[4:], 4326, score=np.arange(4, 10) / 10)
    for passed_over in ("p/_temporary/c.gpkg", "p/.c.parquet"):
        write(folder, passed_over, [SHED], score=[0.9])
    (folder / "p/README.txt").write_text("Buildings")
    assert objects(path) == objects("truth.gpkg", path) == ALL_FOUND
    assert objects({"path": path, "duplicates": "keep"}) == (10, 2, 0)
    assert pixels(path) == (800, 0, 0)


def test_another_score_or_outline_is_another_detection(folder):
    write(folder, "p/a.gpkg", HOUSES, score=[0.9] * 10)
    write(folder, "p/b.gpkg", [HOUSES[0], HOUSES[1].difference(pixel_box(16, 4, 17, 5))], score=[0.8, 0.9])
    assert objects("p") == (10, 2, 0)


def test_a_repeat_within_a_file_still_stops(folder):
    write(folder, "p/a.gpkg", HOUSES[:5]), write(folder, "p/b.gpkg", [*HOUSES[5:], HOUSES[9]])
    assert "`duplicates: drop`" in refusal("p")


def test_a_run_that_is_written_into_the_folder_is_no_part_of_it(folder):
    write(folder, "p/a.gpkg", [*HOUSES, SHED])
    assert objects("p", output="p/run") == objects("p", output="p/run") == (10, 1, 0)


def test_overtures_parts_are_read_only_when_asked_for(folder):
    sources = [[{"dataset": "OpenStreetMap"}]] * 7 + [[{"dataset": "Microsoft"}]] * 3
    write(folder, "o/theme=buildings/type=building/a.parquet", HOUSES, sources=sources)
    write(folder, "o/theme=buildings/type=building_part/a.parquet", [SHED])
    assert objects("o") == objects("o/*/*/*.parquet") == ALL_FOUND
    assert objects({"path": "o", "where": "type LIKE 'building%'"}) == (10, 1, 0)
    assert objects({"path": "o", "where": "json_extract(sources, '$[0].dataset') = 'Microsoft'"}) == (3, 0, 7)
    write(folder, "o/theme=base/type=water/a.parquet", [SHED])
    assert "`where: type = 'building'`" in refusal("o")
    assert objects({"path": "o", "where": "type = 'building'"}) == ALL_FOUND


def test_where_tests_hive_keys_beside_columns(folder):
    write(folder, "p/year=2025/a.parquet", [SHED], floors=[2])
    write(folder, "p/year=2026/a.parquet", HOUSES, floors=[1, 2] * 5)
    assert objects({"path": "p", "where": "year > 2025 AND floors = 2"}) == (5, 0, 5)
    assert "no feature of the prediction meets" in refusal({"path": "p", "where": "year = 2027"})


@pytest.mark.parametrize(
    "name, text",
    [
        ("txt", "0 0.5 0.5 0.1 0.1\n"),
        ("xml", "<annotation/>"),
        ("csv", "xmin,ymin,xmax,ymax\n1,1,5,5\n"),
        ("csv", 'wkt\n"POLYGON ((0 0, 5 0, 5 5, 0 0))"\n'),
    ],
)
def test_annotations_of_separate_images_are_no_layer(folder, name, text):
    (folder / "labels").mkdir()
    for image in "ab":
        (folder / f"labels/{image}.{name}").write_text(text)
    assert f"labels/{{id}}.{name}`" in refusal("mask.tif", "labels")


def test_rasters_among_the_shapes_stop(folder):
    write(folder, "p/a.gpkg", HOUSES), write_raster(folder / "p/a.tif", np.zeros((2, 2), "uint8"))
    assert "`*.gpkg` or `*.tif`" in refusal("p")
    assert objects("p/*.gpkg") == ALL_FOUND


def test_a_corrupt_file_is_named(folder):
    write(folder, "p/a.parquet", HOUSES), (folder / "p/b.parquet").write_bytes(b"PAR1")
    assert "b.parquet: it can't be read" in refusal("p")
    assert "b.parquet: it can't be read" in refusal("mask.tif", "p")


@pytest.mark.parametrize("path", ["p", "p/*.shp"])
def test_the_version_follows_every_file(folder, path):
    def version():
        with open_session():
            return file_version(str(folder / path))

    write(folder, "p/a.shp", HOUSES), write(folder, "p/b.shp", HOUSES)
    versions = [version(), version()]
    for change in (
        lambda: write(folder, "p/c.shp", [SHED]),
        (folder / "p/a.prj").unlink,
        (folder / "p/b.shp").unlink,
    ):
        change()
        versions.append(version())
    assert versions[0] == versions[1] and len(set(versions)) == 4


def test_a_folder_in_a_bucket(folder):
    write(folder, "up/p/k=1/a.parquet", HOUSES[:6]), write(folder, "up/p/k=2/b.shp", HOUSES[4:], 4326)
    (folder / "up/p/_SUCCESS").touch()
    with s3_bucket() as upload:
        upload(folder / "up/p")
        assert objects("s3://bucket/p") == objects("s3://bucket/p/") == ALL_FOUND
        assert objects("s3://bucket/p/*/*.parquet") == (6, 0, 4)
        assert pixels("s3://bucket/p") == (800, 0, 0)


def test_a_grid_covers_files_that_planning_did_not_open(folder, monkeypatch):
    monkeypatch.setattr(shards, "MOST_READ_BYTES", 0)
    monkeypatch.setattr(indexed, "MOST_LOADED", 0)
    for number, house in enumerate(HOUSES):
        write(folder, f"p/{number}.geojson", [house])
    assert pixels("p", "p", views="pixel", pixel={"resolution": 1}) == (800, 0, 0)
    inputs = json.loads((folder / "run/summary.json").read_text())["read_as"]["inputs"]
    assert [reading["shapes"] for reading in inputs] == [None, None]  # an estimate is not given as a count


@pytest.mark.parametrize(
    "name, driver",
    [
        ("t.gdb", "OpenFileGDB"),
        ("t.gml", "GML"),
        ("t.tab", "MapInfo File"),
        ("t.kml", "KML"),
        ("t.geojson", None),
    ],
)
def test_gdals_formats_loose_and_zipped(folder, name, driver):
    path = write(folder, f"export/{name}", HOUSES, driver=driver)
    files = sorted(path.parent.rglob("*"))
    with zipfile.ZipFile(folder / "t.zip", "w") as archive:
        for file in files:
            archive.write(file, file.relative_to(folder))
    assert pixels(str(path)) == pixels("t.zip") == pixels("export") == (800, 0, 0)
    assert sorted(path.parent.rglob("*")) == files


@pytest.mark.parametrize("ending", ["parquet", "gpkg", "geojson", "geojsonl", "kml"])
@pytest.mark.parametrize("name", ["download", "download.gz"])
def test_a_name_that_tells_nothing_is_told_its_format(folder, ending, name):
    content = write(folder, f"t.{ending}", HOUSES, 4326, "KML" if ending == "kml" else None).read_bytes()
    (folder / name).write_bytes(gzip.compress(content) if "gz" in name else content)
    message = refusal("mask.tif", name)
    assert "raster" not in message
    advice = message.partition("`format: ")[2].partition("`")[0]
    assert pixels({"path": name, "format": advice}) == (800, 0, 0)


def test_microsofts_files_have_no_average_precision(folder):
    (folder / "p").mkdir()
    for number, house in enumerate(geopandas.GeoSeries(HOUSES, crs=UTM).to_crs(4326)):
        line = {"type": "Feature", "properties": {"confidence": -1.0}, "geometry": house.__geo_interface__}
        (folder / f"p/part-{number}.c000.csv.gz").write_bytes(gzip.compress(json.dumps(line).encode()))
    assert objects("p") == ALL_FOUND and overall("p")["object"]["mean_average_precision"] is None


def notes(folder):
    return "\n".join(json.loads((folder / "run/summary.json").read_text())["notes"])


def write_lines(folder, name, shapes, confidence=-1.0):
    features = (
        {"type": "Feature", "properties": {"confidence": confidence}, "geometry": shape.__geo_interface__}
        for shape in geopandas.GeoSeries(shapes, crs=UTM).to_crs(4326)
    )
    text = "".join(f"{json.dumps(feature)}\n" for feature in features).encode()
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)


@pytest.mark.parametrize(
    "where",
    [
        "use <> 'unknown type'",
        "json_extract('{}', '$.type') IS NULL",
        "\"roof type\" = 'flat' -- it's any type",
        "/* by type */ [roof type] = 'flat'",
    ],
)
def test_the_word_type_in_text_asks_for_no_parts(folder, where):
    for kind, shapes in (("building", HOUSES), ("building_part", [SHED])):
        write(
            folder,
            f"o/type={kind}/a.parquet",
            shapes,
            **{"use": ["home"] * len(shapes), "roof type": ["flat"] * len(shapes)},
        )
    assert objects({"path": "o", "where": where}) == ALL_FOUND


@pytest.mark.parametrize("name", ["o/{}/a.parquet", "o/{}.parquet", "o/lisbon_{}s.parquet"])
def test_parts_beside_buildings_are_left_out_without_hive_folders(folder, name):
    write(folder, name.format("building_part"), [SHED])
    assert objects("o", name.format("building_part")) == (1, 0, 0)
    write(folder, name.format("building"), HOUSES)
    assert objects("o") == ALL_FOUND and "building parts" in notes(folder)


@pytest.mark.parametrize(
    "written, name, words",
    [
        ("b.parquet", "b", "holds shapes"),
        ("b.gpkg", "b.download1", "holds shapes"),
        ("b.geojson", "b.txt", "holds shapes"),
        ("b.geojson", "b.geojson.bz2", "unpack it"),
        ("b.parquet", "b.parquet.6eA1bC2f", "unfinished"),
        ("b.shp", "_b", "no .shp file"),
    ],
)
def test_no_shard_drops_out_unseen(folder, written, name, words):
    write(folder, "p/a.parquet", HOUSES[:6])
    write(folder, f"p/{written}", HOUSES[6:]).rename(folder / "p" / name)
    assert words in refusal("p") and objects("p/*.parquet") == (6, 0, 4)
    (folder / "p" / name).rename(folder / "p" / written)
    assert objects("p") == ALL_FOUND and "passed over" not in notes(folder)


def test_format_leaves_out_other_formats_but_no_misnamed_shard(folder):
    write_lines(folder, "p/a.geojsonl", HOUSES[:6]), write_lines(folder, "p/b.json", HOUSES[6:])
    write(folder, "p/c.gpkg", [SHED])
    assert "b.json: it holds shapes" in refusal({"path": "p/*", "format": "geojsonl"})
    (folder / "p/b.json").rename(folder / "p/b.geojsonl")
    assert objects({"path": "p/*", "format": "geojsonl"}) == ALL_FOUND
    assert "c.gpkg: passed over" in notes(folder)


@pytest.mark.parametrize(
    "name, text",
    [
        ("metadata.json", '{"release": 1}'),
        ("item.json", '{"stac_version": "1.1.0", "type": "Feature", "geometry": null}'),
        ("dataset-links.csv", "Location,QuadKey,Url\nA,1,b\n"),
        ("a.csv.gz.bak", "PAR1"),
        ("job.log", "done"),
    ],
)
def test_files_beside_the_shards_are_noted(folder, name, text):
    write_lines(folder, "p/a.csv.gz", HOUSES), (folder / "p" / name).write_text(text)
    assert objects("p") == ALL_FOUND and f"{name}: passed over" in notes(folder)


@pytest.mark.parametrize(
    "name, text", [("b.json", '{"type": "FeatureColl'), ("b.csv", ""), ("c.json", "[1]")]
)
def test_a_broken_shard_is_not_taken_for_metadata(folder, name, text):
    write(folder, "p/a.parquet", HOUSES), write(folder, "p/b.json", [SHED], driver="GeoJSON")
    (folder / "p" / name).write_text(text)
    assert name in refusal("p")


@pytest.mark.parametrize("most_read", [0, 1 << 20])
def test_a_gzip_of_no_text_is_a_shard_without_features(folder, monkeypatch, most_read):
    monkeypatch.setattr(shards, "MOST_READ_BYTES", most_read)
    for number in range(12):
        write_lines(folder, f"p/{number:02}.csv.gz", HOUSES[number - 1 : number])
    assert objects("p") == ALL_FOUND and pixels("p") == (800, 0, 0)
    assert "it is empty" in refusal("p/00.csv.gz")
    (folder / "p/11.csv.gz").write_bytes(gzip.compress(b"")[:-4])
    assert "11.csv.gz: it can't be read" in refusal("p")


def test_shards_with_and_without_microsofts_scores(folder):
    write_lines(folder, "p/a.csv.gz", HOUSES[:6]), write_lines(folder, "p/b.csv.gz", HOUSES[6:], 0.9)
    assert "is -1" in refusal("p") and "`where: confidence >= 0`" in refusal("p")
    assert objects({"path": "p", "where": "confidence >= 0"}) == (4, 0, 6)


@pytest.mark.parametrize("ending", ["parquet", "gpkg", "geojson", "shp"])
@pytest.mark.parametrize("key", ["class", "use"])
def test_a_hive_folder_gives_the_class(folder, cli, ending, key):
    write(folder, "t.gpkg", HOUSES, **{"class": ["house"] * 6 + ["big shed"] * 4})
    write(folder, f"p/{key}=house/a.{ending}", HOUSES[:7])
    write(folder, f"p/{key}=big%20shed/a.{ending}", HOUSES[7:])
    classes, prediction = ["house", "big shed"], {"path": "p"}
    if key != "class":
        config = {"scenes": [{"prediction": "p", "truth": "t.gpkg"}], "classes": classes}
        (folder / "config.yaml").write_text(json.dumps(config))
        status, _, errors = cli("check", "config.yaml")
        assert status and "`class_column`" in errors
        prediction["class_column"] = key
    both = overall(prediction, "t.gpkg", classes=classes, views=["pixel", "object"], pixel={"resolution": 1})
    assert counts(both["object"]) == (9, 1, 1) and counts(both["pixel"]) == (720, 80, 80)


@pytest.mark.parametrize("name", ["a.geojson.xz", "a.tar.gz", "a.7z", "a.shp.gz"])
def test_other_archives_are_to_be_unpacked(folder, name):
    (folder / name).write_bytes(gzip.compress(b"shapes"))
    assert "unpack" in (message := refusal(name)) and "raster" not in message
