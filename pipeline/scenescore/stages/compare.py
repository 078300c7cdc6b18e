"""The `compare` command: stored runs side by side, and the folder that holds the comparison."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from scenescore.errors import InputError
from scenescore.results.comparison.runs import compare_runs
from scenescore.results.folder import LAST_FILES, open_folder, writing
from scenescore.results.run_data import RunData
from scenescore.results.stored import SUMMARY, json_bytes
from scenescore.results.table_writer import TableWriter, write_table


def run_comparison(
    runs: Sequence[str | os.PathLike | RunData], output: str | os.PathLike | None, overwrite: bool
) -> dict[str, Any]:
    comparison = compare_runs(runs)
    if output is None:
        return comparison.summary
    from scenescore.execution.engine import open_engine
    from scenescore.report.html.comparison import write_comparison
    from scenescore.stages.redraw import find_inputs

    if os.path.lexists(Path(output, SUMMARY)):
        raise InputError(output, "it holds a run", "give the comparison a folder of its own")
    with open_folder(output, "compare", overwrite) as folder, writing(folder):
        if comparison.buildings:
            with TableWriter(folder.staging) as writer:
                for table in comparison.buildings.changed():
                    writer.append(table)
                write_table(writer.finish(), folder.staging / "buildings.parquet")
        with open_engine() as engine:
            write_comparison(comparison, folder.staging, lambda run: find_inputs(run, engine))
        (folder.staging / LAST_FILES["compare"]).write_bytes(json_bytes(comparison.summary))
        folder.publish()
    return comparison.summary
