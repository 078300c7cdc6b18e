"""What differs between batch systems, and the config as dask-jobqueue's arguments."""

import math
import shlex
import signal
import socket
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask

from scenescore.config.cluster import Cluster
from scenescore.errors import InputError

NO_DASHBOARD = "127.0.0.1:0"  # Dask always opens this port; it is closed again at once
WORKER_SETUP = "scenescore.execution.worker_setup"
GIB_PER_CORE = 2


@dataclass(frozen=True)
class BatchSystem:
    class_name: str  # in dask_jobqueue
    list_jobs: str  # prints a line that starts with its id for each of {user}'s unfinished jobs
    explain_job: str  # says why job {id} is not running
    account_argument: str = "account"

    def cluster_class(self) -> Any:
        if "dask_jobqueue" not in sys.modules and threading.current_thread() is not threading.main_thread():
            cause = "dask-jobqueue can only be imported in the main thread"
            raise InputError("cluster.kind", cause, "`import dask_jobqueue` there before this thread starts")
        handler = signal.getsignal(signal.SIGINT)
        import dask_jobqueue

        # Dask-jobqueue's handler would make Ctrl-C exit with status 0.
        if signal.getsignal(signal.SIGINT) is not handler:
            signal.signal(signal.SIGINT, handler)
        return getattr(dask_jobqueue, self.class_name)


SYSTEMS = {
    "slurm": BatchSystem("SLURMCluster", "squeue -a -h -u {user} -o %i", "squeue -h -j {id} -o '%T (%r)'"),
    "pbs": BatchSystem("PBSCluster", "qstat -u {user}", "qstat -s {id}"),
    "sge": BatchSystem("SGECluster", "qstat -u {user}", "qstat -j {id}", "project"),
    "lsf": BatchSystem("LSFCluster", "bjobs -u {user}", "bjobs -p {id}", "project"),
    "htcondor": BatchSystem("HTCondorCluster", "condor_q -nobatch {user}", "condor_q -analyze {id}"),
}


def jobqueue_arguments(cluster: Cluster, private: Path) -> dict[str, Any]:
    """Safe defaults, then the config's keys, then its `options`. Keys and logs go to `private`."""
    kind, options = str(cluster.kind), dict(cluster.options)

    def given(name: str) -> Any:
        """An argument from `options`, or else from the site's jobqueue.yaml."""
        return options.get(name, dask.config.get(f"jobqueue.{kind}.{name}", None))

    cores = cluster.cores or given("cores") or 1
    arguments: dict[str, Any] = {
        "cores": cores,
        "memory": cluster.memory or given("memory") or f"{GIB_PER_CORE * cores}GiB",
        "job_name": "scenescore",
        "python": given("python") or shlex.quote(sys.executable),
        "log_directory": given("log_directory") or str(private),
        "security": True,
        "silence_logs": "critical",
        "interface": cluster.interface,
    }
    if kind == "htcondor":
        directives = {
            "accounting_group": cluster.account,
            "allowed_execute_duration": cluster.walltime and _seconds(cluster.walltime),
        }
        stated = {name: value for name, value in directives.items() if value}
        options["job_extra_directives"] = stated | dict(given("job_extra_directives") or {})
        arguments["disk"] = given("disk") or "1GB"
    else:
        arguments["queue"] = cluster.queue
        arguments[SYSTEMS[kind].account_argument] = cluster.account
        arguments["walltime"] = cluster.walltime and _walltime(kind, cluster.walltime)

    scheduler = dict(given("scheduler_options") or {})
    scheduler = {"dashboard": "dashboard_address" in scheduler, "dashboard_address": NO_DASHBOARD} | scheduler
    if cluster.host:
        scheduler["host"] = cluster.host
    elif not (cluster.interface or given("interface") or scheduler.keys() & {"host", "interface"}):
        scheduler["host"] = socket.gethostname()  # Dask would listen on every interface

    worker = ["--no-dashboard", "--dashboard-address", NO_DASHBOARD, "--preload", WORKER_SETUP]
    if scheduler.get("host") in ("127.0.0.1", "localhost") and not given("interface"):
        worker += ["--host", "127.0.0.1"]
    arguments |= options
    return arguments | {
        # dask-jobqueue takes False to mean TLS without keys.
        "security": _new_keys(private) if arguments["security"] is True else arguments["security"] or None,
        "shared_temp_directory": str(private),
        "scheduler_options": scheduler,
        "worker_extra_args": worker + list(given("worker_extra_args") or []),
    }


def _new_keys(private: Path) -> Any:
    """TLS keys for this run. The workers' are files in `private`, and the others stay in memory."""
    from distributed.security import Security

    security = Security.temporary()
    for name in ("tls_ca_file", "tls_worker_key", "tls_worker_cert"):
        file = private / f"{name}.pem"
        file.touch(0o600)
        file.write_text(getattr(security, name))
        setattr(security, name, str(file))
    return security


def _seconds(walltime: str) -> int:
    days, _, clock = walltime.rpartition("-")
    hours, minutes, seconds = map(int, clock.split(":"))
    return ((int(days or 0) * 24 + hours) * 60 + minutes) * 60 + seconds


def _walltime(kind: str, walltime: str) -> str:
    """Convert [D-]HH:MM:SS to the batch system's form. Shorter forms are passed on unchanged."""
    if kind == "slurm" or walltime.count(":") != 2:
        return walltime
    seconds = _seconds(walltime)
    if kind == "lsf":
        return "{:02}:{:02}".format(*divmod(math.ceil(seconds / 60), 60))
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
