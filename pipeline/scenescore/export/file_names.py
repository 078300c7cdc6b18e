"""File names made from users' text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from hashlib import sha256

MOST_BYTES = 150
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)")


def file_stems(names: Iterable[tuple[str, ...]]) -> dict[tuple[str, ...], str]:
    """A stem for each name, which any disk takes and tells from the others, whatever their order.

    A name's parts are joined by `_`. One that had to change, or that a disk might take for another, gains a
    digest after `~`.
    """
    plain = {name: _plain("_".join(name)) for name in names}
    uses = Counter(map(_folded, plain.values()))
    stems = {}
    for name, stem in plain.items():
        fits = stem == "_".join(name) and uses[_folded(stem)] == 1
        stems[name] = stem if fits else f"{stem}~{sha256(ascii(name).encode()).hexdigest()[:12]}"
    return stems


def _plain(text: str) -> str:
    stem = re.sub(r"[^\w.-]+|^[.-]+", "_", text).encode()[:MOST_BYTES].decode(errors="ignore")
    return f"_{stem}" if _WINDOWS_DEVICE.match(_folded(stem)) else stem


def _folded(stem: str) -> str:
    return unicodedata.normalize("NFKC", stem).upper().casefold()
