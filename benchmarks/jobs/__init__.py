"""Each module here lists its jobs in `JOBS`."""

import importlib
import pkgutil

from benchmarks.job import Job


def jobs_by_group() -> dict[str, list[Job]]:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    return {name: list(importlib.import_module(f"{__name__}.{name}").JOBS) for name in names}
