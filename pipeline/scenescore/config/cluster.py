"""The keys that say where the work runs."""

from typing import Annotated, Literal

from pydantic import Field

from scenescore.config.section import AnyCase, Section


class Cluster(Section):
    """Where the work runs. No result depends on it."""

    kind: Annotated[Literal["local"], AnyCase] = "local"
    """`local` is threads in this process."""
    cores: Annotated[int, Field(ge=1)] | None = None
    """Threads. Default: all the cores that this process may use."""
