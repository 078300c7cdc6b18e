"""Metrics under flat names such as `pixel/iou`, for loggers and tables.

The names follow the summary's own keys, so a new metric needs no entry here.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from scenescore.results.metric_names import COCO_NAMES
from scenescore.results.summary import VIEWS, Summary
from scenescore.tables import column_values, number_column

# These hold tables, and no metrics. A number under one of these keys belongs to a class of that name.
_TABLES = ("confusion", "bins", "offset_scenes")
Columns = dict[str, pa.Array]


def flat_metrics(summary: Summary) -> dict[str, float]:
    """The defined numbers of the whole run, and of each class and group."""
    pools = {"": summary["overall"]} | {f"classes/{name}/": both for name, both in summary["classes"].items()}
    for tag, values in summary["groups"].items():
        pools |= {f"groups/{tag}/{value}/": both for value, both in values.items()}
    columns = {name: column.to_pylist() for name, column in pooled_columns(list(pools.values())).items()}
    return {
        prefix + name: int(value) if isinstance(value, bool) else value
        for row, prefix in enumerate(pools)
        for name, values in columns.items()
        if isinstance(value := values[row], int | float)
    }


def pooled_columns(rows: Sequence[Mapping[str, Any]]) -> Columns:
    """A column for each metric of these entries of a summary, which each have both views."""
    return flat_columns({view: pa.array([_without_tables(row[view]) for row in rows]) for view in VIEWS})


def flat_columns(views: Mapping[str, pa.Array]) -> Columns:
    """A column for each metric that any row defines, from each view's column of records."""
    return {name: leaf for view, records in views.items() for name, leaf in _leaves(view, records)}


def interval_names(name: str) -> tuple[str, str]:
    """The names of the two ends of a metric's confidence interval."""
    view, _, metric = name.partition("/")
    interval = f"{view}/interval/{metric.replace('/', '_')}"
    if metric.startswith("estimates/") and metric.endswith("/value"):
        interval = f"{name.removesuffix('value')}interval"
    return f"{interval}/low", f"{interval}/high"


def _without_tables(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    kept = (key for key in value if not (key in _TABLES and isinstance(value[key], dict | list)))
    return {key: _without_tables(value[key]) for key in kept}


def _leaves(name: str, array: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    if array.null_count == len(array):
        return
    if pa.types.is_struct(array.type):
        for field, inner in zip(array.type, array.flatten(), strict=True):
            is_table = field.name in _TABLES and pa.types.is_nested(field.type)
            if not is_table and field.name != "tuned_on_this_data":
                yield from _leaves(f"{name}/{field.name}", inner)
    elif pa.types.is_list(array.type):
        items = list_items(array)
        above, _, key = name.rpartition("/")
        for position, item in enumerate(items):
            # The first threshold is the run's headline, so its metrics stand beside the view's others.
            if key == "at" and not position:
                yield from _leaves(above, item)
            if key != "at" or len(items) > 1:
                yield from _leaves(_item_name(name, position, item), item)
    else:
        yield name, array


def list_items(lists: pa.Array) -> list[pa.Array]:
    """The first item of each list, then the second, and so on. A list that is too short gives null."""
    offsets = column_values(lists.offsets)
    lengths = np.diff(offsets)
    return [
        lists.values.take(number_column(offsets[:-1] + position, lengths > position))
        for position in range(lengths.max())
    ]


def _item_name(name: str, position: int, items: pa.Array) -> str:
    """An item is named by what it is about, since its position may differ from run to run."""
    key, first = name.rpartition("/")[2], next((item.as_py() for item in items if item.is_valid), None)
    if key == "at" and first:
        cuts = (first.get(cut) for cut in ("threshold", "iou_threshold", "max_distance"))
        return f"{name}_{next(cut for cut in cuts if cut is not None):.12g}"
    if key == "targets" and first:
        return f"{name}/{first['metric']}_{first['value']:.12g}"
    if isinstance(first, dict) and "min_area" in first:
        return f"{name}/from_{first['min_area']:g}"
    if key == "coco":
        return f"{name}/{COCO_NAMES[position].replace(' ', '_')}"
    return f"{name}/{('low', 'high')[position] if '/interval/' in f'{name}/' else position}"
