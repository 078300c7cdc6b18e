"""Paths with placeholders, such as preds/{city}/{id}.tif."""

import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from scenescore.errors import InputError
from scenescore.io.folders import is_glob
from scenescore.io.storage import list_files

Values = dict[str, str]

_TOKEN = re.compile(r"\{\{|\}\}|\{(\w+)\}")


@dataclass(frozen=True)
class Pattern:
    """`{name}` stands for any text within one folder's or file's name. `{{` and `}}` are braces."""

    texts: tuple[str, ...]  # the literal text before, between and after the placeholders
    slots: tuple[str, ...] = ()

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.slots))

    @property
    def folder(self) -> str:
        """The deepest folder that holds every match."""
        return self.texts[0].partition("*")[0].replace(os.sep, "/").rpartition("/")[0] or "/"

    def fill(self, values: Mapping[str, str]) -> str:
        """The path for these values. A placeholder without one stays as it is."""
        filled = (values.get(slot, f"{{{slot}}}") for slot in self.slots)
        return self.texts[0] + "".join(
            value + text for value, text in zip(filled, self.texts[1:], strict=True)
        )

    def match(self, path: str) -> Values | None:
        found = self._regex.fullmatch(path.replace(os.sep, "/"))
        if found is None:
            return None
        # macOS writes an accented letter as two characters, and other systems as one.
        values = dict(zip(self.names, (unicodedata.normalize("NFC", v) for v in found.groups()), strict=True))
        for names in self._side_by_side:
            values |= self._divided("".join(values[name] for name in names), names)
        return values

    def _divided(self, text: str, names: list[str]) -> Values:
        """Placeholders with nothing between them part where digits begin or end, as austin12 does."""
        parts = re.findall(r"\d+|\D+", text)
        if len(parts) != len(names):
            cause = f"nothing tells how to divide {text!r} among {''.join(f'{{{name}}}' for name in names)}"
            fix = "write one placeholder in their place, or put the text that separates them between them"
            raise InputError(self.fill({}), cause, fix)
        return dict(zip(names, parts, strict=True))

    @cached_property
    def _side_by_side(self) -> list[list[str]]:
        """The runs of adjacent placeholders, without those whose text is settled elsewhere in the path."""
        runs: list[list[str]] = []
        for text, slot in zip(self.texts, self.slots, strict=False):
            if text or not runs:
                runs.append([])
            runs[-1].append(slot)
        rounded_ratios = {run[0] for run in runs if len(run) == 1}
        parts = (
            list(part)
            for run in runs
            for known, part in groupby(run, rounded_ratios.__contains__)
            if not known
        )
        return [part for part in parts if len(set(part)) > 1]

    def matches(self) -> Iterator[tuple[Values, str]]:
        """The path of each match. It keeps any `*`, and so stands for all the files with these values."""
        whole = self.fill({}).replace(os.sep, "/").rstrip("/")
        paths = list_files(self.folder, whole[len(self.folder.rstrip("/")) :].count("/"))
        if not is_glob(whole):
            yield from ((values, path) for path in paths if (values := self.match(path)) is not None)
            return
        if re.search(r"\*\*|\*\{\w+\}|\{\w+\}\*", whole):
            cause = "nothing tells where its placeholders end and its `*` begins"
            raise InputError(whole, cause, "put the text that separates them between them, and write no `**`")
        spelt = {}
        for path in paths:
            if found := self._regex.fullmatch(path.replace(os.sep, "/")):
                spelt[self.fill(dict(zip(self.names, found.groups(), strict=True)))] = self.match(path) or {}
        yield from ((values, path) for path, values in spelt.items())

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        *texts, last = (text.replace(os.sep, "/") for text in self.texts)
        parts = []
        for position, (text, slot) in enumerate(zip(texts, self.slots, strict=True)):
            visible = r"(?!\.)" if text.endswith("/") else ""  # as with a shell's *, hidden files don't match
            again = f"(?:\\{self.names.index(slot) + 1})"
            parts += [_literal(text), again if slot in self.slots[:position] else f"{visible}([^/]+?)"]
        stem, dot, ending = last.rstrip("/").rpartition(".")
        # A scene saved as .TIF among .tif would otherwise be left out unseen.
        return re.compile("".join(parts) + f"{_literal(stem + dot)}(?{'i' * len(dot)}:{_literal(ending)})")


def _literal(text: str) -> str:
    return re.escape(text).replace(r"\*", "[^/]*")


def parse_pattern(path: str) -> Pattern:
    texts, slots, position = [""], [], 0
    for token in _TOKEN.finditer(path):
        texts[-1] += path[position : token.start()]
        position = token.end()
        if token[1]:
            slots.append(token[1])
            texts.append("")
        else:
            texts[-1] += token[0][0]
    texts[-1] += path[position:]
    return Pattern(tuple(texts), tuple(slots))
