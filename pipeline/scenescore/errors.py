"""The errors that scenescore raises on purpose."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

from scenescore.redaction import redact, redact_path

NO_OBJECT_ROC = (
    "the object view has no ROC curve, since the places where no object was rightly found can't be counted "
    "as true negatives. Use its PR curve or false alarms per km², or the pixel view's ROC"
)


class ScenescoreError(Exception):
    """The base of every error that scenescore raises on purpose. The command line shows no traceback.

    Examples
    --------
    >>> issubclass(scenescore.InputError, scenescore.ScenescoreError)
    True
    """


class InputError(ScenescoreError):
    """A wrong config or input file.

    Attributes
    ----------
    where : str
        The file or key.
    cause, fix : str
        What is wrong, and what to do about it. None of the three holds a credential.

    Examples
    --------
    >>> try:
    ...     scenescore.evaluate("scores.tif", "absent.gpkg")
    ... except scenescore.InputError as error:
    ...     print(error.where.endswith("absent.gpkg"))
    True
    """

    def __init__(self, where: object, cause: str, fix: str) -> None:
        self.where, self.cause, self.fix = redact(redact_path(str(where))), redact(cause), redact(fix)
        super().__init__(self.where, self.cause, self.fix)

    def __str__(self) -> str:
        fix = self.fix if self.fix.endswith(("?", ".")) else f"{self.fix}."
        return f"{self.where}: {self.cause.rstrip('.')}.\n  Fix: {fix}"


MOST_ALIKE = 10  # one wrong key is a fault in each of perhaps 50,000 chips


class InputErrors(InputError):
    """Several errors that were found together."""

    def __init__(self, errors: Sequence[InputError]) -> None:
        super().__init__(errors[0].where, errors[0].cause, errors[0].fix)
        self.errors = list(errors)
        self.args = (self.errors,)

    def __str__(self) -> str:
        by_fix = defaultdict(list)
        for error in self.errors:
            by_fix[error.fix].append(error)
        lines = [f"{len(self.errors):,} faults"]
        for alike in by_fix.values():
            lines += map(str, alike[:MOST_ALIKE])
            if rest := dict.fromkeys(error.where for error in alike[MOST_ALIKE:]):
                lines.append(f"The same fix applies to {listing(rest, 2 * MOST_ALIKE)}.")
        return "\n".join(lines)


def raise_all(errors: Iterable[InputError]) -> None:
    """Raise the distinct errors as one, if there are any."""
    flat = (single for error in errors for single in getattr(error, "errors", [error]))
    distinct = list({str(error): error for error in flat}.values())
    if distinct:
        raise distinct[0] if len(distinct) == 1 else InputErrors(distinct)


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, for a message."""
    rest = iter(items)
    shown = ", ".join(map(str, islice(rest, most)))
    more = sum(1 for _ in rest)
    return f"{shown} and {more:,} more" if more else shown


def count_of(count: int, noun: str) -> str:
    """Such as "1 scene" or "1,200 scenes"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(text: str) -> str:
    """Text without control characters, so that a name from a file can't steer the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)


class ClusterError(ScenescoreError):
    """The cluster failed the run. Its arguments are the cause and the fix."""

    def __str__(self) -> str:
        cause, fix = self.args
        return f"cluster: {cause.rstrip('. ')}.\n  Fix: {fix}."
