"""Times scenescore beside its peers, as whole processes, and checks that their answers agree.

A JSON line for each job goes to standard error, and the closing table to standard output.
"""

import argparse
import json
import sys

from benchmarks.datasets import generate, missing_sources, scenes_folder
from benchmarks.job import Job
from benchmarks.jobs import jobs_by_group
from benchmarks.measure import ENOUGH_SECONDS, CommandFailed, compile_bytecode, measure_job
from benchmarks.table import markdown
from benchmarks.verdicts import Record, judge, went_wrong


def parse_arguments(known: set[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="JOB", help="jobs or groups; default: all but the long ones")
    add("--repeats", type=int, default=3, help=f"runs of each command, until it has had {ENOUGH_SECONDS} s")
    add("--size", type=float, default=1, help="scales the amount of data; titles and targets are for 1")
    add("--list", action="store_true", help="name the jobs and stop")
    add("--generate", action="store_true", help="make the jobs' scenes and stop")
    options = parser.parse_args()
    if unknown := set(options.names) - known:
        parser.error(f"no job or group is called {', '.join(sorted(unknown))}; see --list")
    if options.repeats < 1 or not options.size > 0:
        parser.error("--repeats and --size must be positive")
    return options


def run(job: Job, size: float, repeats: int) -> Record:
    record = {"job": job.name, "title": job.title, "size": size}
    if missing := missing_sources(job.datasets):
        return record | {"skipped": f"needs {missing[0]}"}
    try:
        return record | judge(job, measure_job(job, scenes_folder(size), repeats))
    except CommandFailed as failure:
        return record | {"failed": str(failure)}


def main() -> int:
    grouped = [(group, job) for group, jobs in jobs_by_group().items() for job in jobs]
    options = parse_arguments({name for group, job in grouped for name in (group, job.name)})
    if options.list:
        for group, job in grouped:
            print(f"{group:10} {job.name:20} {job.title}{'' if job.by_default else ' (only when named)'}")
        return 0

    names = set(options.names)
    jobs = [job for group, job in grouped if (names & {group, job.name} if names else job.by_default)]
    for job in jobs:
        if not missing_sources(job.datasets):
            generate(job.datasets, options.size)
    if options.generate:
        return 0

    compile_bytecode()
    records = []
    for job in jobs:
        records.append(run(job, options.size, options.repeats))
        print(json.dumps(records[-1], ensure_ascii=False), file=sys.stderr)
    print(markdown(records))
    if options.size != 1:
        print(f"\nThe scenes had {options.size:g} times the data that the titles and targets assume.")
    return int(any(map(went_wrong, records)))


if __name__ == "__main__":
    sys.exit(main())
