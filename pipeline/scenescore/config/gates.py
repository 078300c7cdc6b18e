"""`require` lines: a path into the summary, a comparison and a value. They are parsed, never run as code."""

import operator
import re
from dataclasses import dataclass

from scenescore.errors import InputError

COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
}
_NAME_PLACES = {"scenes": 1, "classes": 1, "groups": 2}
_QUOTED = r"""(?:"[^"]*"|'[^']*')"""
_BARE = r"""[^\s.\[\]"'<>=!()]+"""
_STEP = rf"\.({_BARE}|{_QUOTED})|\[([0-9]+|{_QUOTED})\]"
_NUMBER = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_LINE = re.compile(
    rf"(?P<path>{_BARE}(?:{_STEP})*)\s*(?P<comparison>{'|'.join(COMPARISONS)})\s*"
    rf"(?P<limit>{_NUMBER}|(?i:true|false))"
)


@dataclass(frozen=True)
class Gate:
    path: tuple[str, ...]
    comparison: str
    limit: float | bool
    every: int | None = None  # the place in the path of a bare `*`

    def holds(self, value: float | None) -> bool:
        return value is not None and COMPARISONS[self.comparison](value, self.limit)


def parse_gate(line: str) -> Gate:
    parts = _LINE.fullmatch(line.strip())
    if not parts:
        raise InputError(
            f"require: {line:.200}",
            "it is not a path, a comparison and a number",
            "write one condition to a line, like `overall.pixel.roc_auc >= 0.9` or "
            '`scenes["a.b"].object.at[0].fp < 5`',
        )
    steps = [named or indexed for named, indexed in re.findall(_STEP, f".{parts['path']}")]
    stars = [place for place, step in enumerate(steps) if step == "*"]
    if stars and stars != [_NAME_PLACES.get(steps[0])]:
        raise InputError(
            f"require: {line:.200}",
            "`*` stands only for the name of a scene, a class or a group",
            'start with `scenes.*`, `classes.*` or `groups.district.*`; a name that is a star is `["*"]`',
        )
    limit = parts["limit"].lower()
    return Gate(
        tuple(step[1:-1] if step[0] in "\"'" else step for step in steps),
        parts["comparison"],
        limit == "true" if limit.isalpha() else float(limit),
        stars[0] if stars else None,
    )
