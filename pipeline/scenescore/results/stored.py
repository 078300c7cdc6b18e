"""The files of a run folder: a result to them, and back."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgspec
import yaml

from scenescore.config.schema import Config
from scenescore.errors import InputError
from scenescore.redaction import redact, redact_path
from scenescore.results.migrations import migrate
from scenescore.results.run_data import RunData
from scenescore.results.scene_rows import MOST_SCENES_IN_SUMMARY, SceneRows
from scenescore.results.summary import FORMAT
from scenescore.results.table_files import TableFile, Tables, open_table
from scenescore.results.table_writer import write_table

SUMMARY, CONFIG = "summary.json", "config.yaml"
REPORT_FILES = REPORT, CURVES = "report.html", "curves.png"
TABLES = {"pixel": ("pixel_curves", "tiles"), "object": ("object_curves", "objects")}
_TABLES_AT_ONCE = 2  # those of the scenes and of their curves take most of the time


def stored_config(config: Config) -> dict[str, Any]:
    """The keys that were set, without secrets. Defaults stay out, as some depend on what else is written.

    Nothing tells which of `cluster.options` is a secret, so they all stay out.
    """
    return _redacted(config.model_dump(exclude_unset=True, exclude={"cluster": {"options"}}))


def write_run(run: RunData, folder: Path) -> None:
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    text = yaml.dump(run.config, Dumper=dumper, sort_keys=False, allow_unicode=True, width=1000)
    (folder / CONFIG).write_text(text, encoding="utf-8")
    paths = [folder / f"{name}.parquet" for name in run.tables.stored]
    with ThreadPoolExecutor(_TABLES_AT_ONCE, "scenescore-table") as pool:
        list(pool.map(write_table, run.tables.stored.values(), paths))
    summary: dict[str, Any] = dict(run.summary)
    if len(run.scenes) > MOST_SCENES_IN_SUMMARY:
        summary |= {"scenes": None, "run": summary["run"] | {"inputs": None}}
    (folder / SUMMARY).write_bytes(json_bytes(summary))


def json_bytes(value: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"


def read_run(path: str | os.PathLike) -> RunData:
    folder = Path(path)
    if not (folder / SUMMARY).is_file():
        cause = f"it is no finished run, as it has no {SUMMARY}"
        raise InputError(folder, cause, "give a run's output folder, or run its config again")
    file = folder / SUMMARY
    try:
        summary = json.loads(file.read_bytes())
        if summary["format"] > FORMAT:
            cause = f"it has format {summary['format']}, and this version reads up to {FORMAT}"
            raise InputError(file, cause, "upgrade scenescore")
        names = [name for view, stems in TABLES.items() if summary["overall"][view] for name in stems]
        names += [name for name in summary["run"]["tables"] if name not in names and name.isidentifier()]
        config = yaml.safe_load((file := folder / CONFIG).read_bytes())
        tables = {}
        for name in names:
            file = folder / f"{name}.parquet"
            tables[name] = open_table(file) if name == "objects" else TableFile(file).read()
        file = folder / SUMMARY
        migrate(summary, tables)
        scenes = SceneRows(tables["scenes"])
        if summary["scenes"] is None:
            summary["scenes"], summary["run"]["inputs"] = scenes.results(), scenes.inputs()
    except (OSError, ValueError, LookupError, TypeError, yaml.YAMLError) as error:
        cause = f"it can't be read as part of a run: {getattr(error, 'strerror', None) or error!r}"
        raise InputError(file, cause, "restore the file, or run the config again") from None
    return RunData(summary, Tables(tables), config, folder)


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_redacted(item) for item in value]
    return redact(redact_path(value)) if isinstance(value, str) else value
