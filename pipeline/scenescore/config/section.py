"""What every part of the config has in common."""

from os import PathLike, fspath
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _path_text(value: Any) -> Any:
    return fspath(value) if isinstance(value, PathLike) else value


AnyCase = BeforeValidator(_lower)
OneOrMore = BeforeValidator(_listed)
Text = Annotated[str, Field(min_length=1)]
PathText = Annotated[Text, BeforeValidator(_path_text)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )
