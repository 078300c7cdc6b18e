"""A table of metrics as CSV, at full precision."""

from pathlib import Path

import pyarrow as pa

from scenescore.results.metric_table import MetricTable, with_intervals

# A spreadsheet runs a cell that starts like a formula, even in quotes. An apostrophe before it prevents that.
# A name that starts with an apostrophe gets one more, so that removing the first always restores the name.
_FORMULA_START = r"^(\s*[=+\-@]|['\t\r\n])"


def write_csv(table: MetricTable, path: Path) -> None:
    import pyarrow.compute as pc
    from pyarrow import csv

    known = table.metrics.column_names
    names = with_intervals(table.chosen or [name for name in known if "/interval/" not in name], known)
    names += [] if table.chosen else [name for name in known if name not in names]
    columns = dict(zip(table.labels.column_names, table.labels.columns, strict=True))
    columns |= {name: table.metrics[name] for name in names}
    for name, column in columns.items():
        if pa.types.is_string(column.type):
            columns[name] = pc.replace_substring_regex(column, _FORMULA_START, r"'\1")
    csv.write_csv(pa.table(columns), path)
