import numpy as np
import pytest
import shapely

from scenescore.geometry.geos import from_geos, to_geos
from scenescore.geometry.wkb import WkbError, join_blobs, parse_wkb, to_wkb

COURTYARD = "((0 0, 9 0, 9 9, 0 9, 0 0), (1 1, 2 1, 2 2, 1 1))"
TRIANGLE = "((20 0, 21 0, 21 1.25, 20 0))"
NOTHING = "MULTIPOLYGON EMPTY"
CASES = {
    f"POLYGON {COURTYARD}": f"POLYGON {COURTYARD}",
    "POINT Z (1 2 3)": NOTHING,
    "POLYGON Z ((20 0 7, 21 0 7, 21 1.25 7, 20 0 7))": f"POLYGON {TRIANGLE}",
    "POLYGON ZM ((20 0 7 1, 21 0 7 1, 21 1.25 7 1, 20 0 7 1))": f"POLYGON {TRIANGLE}",
    "POLYGON EMPTY": NOTHING,
    f"MULTIPOLYGON ({TRIANGLE}, EMPTY, {COURTYARD})": f"MULTIPOLYGON ({TRIANGLE}, {COURTYARD})",
    "MULTILINESTRING ((0 0, 1 1), (2 2, 3 3))": NOTHING,
    f"GEOMETRYCOLLECTION (POINT (1 1), GEOMETRYCOLLECTION (POLYGON {TRIANGLE}))": f"POLYGON {TRIANGLE}",
    None: NOTHING,
}
GIVEN, POLYGONS = shapely.from_wkt(list(CASES)), list(CASES.values())


@pytest.mark.parametrize("byte_order", [0, 1])
@pytest.mark.parametrize("dialect", [{"flavor": "iso"}, {"flavor": "extended", "include_srid": True}])
def test_every_dialect_of_wkb_gives_the_polygons(byte_order, dialect):
    blobs = shapely.to_wkb(
        shapely.set_srid(GIVEN, 4326), output_dimension=4, byte_order=byte_order, **dialect
    )
    assert shapely.to_wkt(to_geos(parse_wkb(*join_blobs(blobs)))).tolist() == POLYGONS


def test_written_wkb_equals_that_of_geos():
    assert to_wkb(from_geos(GIVEN)).to_pylist() == shapely.to_wkb(shapely.from_wkt(POLYGONS)).tolist()


def test_no_shapes_convert_both_ways():
    shapes = from_geos(np.empty(0, object))
    assert len(shapes) == len(to_geos(shapes)) == len(to_wkb(shapes)) == 0


def test_wkb_cut_at_any_byte_is_refused_with_its_position():
    for whole in shapely.to_wkb(GIVEN[:-1]):
        for length in range(1, len(whole)):
            with pytest.raises(WkbError) as caught:
                parse_wkb(*join_blobs([whole, whole[:length], whole]))
            assert caught.value.position == 1


def test_a_curve_is_told_from_damage():
    with pytest.raises(WkbError, match="curved"):
        parse_wkb(*join_blobs([bytes.fromhex("010a00000000000000")]))
