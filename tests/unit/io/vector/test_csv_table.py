import pytest

from support.factories import UTM
from support.vector_reads import areas, header, read, refusal, saved

SPACENET = """ImageId,BuildingId,PolygonWKT_Pix,PolygonWKT_Geo,Confidence
007,1,"POLYGON ((0 0 0,4 0 0,4 4 0,0 0 0))","POLYGON ((0 0 0,1 0 0,1 1 0,0 0 0))",0.5
no,-1,POLYGON EMPTY,POLYGON EMPTY,
"""


@pytest.mark.parametrize(
    "text",
    [
        SPACENET,
        "\ufeff" + SPACENET.replace("\n", "\r\n"),
        SPACENET.replace("\n", "\r"),
        "\n,,,,\n" + SPACENET.replace("\n", "\n\n,,,,\n"),
        SPACENET.lower(),
        SPACENET.replace(",", ";").replace("0;4", "0,4").replace("0;1", "0,1").replace("0;0", "0,0"),
    ],
    ids=["plain", "windows", "mac", "blank rows", "lower case", "semicolons"],
)
def test_spacenet_as_spreadsheets_save_it(tmp_path, text):
    path = saved(tmp_path / "a.csv", text)
    described, features = header(path), read(path, scene="007")
    assert (described.scene_names, described.in_pixels, described.crs) == (("007", "no"), True, None)
    assert (areas(features), features.scores.tolist()) == ([8], [0.5])
    assert len(read(path, scene="no")) == len(read(path).skipped) == 0


def test_spacenet_on_the_map_is_in_longitude_and_latitude(tmp_path):
    described = header(saved(tmp_path / "a.csv", SPACENET), geometry_column="PolygonWKT_Geo")
    assert (described.crs, described.in_pixels, described.extent) == ("EPSG:4326", False, (0, 0, 1, 1))


def test_open_buildings_is_in_longitude_and_latitude(tmp_path):
    text = "latitude,longitude,area_in_meters,confidence,geometry,full_plus_code\n"
    text += '5,9,1,0.8,"POLYGON((9 5, 10 5, 10 6, 9 5))",6FQ\n'
    described = header(saved(tmp_path / "a.csv", text))
    assert (described.crs, described.has_scores, described.scene_names) == ("EPSG:4326", True, None)


def test_boxes_are_in_pixels_unless_a_crs_is_given(tmp_path):
    text = "filename, Y_Min, X_Min, Y_Max, X_Max, class\nimg/a.png, 2, 1, 8, 5, house\nimg/b.png,,,,,\n"
    path = saved(tmp_path / "a.csv", text)
    assert read(path).shapes.bounds.tolist() == [[1, 2, 5, 8]]
    assert header(path).scene_aliases == {"a": "img/a.png", "b": "img/b.png"}
    assert header(path).in_pixels and header(path).box_format and not header(path, crs=UTM).in_pixels


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,1,2,3,4\nxmin,ymin,xmax,ymax\n1,2,3,4", "names no column"),
        ("xmin;ymin;xmax;ymax\n1;2;1,234;4", "'1,234' in the column 'xmax', where ',' may mark"),
        ("xmin;ymin;xmax;ymax\n1,5;2;1.234;4", "'1.234' in the column 'xmax', where '.' may mark"),
        ('xmin,ymin,xmax,ymax\n1.5,2,"1,234",4', "decimals or thousands"),
        ("image,xmin,ymin,xmax,ymax\na,1,2,3,4\nTotal,1,2,3,4", "row of totals"),
        ("xmin,ymin,xmax,ymax\n1,2,,4", "nothing in the column 'xmax'"),
        ("xmin,ymin,xmax,ymax\n1,2,3", "3 cells under 4"),
        ("xmin,ymin,xmax,ymax\n5,2,3,4", "negative width"),
        ("xmin,ymin,xmax,ymax,ymax\n1,2,3,4,5", "two columns"),
        ("wkt\nPOLYGON ((0 0, 1 0, 1 1, 0 0))", "double quotes"),
        ("wkt\nsquare", "is not WKT: 'square'"),
        ('wkt\n"POLYGON ((0 0, nan 0, 1 1, 0 0))"', "not a number"),
        ('wkt\n"CURVEPOLYGON (CIRCULARSTRING (0 0, 2 0, 0 0))"', "curve"),
        ("\n", "it is empty"),
    ],
)
def test_faults_are_named(tmp_path, text, cause):
    assert cause in refusal(saved(tmp_path / "a.csv", text))


@pytest.mark.parametrize("top", ["", "sep=;\n", "Detections, 2024;;;;\n\nmodel 7\n"])
def test_decimal_commas_and_lines_above_the_names(tmp_path, top):
    path = saved(
        tmp_path / "a.csv", top + "xmin;ymin;xmax;ymax;score;h\n1,125;2;3,5;4;0,75;2,5\n1;2;3;4;1;1,5\n"
    )
    features = read(path, where="h > 2")
    assert (features.shapes.bounds.tolist(), features.scores.tolist()) == ([[1.125, 2, 3.5, 4]], [0.75])


def test_utf16_is_named(tmp_path):
    assert "not UTF-8" in refusal(saved(tmp_path / "a.csv", SPACENET, "utf-16"))
