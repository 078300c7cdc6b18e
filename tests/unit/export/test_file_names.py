import unicodedata
from pathlib import PurePosixPath, PureWindowsPath

from hypothesis import example, given
from hypothesis import strategies as st

from scenescore.export.file_names import file_stems


def test_ordinary_names_stay():
    names = [("old-town",), ("AOI_2.v1",), ("東京",), ("a", "shed")]
    assert list(file_stems(names).values()) == ["old-town", "AOI_2.v1", "東京", "a_shed"]


@given(st.lists(st.lists(st.text(min_size=1), min_size=1, max_size=2).map(tuple), unique=True))
@example([("a",), ("A",), ("é",), ("e\u0301",), ("a_b", "c"), ("a", "b_c"), ("a/b",), ("a\\b",), ("a_b",)])
@example([("..",), ("../../x",), ("/x",), ("C:x",), ("NUL",), ("com1.x",), ("é" * 300,), ("é" * 301,)])
def test_any_names_give_distinct_plain_files(names):
    stems = file_stems(names)
    assert stems == file_stems(names[::-1])
    files = [f"{stem}.tif" for stem in stems.values()]
    assert len({unicodedata.normalize("NFD", file).casefold() for file in files}) == len(names)
    for file in files:
        assert PurePosixPath(file).name == PureWindowsPath(file).name == file
        assert file.split(".")[0].lower() not in ("", "nul", "com1")
        assert len(file.encode()) < 200
