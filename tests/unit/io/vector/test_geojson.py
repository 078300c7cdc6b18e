import json

import pytest

from support.vector_reads import areas, header, read, refusal, saved

RING = [[0, 0], [2, 0], [2, 2], [0, 2], [0, 0]]
SQUARE = {"type": "Polygon", "coordinates": [RING]}


def feature(geometry=SQUARE, **properties):
    return {"type": "Feature", "geometry": geometry, "properties": properties or None}


def collection(*features, **members):
    return json.dumps({"type": "FeatureCollection", "features": features, **members}, indent=1)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.GeoJSON", "\ufeff" + collection(feature()).replace("\n", "\r\n")),
        ("a.json", json.dumps(feature())),
        ("a.json", json.dumps(SQUARE)),
        ("a.geojsons", f"\x1e{json.dumps(feature(), indent=1)}\n"),
        ("a.geojson", f"\x1e{json.dumps(feature())}\n"),
        ("a.json", collection(feature(), annotations=[])),
        ("a.geojsonl", json.dumps(feature()) + "\n\n"),
        ("a.json", collection(feature(height=float("nan"), note='a "NaN" \\'))),
        ("a.json", collection(feature({"coordinates": [RING[:-1]], "type": "Polygon"}))),
        ("a.json", collection(feature({"type": "MultiPolygon", "coordinates": [[], [[]], [RING, []]]}))),
    ],
)
def test_ways_of_writing_one_square(tmp_path, name, text):
    path = saved(tmp_path / name, text)
    assert (areas(read(path)), header(path).crs) == ([4], "EPSG:4326")


def test_rings_without_area_are_skipped(tmp_path):
    rings = [RING[1:2], RING[:2], [[0, 0], [1, 1], [2, 2], [0, 0]], RING]
    path = saved(
        tmp_path / "a.json", collection(*(feature(SQUARE | {"coordinates": [ring]}) for ring in rings))
    )
    assert (read(path).ids.tolist(), read(path).skipped.tolist()) == ([3], [0, 1, 2])


def test_a_score_that_only_late_features_have_is_not_overlooked(tmp_path):
    path = saved(tmp_path / "a.json", collection(*[feature()] * 5000, feature(score=1)))
    assert "feature 0 has nothing in the column 'score'" in refusal(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            collection(*[feature()] * 4500, feature({"type": "Polygon", "coordinates": RING})),
            "feature 4500 is",
        ),
        (collection({"properties": {}}), "missing required field `geometry`"),
        ('{"buildings": []}', "neither GeoJSON"),
        (" \n", "not valid JSON"),
        ('{"features": ' + "[" * 100_000, "not valid JSON"),
        (collection(feature(), crs={"type": "link"}), "`crs`"),
    ],
    ids=range(6),
)
def test_malformed_files_name_the_cause(tmp_path, text, cause):
    assert cause in refusal(saved(tmp_path / "a.json", text))


def test_other_encodings_are_named(tmp_path):
    text = collection(feature(name="X")).replace("X", "é")
    for encoding in ("utf-16", "cp1252"):
        assert "not UTF-8" in refusal(saved(tmp_path / f"{encoding}.json", text, encoding))


def test_ventura_needs_its_crs_said_and_its_parts_split(shared_data):
    path = shared_data / "ventura" / "ventura_class_801.geojson"
    assert "`crs: EPSG:3857`" in refusal(path)
    assert len(read(path, crs="EPSG:3857", explode=True)) == 249 + 72
