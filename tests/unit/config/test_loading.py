import pytest

from scenescore import Config, InputError
from scenescore.config.loading import load_config

SCENE = "scenes:\n  - prediction: p.tif\n    truth: t.gpkg\n"


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, *settings, encoding="utf-8"):
        (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "c.yaml", settings)

    return write_and_load


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_like_a_clean_one(load, encoding):
    text = SCENE.replace("p.tif", "données été/p.tif")
    saved = text.replace("\n", "\r\n\r\n").replace("/", "\\")
    assert load(saved, encoding=encoding) == load(text)


def test_ids_and_tags_stay_as_written(load):
    [scene] = load(SCENE + "    id: 007\n    tags: {country: no, day: 2020-01-02, v: 1.10}\n").scenes
    assert (scene.id, scene.tags) == ("007", {"country": "no", "day": "2020-01-02", "v": "1.10"})


def test_paths_start_at_the_config(load, tmp_path):
    config = load(SCENE.replace("t.gpkg", "../t.gpkg") + "    image: s3://bucket/i.tif\noutput: out\n")
    [scene] = config.scenes
    paths = [scene.prediction.path, scene.truth.path, scene.image.path, config.output]
    assert paths == [
        str(tmp_path / "p.tif"),
        str(tmp_path.parent / "t.gpkg"),
        "s3://bucket/i.tif",
        str(tmp_path / "out"),
    ]


def test_settings_reach_into_lists_and_short_forms_but_not_through_aliases(load):
    text = "scenes:\n  - &one {prediction: p.tif, truth: t.gpkg}\n  - *one\n  - {<<: *one, id: c}\n"
    config = load(text, "scenes.1.prediction.band=2", "pixel.thresholds=[0.3, 1e-2]", "report=false")
    assert [scene.prediction.band for scene in config.scenes] == [None, (2,), None]
    assert (config.pixel.thresholds, config.report, config.scenes[2].id) == ((0.3, 0.01), False, "c")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SCENE + "pixel: {treshold: 0.5}", "`pixel.treshold` is not a key.*did you mean `thresholds`"),
        (SCENE + "    truth: u.gpkg", "line 4.*`truth` appears twice"),
        (SCENE.replace("t.gpkg", ""), "background: true"),
        (SCENE.replace("p.tif", "{path: p.tif, bands: 2}"), "scenes.0.prediction.bands.*did you mean `band`"),
        (SCENE + "tiles: {size: 0}", "`tiles.size` can't be '0'"),
        (SCENE + "tiles: {size: 99999}", "16384"),
        (SCENE + "views: [pixels]", "`pixel`, `object`"),
        (SCENE + "object: {roc: true}", "no ROC"),
        (SCENE + "output: !!python/object/apply:os.getcwd []", "tag .* is not read"),
        (SCENE.replace("p.tif", "{id}.tif"), "quotes"),
        (SCENE + "\treport: false", "line 4.*spaces"),
        ("", "holds no keys"),
        ("scenes: &a [*a]", "aliases expand"),
        (
            "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40)),
            "aliases expand",
        ),
        ("scenes: " + "[" * 5000, "nests past"),
    ],
    ids=range(15),
)
def test_a_wrong_config_names_its_file_and_cause(load, text, message):
    with pytest.raises(InputError, match=f"(?s)c.yaml.*{message}"):
        load(text)


def test_another_encoding_is_named(load):
    with pytest.raises(InputError, match="save it as UTF-8"):
        load(SCENE + "    id: Yaoundé\n", encoding="cp1252")


def test_settings_change_a_config_object_as_they_do_its_keys():
    keys = {"scenes": [{"prediction": "p.tif", "truth": "t.gpkg"}], "pixel": {"tolerance": 2}}
    settings = ["pixel.thresholds=[0.3]", "scenes.0.truth.layer=houses"]
    changed = load_config(Config(**keys), settings)
    assert changed == load_config(keys, settings)
    assert (changed.pixel.thresholds, changed.pixel.tolerance) == ((0.3,), 2)
    assert changed.scenes[0].truth.layer == "houses"
    assert "object" not in changed.model_fields_set
