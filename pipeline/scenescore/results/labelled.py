"""A run's tables as xarray Datasets and GeoDataFrames."""

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr
from geopandas import GeoDataFrame, GeoSeries

from scenescore.curves import false_positive_rate, rate
from scenescore.geometry.geoparquet import table_crs

# The coordinate that holds a curve's name, by its scope.
_NAMED_BY = {"scene": "scene", "class": "class_name", "group": "tag"}


def curve_dataset(table: pa.Table) -> xr.Dataset:
    """The curves end to end along `point`. Padded to one length, many scenes would take gigabytes."""
    points = table.to_pandas(strings_to_categorical=True)
    scope, name, value = (points.pop(column) for column in ("scope", "name", "value"))
    name = name.cat.set_categories(name.cat.categories.union([""]))
    levels = {
        "scope": scope,
        **{level: name.where(scope == named_scope, "") for named_scope, level in _NAMED_BY.items()},
        "value": value,
    }
    if "iou_threshold" in points:
        levels["iou_threshold"] = points.pop("iou_threshold").round(10)  # COCO's 0.9 is 0.8999999999999999
    tp, fp, fn = (points[name].to_numpy() for name in ("tp", "fp", "fn"))
    if "tn" in points:
        points["precision"], points["recall"] = rate("precision", tp, fp, fn), rate("recall", tp, fp, fn)
        points["false_positive_rate"] = false_positive_rate(fp, points["tn"].to_numpy())
    points["f1"] = rate("f1", tp, fp, fn)

    codes, labels = zip(*(pd.factorize(level) for level in levels.values()), strict=True)
    index = pd.MultiIndex([np.asarray(label) for label in labels], codes, names=list(levels))
    variables = {column: ("point", points[column].to_numpy()) for column in points}
    return xr.Dataset(variables, xr.Coordinates.from_pandas_multiindex(index, "point"))


def layer(table: pa.Table) -> GeoDataFrame:
    """A GeoParquet table as a GeoDataFrame. Ids stay integers even if some are null."""
    rows = table.drop_columns("geometry").to_pandas()
    if "partner" in rows:
        rows["partner"] = table["partner"].to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return GeoDataFrame(rows, geometry=GeoSeries.from_wkb(table["geometry"].to_numpy(), crs=table_crs(table)))
