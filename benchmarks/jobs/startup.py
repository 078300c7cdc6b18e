"""Jobs so small that imports and compilation are most of them."""

from benchmarks.job import PROJECT, Cli, Job, Run

DEMO = PROJECT / "configs" / "demo.yaml"

JOBS = [
    Job("help", "`scenescore --help`", (), Cli("--help"), max_seconds=0.3),
    Job("demo", "the demo with its report", (), Run(DEMO), max_seconds=4),
    Job("demo-cold", "the demo's first run, with compilation", (), Run(DEMO, cold=True), max_seconds=20),
]
