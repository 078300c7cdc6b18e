"""Pascal VOC and YOLO, which hold one image's boxes."""

import pytest

from scenescore.geometry.grid import Georef, Grid
from scenescore.io.vector import limits
from support.factories import METRE_GRID, UTM, pixel_box
from support.vector_reads import header, read, refusal, saved

IMAGE = Grid(100, 200, Georef(UTM, tuple(METRE_GRID)[:6]))
BOX = "<bndbox><xmin>10</xmin><ymin> 20 </ymin><xmax>30.0</xmax><ymax>60</ymax></bndbox>"
ROOF = f"<part><name>roof</name>{BOX.replace('0', '1')}</part>"
HOUSE = f"<object><name>maison é</name><difficult>1</difficult>{ROOF}{BOX}</object>"


def voc(objects):
    return f"<annotation>\r\n<size><width>200</width><height>100</height></size>{objects}</annotation>"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_voc_boxes_are_as_written_and_placed_by_the_image(tmp_path, encoding):
    path = saved(tmp_path / "a.xml", voc(f"{HOUSE}<Object><Name>007</Name>{BOX}</Object>"), encoding)
    features = read(path)
    assert features.shapes.bounds.tolist() == [[10, 20, 30, 60]] * 2
    assert (features.labels.tolist(), features.difficult.tolist()) == (["maison é", "007"], [True, False])
    assert (header(path).image_sizes, header(path).class_names) == ({None: (100, 200)}, ("maison é", "007"))
    assert read(path, image=IMAGE, georef=Georef(UTM)).shapes.extent == pixel_box(10, 20, 30, 60).bounds
    assert "`image`" in refusal(path, georef=Georef(UTM))


@pytest.mark.parametrize(("name", "text"), [("a.xml", voc("")), ("a.txt", ""), ("a.txt", "\r\n")])
def test_an_image_may_have_no_objects(tmp_path, name, text):
    assert len(read(saved(tmp_path / name, text), georef=IMAGE.georef, score_column="score")) == 0


def test_yolo_boxes_are_shares_of_the_image(tmp_path):
    path = saved(tmp_path / "a.txt", "\ufeff1.0 0.25 0.5 0.125 0.25 0.9\r\n\r\n0\t0.75 0.5 0.5 1 1e-1\r\n")
    features = read(path, image=IMAGE, class_ids=(("0", "house"),))
    assert features.shapes.bounds.tolist() == [[37.5, 37.5, 62.5, 62.5], [100, 0, 200, 100]]
    assert (features.labels.tolist(), features.scores.tolist()) == (["1", "house"], [0.9, 0.1])
    assert read(path, image=IMAGE, bounds=(150, 0, 160, 10)).ids.tolist() == [1]
    assert "`image`" in refusal(path)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.xml", "", "0 bytes"),
        ("a.xml", voc(HOUSE)[:-20], "not valid XML"),
        ("a.xml", "<annotations><image/></annotations>", "<annotations>"),
        ("a.xml", voc("<object><name>a</name></object>"), "no <bndbox>"),
        ("a.xml", voc(f"<objects>{HOUSE}</objects>"), "not in <object>"),
        ("a.xml", voc(HOUSE.replace("<difficult>1", "<difficult>very")), "'very'"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY e "x">]><annotation>&e;</annotation>', "entities"),
        ("a.txt", "0 0.5 0.5 0.1 0.1 0.9\n\n0 0.5 0.5 0.1 0.1", "line 3 has 5 values"),
        ("a.txt", "0 50 50 10 10", "from 0 to 1"),
        ("a.txt", "0 0,5 0,5 0,1 0,1", "'0,5'"),
    ],
)
def test_faults_are_named(tmp_path, name, text, cause):
    assert cause in refusal(saved(tmp_path / name, text), image=IMAGE)


@pytest.mark.parametrize("name", ["a.xml", "a.txt"])
def test_an_oversized_annotation_is_refused_unread(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(limits.MAX_ANNOTATION_BYTES + 1)
    assert "the limit" in refusal(tmp_path / name)
