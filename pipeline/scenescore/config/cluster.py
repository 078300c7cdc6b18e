"""The keys that say where the work runs."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, FiniteFloat, model_validator

from scenescore.config.section import AnyCase, PathText, Section

Kind = Literal["local", "distributed", "scheduler", "slurm", "pbs", "sge", "lsf", "htcondor"]


def _written_as(pattern: str, form: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"write {form}")
        return text

    return AfterValidator(check)


# These go into job scripts, where anything but a plain word could be read as a command or a directive.
Name = Annotated[str, _written_as(r"[\w@][\w.@:,/+-]*", "one word, of letters, digits and . _ - @ : , / +")]
Walltime = Annotated[str, _written_as(r"(\d+-)?\d+(:\d\d?){0,2}", "a time such as 01:30:00")]
Memory = Annotated[str, _written_as(r"(?i)(?=.*[1-9])\d+(\.\d+)? ?[MGT](i?B)?", "a size such as 8GB")]


class Cluster(Section):
    """Where the work runs. No result depends on it."""

    kind: Annotated[Kind | None, AnyCase] = None
    """`local` (this machine), `distributed` (Dask's processes here), `scheduler` (a running Dask scheduler)
    or a batch system. Default: the active `distributed.Client` if there is one, else `local`."""
    jobs: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """Batch jobs (default: 2), or processes under `distributed` (default: enough to use every core)."""
    cores: Annotated[int, Field(ge=1, le=1024)] | None = None
    """Cores for each job or process (default: 1). Under `local`, the cores to use (default: all)."""
    memory: Memory | None = None
    """Memory for each job or process, such as `8GB`. Default for a batch job: 2 GiB for each core."""
    walltime: Walltime | None = None
    """Each job's time limit, such as `01:30:00`. A job that reaches it is replaced."""
    queue: Name | None = None
    """The queue or partition."""
    account: Name | None = None
    """The account or project to charge."""
    host: Name | None = None
    """The name or address at which batch jobs reach this machine. Default: its host name."""
    interface: Name | None = None
    """The network interface, such as `ib0`, for this machine and the jobs, in place of `host`."""
    address: Annotated[str, _written_as(r"(\w+://)?\S+", "an address such as tcp://head:8786")] | None = None
    """Where the scheduler listens, for `kind: scheduler`."""
    timeout: Annotated[FiniteFloat, Field(gt=0)] | None = None
    """Seconds to wait while there is no worker. Default: 3600 for a batch system, else 120."""
    scratch: (
        Annotated[PathText, _written_as(r"(?s)(?!.*://).+", "the path of a folder, not a URL")] | None
    ) = None
    """A folder that the driver and all workers see, for the shapes of a large run while it lasts. Default: in
    the run folder."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Arguments that go to dask-jobqueue as they are."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kind is None and (
            keys := [key for key, value in self if value and key not in ("cores", "scratch")]
        ):
            raise ValueError(f"`{keys[0]}` has no effect without `kind`, so give that too")
        if self.kind == "scheduler" and not self.address:
            raise ValueError("`kind: scheduler` needs `address`, such as tcp://head:8786")
        if self.host and self.interface:
            raise ValueError("`host` and `interface` are two ways to pick the network, so keep one")
        if self.kind == "htcondor" and self.walltime and self.walltime.count(":") != 2:
            raise ValueError("under HTCondor, write `walltime` as HH:MM:SS")
        return self
