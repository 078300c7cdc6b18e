"""The `export` command: stored runs to one file, whose ending chooses the writer."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from scenescore.errors import InputError, listing
from scenescore.export.csv_table import write_csv
from scenescore.export.single_file import draft_of, refuse_to_replace
from scenescore.report.paper_table import PaperTable, latex, markdown, paper_table
from scenescore.results.metric_table import SCOPES, metric_table
from scenescore.results.run_data import RunData
from scenescore.results.run_names import named_runs

MOST_DIGITS = 17


@dataclass(frozen=True)
class Request:
    """What the user asked to export."""

    runs: dict[str, RunData]  # by name
    rows: Sequence[str]
    columns: Sequence[str]
    attributes: Sequence[str]
    digits: int


def _csv(request: Request, path: Path) -> list[str]:
    table = metric_table(request.runs, request.rows, request.columns)
    write_csv(table, path)
    return table.notes


def _paper(render: Callable[[PaperTable], str], request: Request, path: Path) -> list[str]:
    first, *others = request.runs.values()
    # The row of a run's only class or only scene would repeat the overall one.
    counts = {"class": len(first.summary["classes"]), "scene": len(first.scenes)}
    default = () if others else [scope for scope in SCOPES if counts.get(scope) != 1]
    table = metric_table(request.runs, request.rows or default, request.columns)
    path.write_text(render(paper_table(table, request.runs, request.digits)), encoding="utf-8")
    return table.notes


def _geopackage(request: Request, path: Path) -> list[str]:
    from scenescore.execution.engine import open_engine
    from scenescore.export.geopackage import write_geopackage
    from scenescore.export.object_attributes import ObjectAttributes
    from scenescore.stages.plan import plan_stored_run

    run, *others = request.runs.values()
    if others:
        raise InputError("export", "a GeoPackage holds one run", "export each to a file of its own")
    if request.rows:
        raise InputError("rows", "a GeoPackage holds all the regions, objects and tiles", "leave it out")
    if not request.attributes:
        return write_geopackage(run, path, request.columns, None)
    if "objects" not in run.tables:
        raise InputError(
            "attributes", "the run has no objects", "add `object` to its `views`, or leave it out"
        )
    with open_engine() as engine:
        try:
            inputs = plan_stored_run(run, engine)
        except InputError as error:
            cause = f"they need the files that were scored, but {error.where}: {error.cause}"
            raise InputError("attributes", cause, f"leave them out, or {error.fix}") from None
        joined = partial(ObjectAttributes, request.attributes, *inputs)
        return write_geopackage(run, path, request.columns, joined)


# Each writes the file at a path, and returns notes for the user.
WRITERS: dict[str, Callable[[Request, Path], list[str]]] = {
    ".csv": _csv,
    ".gpkg": _geopackage,
    ".md": partial(_paper, markdown),
    ".tex": partial(_paper, latex),
}


def write_export(
    runs: Sequence[str | os.PathLike | RunData],
    output: Path,
    rows: Sequence[str],
    columns: Sequence[str],
    attributes: Sequence[str],
    digits: int,
    overwrite: bool,
) -> list[str]:
    """Returns notes for the user."""
    if not (writer := WRITERS.get(output.suffix.lower())):
        raise InputError(output, "its ending names no format", f"end it in one of {listing(WRITERS)}")
    if not runs:
        raise InputError("export", "it got no run", "list their folders")
    if digits not in range(MOST_DIGITS + 1):
        raise InputError("digits", f"it is {digits!r}", f"give a whole number from 0 to {MOST_DIGITS}")
    if attributes and writer is not _geopackage:
        raise InputError(
            "attributes", "only a GeoPackage has objects to give them to", "end `output` in .gpkg"
        )
    refuse_to_replace(output, overwrite)
    request = Request(named_runs(runs), _split(rows), _split(columns), _split(attributes), digits)
    with draft_of(output) as draft:
        return writer(request, draft)


def _split(given: Sequence[str]) -> list[str]:
    """Commas part the choices, except in `scene=ID` and the like, where one may be part of the name."""
    texts = [given] if isinstance(given, str) else given
    return [part for text in texts for part in ([text] if "=" in text else map(str.strip, text.split(",")))]
