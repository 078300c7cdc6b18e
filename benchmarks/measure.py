"""Runs commands as whole processes, and measures them."""

import compileall
import json
import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from benchmarks.job import BENCHMARKS, PROJECT, SERVER, Cli, Command, Job, Run, Script
from benchmarks.server import serving

SCENESCORE = str(Path(sysconfig.get_path("scripts")) / "scenescore")
ENOUGH_SECONDS = 15  # a command that has run this long in all is not repeated
LONG_WARM_UP_SECONDS = 30  # a warm-up this long counts as the measurement, which can only be to our cost


class CommandFailed(Exception):
    pass


@dataclass(frozen=True)
class Measurement:
    seconds: float
    cpu_seconds: float
    megabytes: float
    answer: dict[str, Any]
    requests: int
    megabytes_sent: float


def compile_bytecode() -> None:
    """Without it imports take three times as long, and some installers leave it out."""
    for folder in (PROJECT / "pipeline", sysconfig.get_path("purelib")):
        compileall.compile_dir(folder, quiet=2)


def measure_job(job: Job, folder: Path, repeats: int) -> list[list[Measurement]]:
    """Our measurements, then each peer's. They take turns, so that a busy spell slows them all."""
    commands = [job.ours, *(peer.command for peer in job.peers)]
    series: list[list[Measurement]] = [[] for _ in commands]
    if not (isinstance(job.ours, Run) and job.ours.cold):
        warm_up = measure(job.ours, folder)  # fills numba's cache, and the system's file cache for all
        if warm_up.seconds > LONG_WARM_UP_SECONDS:
            series[0].append(warm_up)
    for _ in range(repeats):
        for command, done in zip(commands, series, strict=True):
            if sum(measurement.seconds for measurement in done) < ENOUGH_SECONDS:
                done.append(measure(command, folder))
    return series


def measure(command: Command, folder: Path) -> Measurement:
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="scenescore-benchmark-")))
        url, sent = stack.enter_context(serving(folder)) if SERVER in repr(command) else ("", [])
        environment = os.environ | {"TMPDIR": str(scratch), "no_proxy": "127.0.0.1"}
        if isinstance(command, Run) and command.cold:
            environment["NUMBA_CACHE_DIR"] = str(scratch / "numba")
        stopwatch = [sys.executable, "-IS", str(BENCHMARKS / "stopwatch.py"), str(scratch / "usage.json")]
        config_file = folder / f"{scratch.name}.yaml"  # beside the datasets, as its paths are relative to it
        stack.callback(config_file.unlink, missing_ok=True)
        arguments = command_line(command, config_file, scratch, url)
        process = subprocess.run(stopwatch + arguments, cwd=folder, env=environment, capture_output=True)
        if process.returncode:
            raise CommandFailed(f"{shlex.join(arguments)}\n{process.stderr.decode()[-3000:]}")
        if isinstance(command, Run) and not any((scratch / "run").glob(command.writes)):
            raise CommandFailed(f"{shlex.join(arguments)}\nwrote no {command.writes}")
        usage = json.loads((scratch / "usage.json").read_bytes())
        answer = read_answer(command, process.stdout, scratch)
    usage["seconds"] = answer.pop("seconds", usage["seconds"])
    return Measurement(**usage, answer=answer, requests=len(sent), megabytes_sent=sum(sent) / 1e6)


def command_line(command: Command, config_file: Path, scratch: Path, url: str) -> list[str]:
    match command:
        case Cli(arguments):
            return [SCENESCORE, *shlex.split(arguments)]
        case Script(path, arguments):
            return [sys.executable, str(BENCHMARKS / path), *shlex.split(arguments.replace(SERVER, url))]
        case Run(config):
            if isinstance(config, dict):
                config_file.write_text(yaml.safe_dump({"report": False} | config).replace(SERVER, url))
                config = config_file
            return [SCENESCORE, "run", str(config), "--output", str(scratch / "run")]


def read_answer(command: Command, printed: bytes, scratch: Path) -> dict[str, Any]:
    if isinstance(command, Run):
        summary = json.loads((scratch / "run" / "summary.json").read_bytes())
        return flatten({part: summary[part] for part in ("overall", "classes")})
    return flatten(json.loads(printed.splitlines()[-1])) if isinstance(command, Script) else {}


def flatten(value: Any, path: str = "") -> dict[str, Any]:
    """Nested values by dotted path, such as `overall.pixel.at.0.tp`."""
    if not isinstance(value, dict | list):
        return {path[1:]: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, item in items for name, leaf in flatten(item, f"{path}.{key}").items()}
