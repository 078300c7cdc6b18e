from scenescore.metrics import Confusion
from scenescore.tables import records_column


def test_a_confusion_matrix_of_a_thousand_classes_fits_in_a_row():
    matrix = {
        "labels": [str(i) for i in range(1001)],
        "counts": [list(range(i, i + 1001)) for i in range(1001)],
    }
    assert records_column([matrix, None], Confusion).to_pylist() == [matrix, None]
