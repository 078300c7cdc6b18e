"""Rules that hold for every format that GeoPandas writes."""

import subprocess
import sys
import zipfile
from pathlib import Path

import geopandas
import numpy as np
import pytest
import shapely

from scenescore.config.schema import InMemory, Regions, Source
from scenescore.geometry.crs import same_crs
from scenescore.geometry.geos import to_geos
from scenescore.geometry.grid import Georef
from scenescore.io.vector import is_vector, read_features
from scenescore.io.vector.vector import Vector
from support.factories import UTM, pixel_box, write_vector
from support.vector_reads import areas, header, read, refusal

FORMATS = [
    "geojson",
    "json",
    "gpkg",
    "shp",
    "zip",
    "fgb",
    "parquet",
    "arrow.parquet",
    "csv",
    "csv.gz",
    "memory",
]
MIXED = ["geojson", "gpkg", "parquet", "csv", "memory"]  # these can hold several kinds of geometry
COURTYARD = pixel_box(0, 0, 10, 10) - pixel_box(2, 2, 4, 4)
SHAPES = [COURTYARD, pixel_box(20, 0, 22, 2) | pixel_box(30, 0, 33, 3), pixel_box(40, 0, 41, 1)]


@pytest.fixture
def write(tmp_path):
    """Gives the keys of a source."""

    def keys(ending, shapes=SHAPES, **columns):
        path = tmp_path / f"Île d'Orléans #1 100%.{ending}"
        table = geopandas.GeoDataFrame(columns, geometry=list(shapes), crs=UTM)
        if ending == "memory":
            return {"path": "truth", "data": InMemory(table)}
        if ending.startswith("csv"):
            table.to_csv(path, index=False)
            return {"path": path, "crs": UTM}
        if ending.endswith("parquet"):
            table.to_parquet(path, geometry_encoding="geoarrow" if "arrow" in ending else "WKB")
        elif ending == "zip":
            table.to_file(tmp_path / "houses.shp")
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr("__MACOSX/export/._houses.shp", "")
                for piece in tmp_path.glob("houses.*"):
                    archive.write(piece, f"export/{piece.name}")
        else:
            table.to_file(path, **({"SPATIAL_INDEX": "NO"} if ending == "fgb" else {}))
        return {"path": path}

    return keys


@pytest.mark.parametrize("ending", FORMATS)
def test_shapes_scores_and_classes_arrive_in_file_order(write, ending):
    keys = write(ending, shapely.force_3d(SHAPES, 5), Confidence=[0.25, 0.7, 1], CLASS=[1.0, 2.0, 2.5])
    assert is_vector(Source(**keys))
    features, described = read(**keys), header(**keys)
    assert shapely.equals(to_geos(features.shapes), SHAPES).all()
    assert features.scores.tolist() == [0.25, 0.7, 1]
    assert features.labels.tolist() == ["1", "2", "2.5"]
    assert not features.repaired.any()
    assert (described.count, described.has_scores, described.in_pixels) == (3, True, False)
    assert described.extent == tuple(shapely.total_bounds(SHAPES))
    assert same_crs(described.crs, UTM)


@pytest.mark.parametrize("ending", FORMATS)
def test_where_means_the_same_in_every_format(write, ending):
    keys = write(ending, status=["built", "l'été", None], floors=[2, 10, 3], plot=["007", "7", "70"])
    assert areas(read(**keys, where="plot = '007'")) == areas(read(**keys, where="plot LIKE '0%'")) == [96]
    assert areas(read(**keys, where="Status = 'l''été' OR status IS NULL")) == [13, 1]
    assert areas(read(**keys, where='"floors" > 2.5 AND floors IN (2, 10)')) == [13]
    for misspelt in ("statsu = 'built'", "\"statsu\" = 'built'"):
        assert "no such column: statsu" in refusal(**keys, where=misspelt)
    assert "`where" in refusal(**keys, where="1); DROP TABLE features; --")


@pytest.mark.parametrize("ending", FORMATS)
def test_exploded_parts_keep_their_values_and_have_ids_of_their_own(write, ending):
    features = read(**write(ending, score=[0.1, 0.2, 0.3]), explode=True)
    assert sorted(zip(features.scores, areas(features), strict=True)) == [
        (0.1, 96),
        (0.2, 4),
        (0.2, 9),
        (0.3, 1),
    ]
    assert (np.diff(features.ids) > 0).all()


@pytest.mark.parametrize("ending", FORMATS)
@pytest.mark.parametrize("scores", [[0.5, np.nan, 0.5], ["0.5", "high", "0.5"]])
def test_a_score_that_is_no_number_is_refused_unless_scores_are_off(write, ending, scores):
    keys = write(ending, score=scores)
    assert "in the column 'score', which needs a number" in refusal(**keys)
    assert read(**keys, score_column="none").scores is None


@pytest.mark.parametrize("ending", MIXED)
def test_only_polygons_are_kept(write, ending):
    point, line = COURTYARD.centroid, shapely.LineString(COURTYARD.exterior.coords[:-1])
    shapes = [None, point, shapely.GeometryCollection([line, SHAPES[2]]), line, COURTYARD]
    features = read(**write(ending, shapes, score=[None, None, 0.5, None, 1], name=list("abcde")))
    assert areas(features) == [1, 96]
    assert (features.skipped - features.ids[0]).tolist() == [-2, -1, 1]


@pytest.mark.parametrize("ending", FORMATS)
def test_a_file_of_points_is_refused(write, ending):
    assert "no polygon" in refusal(**write(ending, [COURTYARD.centroid]))


@pytest.mark.parametrize("ending", [*MIXED, "shp", "fgb"])
def test_a_layer_without_features_is_empty_in_any_frame(write, ending):
    keys = write(ending, [])
    assert (header(**keys).count, header(**keys).extent) == (0, None)
    assert len(read(**keys, georef=Georef(None), bounds=(0, 0, 1, 1))) == 0


@pytest.mark.parametrize("ending", FORMATS[:-1])
@pytest.mark.parametrize("share", [0, 0.02, 0.55, 0.98])
def test_a_file_that_is_cut_short_is_refused(write, ending, share):
    keys = write(ending, [pixel_box(i, 0, i + 1, 1) for i in range(301)])
    content = keys["path"].read_bytes()
    keys["path"].write_bytes(content[: int(len(content) * share)])
    assert ("(0 bytes)" in refusal(**keys)) == (share == 0)


@pytest.mark.parametrize("piece", [".dbf", ".shx"])
def test_a_shapefile_needs_its_other_files_whole(write, piece):
    path = write("shp", score=[1, 2, 3])["path"]
    path.with_suffix(piece).write_bytes(path.with_suffix(piece).read_bytes()[:-9])
    assert f"{piece} file is cut short" in refusal(path)
    path.with_suffix(piece).unlink()
    assert f"{piece} file is missing" in refusal(path)


@pytest.mark.parametrize("ending", ["gpkg", "fgb", "parquet", "memory"])
def test_a_float32_score_meets_its_own_threshold(write, ending):
    assert read(**write(ending, score=np.float32([0.7, 0.1, 0.9]))).scores.tolist() == [0.7, 0.1, 0.9]


def test_columns_are_chosen_or_the_choice_is_asked_for(write):
    keys = write("geojson", score=[1, 2, 3], conf=[4, 5, 6], tile=["007", "7", "007"])
    assert "set `score_column`" in refusal(**keys)
    assert "conf, score, tile" in refusal(**keys, score_column="p")
    keys |= {"score_column": "CONF", "scene_column": "tile"}
    assert header(**keys).scene_names == ("007", "7")
    assert read(**keys, scene="007").scores.tolist() == [4, 6]


def test_regions_are_labelled_by_their_column(write):
    source = Regions(**write("gpkg", ward=[7, 8, 7], score=["a", "b", "c"]), by="Ward")
    assert read_features(Vector(source), Georef(UTM)).labels.tolist() == ["7", "8", "7"]


def test_one_of_several_layers_has_to_be_named(tmp_path):
    path = tmp_path / "town.gpkg"
    for name, shape in zip(['old "town"', "new"], SHAPES, strict=False):
        geopandas.GeoSeries([shape], crs=UTM).to_file(path, layer=name)
    assert 'set `layer` to one of old "town", new' in refusal(path)
    assert areas(read(path, layer='Old "town"')) == [96]
    assert areas(read(path, layer="new", where="1 = 1")) == [13]


def test_a_geoseries_is_read_by_position():
    features = read("truth", data=InMemory(geopandas.GeoSeries(SHAPES, index=[9, 9, 1], crs=UTM)))
    assert (features.ids.tolist(), areas(features)) == ([0, 1, 2], [96, 13, 1])


def test_a_rewritten_file_is_read_again(write):
    assert len(read(**write("geojson"))) == 3
    assert len(read(**write("geojson", SHAPES[:1]))) == 1


@pytest.mark.parametrize("ending", FORMATS[:-1])
def test_a_missing_file_is_named(tmp_path, ending):
    assert "no such file" in refusal(tmp_path / f"absent.{ending}")


def test_geojson_and_geoparquet_import_no_pandas(tmp_path):
    paths = [write_vector(tmp_path / f"truth.{ending}", SHAPES) for ending in ("geojson", "parquet")]
    code = (
        "import sys; from scenescore.config.schema import Source;"
        "from scenescore.io.vector import read_header;"
        "print([read_header(Source(path=path)).count for path in sys.argv[1:]], 'pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, *paths], text=True) == "[3, 3] False\n"


def test_real_footprints_equal_what_geopandas_reads(shared_data: Path):
    path = shared_data / "osm" / "porto_buildings.gpkg"
    features, expected = read(path), geopandas.read_file(path).geometry.to_numpy()
    assert features.repaired.tolist() == (~shapely.is_valid(expected)).tolist()
    sound = ~features.repaired
    assert (features.shapes.take(sound).xy == shapely.get_coordinates(expected[sound])).all()
