import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenescore.config.loading import literal_path
from scenescore.errors import InputError
from scenescore.scenes.patterns import parse_pattern


@pytest.mark.parametrize(
    ("pattern", "path", "values"),
    [
        ("/p/{city}/{id}.tif", "/p/São Paulo/007.tif", {"city": "São Paulo", "id": "007"}),
        ("/p/{id}.tif", "/p/a.b.TIF", {"id": "a.b"}),
        ("/p/{id}.tif", "/p/e\u0301.tif", {"id": "é"}),
        ("/p/{id}/{id}_1.tif", "/p/a/a_1.tif", {"id": "a"}),
        ("/p/{id}/{id}_1.tif", "/p/a/b_1.tif", None),
        ("/p/{city}_{id}.tif", "/p/a_b_c.tif", {"city": "a", "id": "b_c"}),
        ("/p/{city}{id}.tif", "/p/tyrol-w12.tif", {"city": "tyrol-w", "id": "12"}),
        ("/p/{city}/{city}{id}.tif", "/p/a1/a1b2.tif", {"city": "a1", "id": "b2"}),
        ("/p [1]/{{x}}/{id}", "/p [1]/{x}/a", {"id": "a"}),
        ("/p/{id}.tif", "/p/a.tif.aux.xml", None),
        ("/p/{id}.tif", "/p/._a.tif", None),
        ("/p/{id}.tif", "/p/a/b.tif", None),
    ],
)
def test_match(pattern, path, values):
    assert parse_pattern(pattern).match(path) == values


@pytest.mark.parametrize("name", ["austin", "2020001", "a1b2"])
def test_adjacent_placeholders_need_one_way_to_divide_a_name(name):
    with pytest.raises(InputError, match="write one placeholder"):
        parse_pattern("/p/{city}{id}.tif").match(f"/p/{name}.tif")


@given(st.text("a{}/. é"))
def test_an_escaped_path_stays_itself(path):
    pattern = parse_pattern(literal_path(path))
    assert not pattern.names and pattern.fill({}) == path


def test_matches_lists_each_depth(tmp_path):
    for name in ("run_a/x/1.tif", "run_b/x/2.tif", "run_b/y/3.tif", "other/x/4.tif"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    found = parse_pattern(f"{tmp_path}/run_{{run}}/x/{{id}}.tif").matches()
    assert [values for values, _ in found] == [{"run": "a", "id": "1"}, {"run": "b", "id": "2"}]
