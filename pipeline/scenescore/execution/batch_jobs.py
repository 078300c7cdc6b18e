"""Workers as batch jobs: submitting them, replacing those that end, and cancelling them all."""

import asyncio
import getpass
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import dask

from scenescore.config.cluster import Cluster
from scenescore.errors import ClusterError, InputError
from scenescore.execution.batch_systems import SYSTEMS, BatchSystem, jobqueue_arguments
from scenescore.redaction import redact, redact_values

DEFAULT_JOBS = 2
LOSSES_PER_JOB = 3  # in a row, with no work finished in between
RESTART_SECONDS = 60  # a job whose workers stay disconnected for longer is given up, whatever the queue says
LONGEST_POLL_SECONDS = 30


@contextmanager
def open_batch_jobs(cluster: Cluster) -> Iterator["BatchJobs"]:
    """Start a scheduler here and submit its workers."""
    system = SYSTEMS[str(cluster.kind)]
    with ExitStack() as stack:
        private = Path(stack.enter_context(_private_folder(cluster)))
        started = stack.enter_context(_start_scheduler(cluster, system, private))
        jobs = BatchJobs(started, system, cluster.jobs or DEFAULT_JOBS, cluster.options)
        stack.callback(jobs.cancel_all)
        jobs.fill()
        yield jobs


def _private_folder(cluster: Cluster) -> tempfile.TemporaryDirectory:
    """A folder for the TLS keys and the jobs' logs, which every node sees and only this user reads."""
    chosen = cluster.options.get("shared_temp_directory") or dask.config.get(
        f"jobqueue.{cluster.kind}.shared-temp-directory", None
    )
    parent = os.path.abspath(os.path.expanduser(os.path.expandvars(chosen or "~")))
    fix = "set `cluster.options.shared_temp_directory` to a folder that every node sees"
    if not re.fullmatch(r"[\w@+=:,./-]+", parent):  # dask-jobqueue writes it into job scripts unquoted
        raise InputError(parent, "job scripts can't name a folder with spaces or symbols in its path", fix)
    try:
        return tempfile.TemporaryDirectory(prefix=".scenescore-", dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise InputError(parent, f"can't hold the cluster's temporary keys: {error.strerror}", fix) from error


def _start_scheduler(cluster: Cluster, system: BatchSystem, private: Path) -> Any:
    cluster_class = system.cluster_class()
    submit = cluster_class.job_cls.submit_command
    if not shutil.which(submit):
        raise InputError(
            "cluster.kind",
            f"`{submit}` is not on the PATH, so this machine can't submit {cluster.kind} jobs",
            "run on a login node, or add `--set cluster.kind=local`",
        )
    try:
        return cluster_class(**jobqueue_arguments(cluster, private))
    except (ValueError, TypeError, RuntimeError, OSError) as error:
        cause = redact_values(str(error).partition(" Very likely")[0], cluster.options)
        raise InputError("cluster", cause, "check `host`, `interface` and `options`") from None


@dataclass
class _Submitted:
    job: Any  # dask-jobqueue's
    last_seen: float | None = None  # when one of its workers was last connected


class BatchJobs:
    """Keeps a number of jobs in the queue.

    dask-jobqueue alone never notices a job that ends before its workers connect.
    """

    def __init__(self, cluster: Any, system: BatchSystem, wanted: int, user_options: dict[str, Any]) -> None:
        self.cluster, self._system, self._wanted = cluster, system, wanted
        self._options, self._user_options = cluster.new_spec["options"], user_options
        self.cores: int = wanted * self._options["cores"]
        self._jobs: dict[str, _Submitted] = {}
        self._numbers = count()
        self._losses = 0
        self._last_lost = ""
        self._changed = self._polled = time.monotonic()
        if redact(script := cluster.job_script()) != script:
            raise InputError(
                "cluster.options",
                "a credential would stand in the job script, which others may read",
                "keep it in a file of your own, such as ~/.aws/credentials, or in the environment",
            )

    def fill(self) -> None:
        """Submit jobs until there are enough."""
        scheduler = self.cluster.scheduler
        while len(self._jobs) < self._wanted:
            name = f"job{next(self._numbers)}"
            job = self.cluster.job_cls(
                scheduler.contact_address or scheduler.address, name=name, **self._options
            )
            self._jobs[name] = _Submitted(job)
            try:
                self.cluster.sync(_submit, job)
                self._changed = time.monotonic()
            except (RuntimeError, ValueError) as error:
                del self._jobs[name]
                # The site limits the number of queued jobs, so the run goes on with those that were accepted.
                if self._jobs:
                    return
                answer = redact_values(str(error).rpartition("stderr:")[2].strip(), self._user_options)
                raise InputError(
                    "cluster",
                    f"the batch system refused the job: {answer}",
                    "check `queue`, `account`, `cores`, `memory` and `walltime`",
                ) from None  # the original quotes the whole job script

    def replace_lost(self) -> None:
        now = time.monotonic()
        connected = {
            str(worker.name).partition("-")[0] for worker in list(self.cluster.scheduler.workers.values())
        }
        for name in connected & self._jobs.keys():
            self._jobs[name].last_seen = now
        absent = {name: entry for name, entry in self._jobs.items() if name not in connected}
        if not absent and len(self._jobs) == self._wanted:
            self._changed = now
            return
        # The queue is shared with other users, so it is polled less often the longer nothing changes.
        if now - self._polled < min(1 + (now - self._changed) / 4, LONGEST_POLL_SECONDS):
            return
        self._polled = now
        listing = _ask(self._system.list_jobs, user=getpass.getuser())
        queued = None if listing is None else set(re.findall(r"^\s*(\d+)", listing, re.MULTILINE))
        for name, entry in absent.items():
            ended = queued is not None and entry.job.job_id.partition(".")[0] not in queued
            if ended or now - (entry.last_seen or now) > RESTART_SECONDS:
                self.cluster.sync(_cancel, [entry.job])
                del self._jobs[name]
                self._losses += 1
                self._last_lost = entry.job.job_id
        if self._losses < LOSSES_PER_JOB * self._wanted:
            self.fill()
        elif not self._jobs:
            raise ClusterError(
                f"{self._losses} jobs in a row ended before any work was done. {self._log(self._last_lost)}",
                "check that the nodes see this Python and reach this machine (`host` or `interface`), "
                "and that `walltime` and `memory` are enough",
            )

    def note_progress(self) -> None:
        self._losses = 0

    def explain(self) -> str:
        """Why no worker is there, in the queue's own words."""
        job_id = next((entry.job.job_id for entry in self._jobs.values()), self._last_lost)
        answer = _last_lines(_ask(self._system.explain_job, id=job_id) or "nothing")
        return f"Of job {job_id} the queue says: {answer}. {self._log(job_id)}".strip()

    def cancel_all(self) -> None:
        self.cluster.sync(_cancel, [entry.job for entry in self._jobs.values()])

    def _log(self, job_id: str) -> str:
        # Each batch system has its own names, such as slurm-12.err, 12.head.ER and scenescore.e12.
        names_job = re.compile(rf"(?<!\d){re.escape(job_id.partition('.')[0])}(?!\d)")
        files = sorted(Path(self._options["log_directory"]).glob("*"))
        logs = (file for file in files if names_job.search(file.name) and file.suffix != ".pem")
        text = _last_lines("".join(file.read_text(errors="replace") for file in logs))
        return f"The log of job {job_id} ends: {redact_values(text, self._user_options)}" if text else ""


async def _submit(job: Any) -> None:
    await job  # takes the job's lock


async def _cancel(jobs: list[Any]) -> None:
    few_at_once = asyncio.Semaphore(16)

    async def cancel(job: Any) -> None:
        # If Ctrl-C interrupted a submission, the lock waits until that job has its id and can be cancelled.
        async with job.lock, few_at_once:
            await job.close()

    await asyncio.gather(*map(cancel, jobs))


def _ask(command: str, **values: str) -> str | None:
    """What a batch system's command prints, or None if it fails."""
    words = [word.format(**values) for word in shlex.split(command)]
    # A user's own defaults for squeue could hide our jobs.
    plain = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        return subprocess.run(words, env=plain, capture_output=True, text=True, timeout=20, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return None


def _last_lines(text: str) -> str:
    return redact("\n    ".join(text.strip().splitlines()[-6:]))
