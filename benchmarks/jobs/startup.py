"""Jobs so small that imports and compilation are most of them."""

from dataclasses import replace

from benchmarks.job import PROJECT, Cli, Job, Run

WARM = Run(PROJECT / "configs" / "demo.yaml", writes="report.html")

JOBS = [
    Job("help", "`scenescore --help`", (), Cli("--help"), max_seconds=0.3),
    Job("demo", "the demo with its report", (), WARM, max_seconds=4),
    Job("demo-cold", "the demo's first run, with compilation", (), replace(WARM, cold=True), max_seconds=20),
]
