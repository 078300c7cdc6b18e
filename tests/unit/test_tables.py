import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenescore.tables import float_values, nested_values


@pytest.mark.parametrize("kind", [pa.bool_(), pa.int8(), pa.uint32(), pa.int64(), pa.float32(), pa.float64()])
@given(st.lists(st.none() | st.integers(0, 99), max_size=30), st.integers(0, 20))
def test_float_values_of_any_slice(kind, numbers, skipped):
    array = pa.array(numbers, pa.int64()).cast(kind)[skipped:]
    np.testing.assert_array_equal(float_values(array), np.array(array.to_pylist(), float))


def test_nested_values_take_each_lists_first_item():
    rows = pa.array([{"at": [{"fp": row}, {"fp": -1}]} for row in (5, 6, None, 8)])
    np.testing.assert_array_equal(nested_values(rows[1:], "at", "fp"), [6, np.nan, 8])
    assert not len(nested_values(rows[:0], "at", "fp"))
