"""Microsoft's and Google's files, and the fast readers of large text files against the general ones."""

import gzip
import json

import numpy as np
import pytest
import shapely

from scenescore.geometry.geos import to_geos
from scenescore.geometry.polygons import starts_of
from scenescore.io.vector import geojson_lines, indexed, text_files
from scenescore.io.vector.text_shapes import geojson_shapes, wkt_shapes
from support.vector_reads import header, read, refusal

HOUSES = [shapely.box(8 + i / 7e3, 41, 8 + (i + 0.5) / 7e3, 41.0001) for i in range(4500)]
YARD = shapely.box(-1e-7, 0, 10, 1e22).difference(shapely.box(1, 1, 2, 2 + 1 / 3))
SHAPES = [HOUSES[1], YARD, shapely.MultiPolygon([YARD, shapely.box(-9, -9, -8, -8)]), HOUSES[2]]


@pytest.fixture(params=["whole", "streamed"])
def either_way(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(indexed, "MOST_LOADED", 1)
        monkeypatch.setattr(text_files, "BLOCK_BYTES", 20_000)
        monkeypatch.setattr(geojson_lines, "_SAMPLED_LINES", 20)


def packed(path, lines):
    path.write_bytes(gzip.compress("".join(f"{line}\n" for line in lines).encode(), 1))
    return path


def feature(shape, **properties):
    return json.dumps(
        {"type": "Feature", "properties": properties, "geometry": shape and shape.__geo_interface__}
    )


def open_buildings(shape, confidence=0.75):
    return f'41.00005,8.00003,66.5,{confidence},"{shape.wkt}",8FHC2222+22XV'


def from_wkt(texts):
    return wkt_shapes(
        np.frombuffer("".join(texts).encode(), np.uint8), starts_of(np.array([*map(len, texts)]))
    )


def test_the_kernels_give_every_digit_that_geos_and_json_do():
    texts = [shapely.to_wkt(shape, rounding_precision=-1) for shape in SHAPES]
    assert shapely.equals_exact(to_geos(from_wkt(texts)), shapely.from_wkt(texts)).all()
    shapes, _ = geojson_shapes(np.frombuffer("\n".join(map(feature, SHAPES)).encode(), np.uint8))
    assert shapely.equals_exact(to_geos(shapes), SHAPES).all()


@pytest.mark.parametrize(
    "rings",
    [
        " EMPTY", " Z ((0 0 1,1 0 1,1 1 1,0 0 1))", "((0 0 1,1 0 1,1 1 1,0 0 1))", "((0 0,1 0,1 1,0 0)",
        "((0 0,1 0,1 1,0 0)) x", "((0 0,1,1 1,0 0))", "((0 0,1 0,,1 1,0 0))", "((0 0,1-2 0,1 1,0 0))",
        "(((0 0,1 0,1 1,0 0)))", "((0 0,1 0))", "((0 0,1 0,1 1,0 0)(0 0,1 0,1 1,0 0))", "(())",
    ],
)  # fmt: skip
def test_the_kernel_leaves_all_but_plain_polygons_to_geos(rings):
    assert from_wkt([f"POLYGON{rings}"]) is None


def test_an_unknown_confidence_everywhere_is_no_score(tmp_path, either_way):
    path = packed(tmp_path / "a.csv.gz", [feature(s, height=-1.0, confidence=-1.0) for s in HOUSES[:300]])
    features = read(path)
    assert features.scores is None and not header(path).has_scores
    assert (features.shapes.bounds == shapely.bounds(HOUSES[:300])).all()


@pytest.mark.parametrize("first, last", [(-1, 0.9), (0.9, -1)])
def test_an_unknown_confidence_beside_real_ones_stops(tmp_path, either_way, first, last):
    lines = [feature(shape, confidence=first) for shape in HOUSES[:299]] + [
        feature(HOUSES[299], confidence=last)
    ]
    path = packed(tmp_path / "a.csv.gz", lines)
    assert "no score" in refusal(path) and "`score_column: none`" in refusal(path)
    assert len(read(path, score_column="none")) == 300
    assert read(path, scale=1).scores[-1] == last
    assert set(read(path, where="confidence >= 0").scores) == {0.9}


@pytest.mark.parametrize(
    "odd",
    [
        feature(shapely.force_3d(HOUSES[0]), score=1, use="shed"),
        feature(HOUSES[0], score="1", use="shed"),
        feature(HOUSES[0], score=1, use="shed", coordinates=[[[0, 0], [1, 0], [1, 1], [0, 0]]]),
        feature(shapely.GeometryCollection([HOUSES[0]]), score=1, use="shed", height=float("nan")),
        "\r\n" + feature(HOUSES[0], score=1, use="shed") + "\r",
    ],
)
def test_an_odd_line_among_plain_ones(tmp_path, either_way, odd):
    lines = [feature(shape, score=0.5) for shape in HOUSES[1:300]]
    path = packed(tmp_path / "a.geojsonl.gz", [*lines[:150], odd, feature(None, score=0), *lines[150:]])
    features = read(path)
    assert (features.ids[-1], features.skipped.tolist(), features.scores.sum()) == (300, [151], 150.5)
    assert (features.shapes.bounds[150] == HOUSES[0].bounds).all()
    assert read(path, where="use = 'shed'").ids.tolist() == [150]


def test_scores_that_begin_late_are_not_passed_over(tmp_path, either_way):
    path = packed(tmp_path / "a.geojsonl.gz", [*map(feature, HOUSES[:299]), feature(HOUSES[299], score=0.5)])
    assert "'score'" in refusal(path)


@pytest.mark.parametrize(
    "heading", [[], ["latitude,longitude,area_in_meters,confidence,geometry,full_plus_code"]]
)
@pytest.mark.parametrize("odd", ["", ",,,,,", open_buildings(HOUSES[0], ' "0,25"').replace(",8F", ", 8F")])
def test_open_buildings_with_and_without_names(tmp_path, either_way, heading, odd):
    rows = list(map(open_buildings, HOUSES))
    path = packed(tmp_path / "470d_buildings.csv.gz", [*heading, *rows[:4000], odd, *rows[4000:]])
    features = read(path, where="area_in_meters > 60 AND confidence > 0.5")
    assert header(path).crs == "EPSG:4326" and set(features.scores) == {0.75}
    assert (features.shapes.bounds == shapely.bounds(shapely.from_wkt([s.wkt for s in HOUSES]))).all()
    assert features.ids[-1] == len(HOUSES) - 1 + ("POLYGON" in odd)


@pytest.mark.parametrize("line", [open_buildings, feature])
def test_a_stream_that_is_cut_short_is_refused(tmp_path, either_way, line):
    path = packed(tmp_path / "a.csv.gz", map(line, HOUSES))
    path.write_bytes(path.read_bytes()[:-200])
    assert "can't be read" in refusal(path)


def test_a_spoilt_first_row_without_names_is_not_taken_for_a_title(tmp_path):
    rows = [open_buildings(house) for house in HOUSES[:3]]
    assert len(read(packed(tmp_path / "a.csv.gz", [f"{row}," for row in rows]))) == 3
    assert "feature 0 is not WKT" in refusal(
        packed(tmp_path / "b.csv.gz", [rows[0].replace("POLY", "?"), *rows])
    )
    assert "names no column" in refusal(packed(tmp_path / "c.csv.gz", ["41.1,8.1,66.5,0.75,?,?", *rows]))
