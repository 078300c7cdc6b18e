"""Files that could be misread give the right features, or a message whose advice does."""

import json
import re
import shutil

import geopandas
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import pytest
import rasterio.features
import shapely
import yaml

from scenescore.config.schema import InMemory
from scenescore.geometry.crs import same_crs
from scenescore.geometry.grid import Georef, Grid
from scenescore.io.vector import indexed
from support.factories import METRE_GRID, UTM, pixel_box, write_vector
from support.vector_reads import areas, header, read, refusal, saved

TABLES = ["geojson", "gpkg", "shp", "fgb", "parquet", "csv", "memory"]
HOUSES = [pixel_box(10 * n, 0, 10 * n + n + 1, 1) for n in range(3)]  # of areas 1, 2 and 3
IMAGE = Grid(100, 100, Georef(None))


@pytest.fixture
def write(tmp_path):
    def keys(ending, shapes=HOUSES, **columns):
        table, path = (
            geopandas.GeoDataFrame(columns, geometry=list(shapes), crs=UTM),
            tmp_path / f"a.{ending}",
        )
        if ending == "memory":
            return {"path": "table", "data": InMemory(table)}
        if ending == "csv":
            table.to_csv(path, index=False)
            return {"path": path, "crs": UTM}
        return {"path": write_vector(path, shapes, **columns)}

    return keys


def advice(**keys):
    """The keys with each setting that the refusal offers."""
    return [keys | yaml.safe_load(setting) for setting in re.findall(r"`(\w+: [^`]+)`", refusal(**keys))]


def polygonized(mask):
    found = list(rasterio.features.shapes(mask, transform=METRE_GRID))
    return [shapely.geometry.shape(shape) for shape, _ in found], [int(value) for _, value in found]


def huts(count):
    """A mask of count × count buildings of one pixel."""
    mask = np.zeros((2 * count + 1, 2 * count + 1), np.uint8)
    mask[1::2, 1::2] = 1
    return mask


@pytest.mark.parametrize("ending", TABLES)
def test_where_keeps_leading_zeros_and_still_compares_numbers(write, ending):
    keys = write(ending, code=["06001", "41005", "9"], floors=["03", "10", None])
    for where, expected in {
        "substr(code, 1, 2) <> '06'": [2, 3],
        "length(code) = 5": [1, 2],
        "'06001' = code": [1],
        "coalesce(code, '') IN ('06001', '9')": [1, 3],
        "CASE code WHEN '41005' THEN 1 END": [2],
        "code = 6001": [1],
        "floors != '' AND floors > 4": [2],
        "coalesce(floors, 0) < 4": [1, 3],
        "floors * 2 = 6 OR 'floors' = ''": [1],
    }.items():
        assert sorted(areas(read(**keys, where=where))) == expected, where


@pytest.mark.parametrize("ending", ["geojson", "gpkg", "fgb", "parquet", "csv", "memory"])
@pytest.mark.parametrize("wrap", [lambda line: line, lambda line: shapely.MultiLineString([line])])
def test_a_closed_line_among_polygons_is_not_dropped_unasked(write, ending, wrap):
    keys = write(ending, [HOUSES[0], wrap(shapely.LineString(HOUSES[1].exterior))], use=["house", "fence"])
    assert "closed line" in refusal(**keys)
    assert areas(read(**keys, where="use = 'house'")) == [1]


@pytest.mark.parametrize("ending", TABLES)
@pytest.mark.parametrize("name", ["prob", "pred_score", "ConfScore", "probabilit"])
def test_a_column_that_looks_like_scores_is_named(write, ending, name):
    used, unused = advice(**write(ending, **{name: [0.1, 0.2, 0.3]}))
    assert sorted(read(**used).scores) == [0.1, 0.2, 0.3]
    assert (header(**used).score_column, read(**unused).scores) == (name, None)


def test_other_columns_are_not_taken_for_scores(write):
    assert read(**write("gpkg", problem=[1, 2, 3], conf_level=["high", "low", None])).scores is None


@pytest.mark.parametrize("ending", TABLES)
def test_minus_one_is_no_score(write, ending):
    unscored, logits = advice(**write(ending, confidence=[-1, 0.9, 0.9]))
    assert (read(**unscored).scores, min(read(**logits).scores)) == (None, -1)


@pytest.mark.parametrize("ending", TABLES)
@pytest.mark.parametrize(
    ("column", "names"), [("tile", ["a", "b", "a"]), ("src", ["a.tif", "b.tif", "a.tif"])]
)
def test_a_table_without_a_crs_may_hold_several_images(write, ending, column, names):
    keys = write(ending, image_size=[1, 2, 3], **{column: names})
    assert len(read(**keys)) == 3
    keys["crs"] = "none"
    several, single = advice(**keys)
    assert sorted(areas(read(**several, scene=names[0]))) == [1, 3]
    assert len(read(**single)) == 3
    assert areas(read(**keys, where=f"{column} = '{names[1]}'")) == [2]


@pytest.mark.parametrize("ending", TABLES)
@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("column", ["DN", "class"])
def test_the_background_of_a_polygonized_mask_is_recognised(write, ending, count, column):
    shapes, values = polygonized(huts(count))
    without, kept = advice(**write(ending, shapes, **{column: values}))
    assert areas(read(**without)) == [1] * count**2
    assert len(read(**kept)) == count**2 + 1


def test_a_background_without_columns_or_without_buildings_is_recognised(write):
    assert "background" in refusal(**write("geojson", polygonized(huts(2))[0]))
    assert len(read(**advice(**write("gpkg", HOUSES[:1], raster_val=[0.0]))[0])) == 0


@pytest.mark.parametrize("ending", ["gpkg", "fgb", "parquet"])
def test_a_background_is_recognised_in_a_file_read_by_box(write, monkeypatch, ending):
    monkeypatch.setattr(indexed, "MOST_LOADED", 10)
    keys = write(ending, polygonized(huts(33))[0])
    assert "background" in refusal(**keys, bounds=pixel_box(0, 0, 5, 5).bounds)


def test_a_building_in_a_courtyard_is_no_background(write):
    atrium = pixel_box(4, 4, 6, 6)
    palace = pixel_box(0, 0, 10, 10) - atrium
    assert len(read(**write("geojson", [palace, atrium, pixel_box(11, 0, 13, 2)]))) == 3


def voc_object(*boxes):
    sides = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    return (
        f"<object><name>a</name>{''.join(f'<bndbox>{sides.format(*box)}</bndbox>' for box in boxes)}</object>"
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "image,xmin,ymin,xmax,ymax,score\nb.png,0,0,0,0,\n"),
        ("a.csv", "image,xmin,ymin,xmax,ymax,score\nb.png,-1,-1,-1,-1,-1\n"),
        ("a.csv", 'ImageId,PolygonWKT_Pix\nb,"POLYGON ((0 0, 0 0, 0 0, 0 0))"\n'),
        ("a.csv", "ImageId,BuildingId,PolygonWKT_Pix\nb,-1,\nc,-1,-1\n"),
        ("a.txt", "0 0 0 0 0\n"),
        ("a.xml", f"<annotation>{voc_object([0] * 4)}</annotation>"),
        ("a.json", json.dumps([{"image_id": 1, "category_id": 1, "bbox": [0] * 4, "score": 0}])),
    ],
)
def test_a_row_that_marks_an_empty_image_is_no_object(tmp_path, name, text):
    path = saved(tmp_path / name, text)
    features = read(path, image=IMAGE)
    assert (len(features), len(features.skipped), header(path).rows > 0) == (0, 0, True)


@pytest.mark.parametrize(
    "body",
    [
        voc_object([1, 1, 2, 2], [3, 3, 4, 4]),
        voc_object([1, 1, 2, 2]) + f"<more>{voc_object([3, 3, 4, 4])}</more>",
        "<objects><object><points><point>1,2</point></points></object></objects>",
        '<image><box xtl="1" ytl="1" xbr="2" ybr="2"/></image>',
    ],
)
def test_xml_shapes_outside_vocs_layout_are_refused(tmp_path, body):
    assert "one <bndbox> in each" in refusal(saved(tmp_path / "a.xml", f"<annotation>{body}</annotation>"))


def test_a_yolo_score_in_second_place_is_recognised(tmp_path):
    second, last = advice(path=saved(tmp_path / "a.txt", "0 0.95 0.5 0.75 0.25 0.25\n"), image=IMAGE)
    assert read(**second).shapes.bounds.tolist() == [[37.5, 62.5, 62.5, 87.5]]
    assert (read(**second).scores.tolist(), read(**last).scores.tolist()) == ([0.95], [0.25])


def test_a_faint_yolo_box_may_hang_over_the_edge(tmp_path):
    assert read(saved(tmp_path / "a.txt", "0 0.99 0.5 0.1 0.1 0.05\n"), image=IMAGE).scores.tolist() == [0.05]


def test_yolo_track_ids_and_other_orders_are_recognised(tmp_path):
    path = saved(tmp_path / "a.txt", "0 0.5 0.5 0.1 0.1 1\n0 0.2 0.2 0.1 0.1 2\n")
    tracks, scores = advice(path=path, image=IMAGE)
    assert (read(**tracks).scores, read(**scores).scores.tolist()) == (None, [1, 2])
    assert "no class" in refusal(saved(tmp_path / "b.txt", "0.5 0.5 0.1 0.1 0.9 0\n"), image=IMAGE)


def test_coco_keys_that_coco_does_not_define(tmp_path):
    found = {"image_id": 2, "file_name": "val/0001.png", "category_id": 1, "bbox": [1, 1, 2, 2]}
    path = saved(tmp_path / "a.json", json.dumps([found | {"confidence": 0.5}]))
    assert (read(path).scores.tolist(), header(path).scene_aliases) == ([0.5], {"0001": "2"})
    path = saved(tmp_path / "b.json", json.dumps([found | {"prob": 0.5}]))
    assert read(**advice(path=path)[0]).scores.tolist() == [0.5]
    path = saved(tmp_path / "c.json", json.dumps({"annotations": [], "predictions": [found]}))
    assert "under another key" in refusal(path)


def test_a_coco_box_of_zeros_beside_an_outline_is_the_outlines_box(tmp_path):
    found = {"image_id": 1, "bbox": [0] * 4, "segmentation": [[1, 1, 3, 1, 3, 4]]}
    assert areas(read(saved(tmp_path / "a.json", json.dumps([found])), geometry_column="bbox")) == [6]


@pytest.mark.parametrize("stale", [[".dbf"], [".shx"], [".dbf", ".shx"]])
def test_a_shapefile_with_pieces_of_an_earlier_export_is_refused(tmp_path, stale):
    write_vector(tmp_path / "old.shp", HOUSES[:2])
    path = write_vector(tmp_path / "new.shp", HOUSES)
    for ending in stale:
        shutil.copy(tmp_path / f"old{ending}", tmp_path / f"new{ending}")
    assert "export the Shapefile again" in refusal(path)


@pytest.mark.skipif(int(pa.__version__.split(".")[0]) < 21, reason="Arrow 21 brought the GEOMETRY type")
@pytest.mark.parametrize("crs", [UTM, pyproj.CRS(UTM).to_json_dict()], ids=["code", "projjson"])
def test_parquets_geometry_type_states_the_crs(tmp_path, crs):
    class Wkb(pa.ExtensionType):
        def __arrow_ext_serialize__(self):
            return json.dumps({"crs": crs}).encode()

        @classmethod
        def __arrow_ext_deserialize__(cls, storage, _):
            return cls(storage, "geoarrow.wkb")

    column = Wkb(pa.binary(), "geoarrow.wkb").wrap_array(pa.array(shapely.to_wkb(HOUSES).tolist()))
    pq.write_table(pa.table({"outline": column}), path := tmp_path / "a.parquet", store_schema=False)
    assert same_crs(header(path).crs, UTM)
    assert areas(read(path)) == [1, 2, 3]


@pytest.mark.parametrize(
    "stated", [{"bbox": None, "covering": None}, {"bbox": [0, 0, 1, 1], "covering": None}, {}]
)
def test_null_or_stale_bounds_in_geoparquet_hide_nothing(tmp_path, monkeypatch, stated):
    monkeypatch.setattr(indexed, "MOST_LOADED", 1)
    geopandas.GeoDataFrame(geometry=HOUSES, crs=UTM).to_parquet(
        tmp_path / "a.parquet", write_covering_bbox=True
    )
    table = pq.read_table(tmp_path / "a.parquet")
    geo = json.loads(table.schema.metadata[b"geo"])
    geo["columns"]["geometry"] |= stated
    stale = pa.array([{"xmin": 0.0, "ymin": 0.0, "xmax": 1.0, "ymax": 1.0}] * 3)
    table = table.drop_columns("bbox").append_column("bbox", stale)
    pq.write_table(table.replace_schema_metadata({"geo": json.dumps(geo)}), path := tmp_path / "b.parquet")
    assert header(path).extent == tuple(shapely.total_bounds(HOUSES))
    assert areas(read(path, bounds=HOUSES[1].bounds)) == [2]
