"""Keeping passwords, signatures and keys out of messages and run folders."""

import os
import re
from functools import reduce

_SECRET_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AZURE_STORAGE_ACCESS_KEY",
    "AZURE_STORAGE_CONNECTION_STRING",
    "AZURE_STORAGE_SAS_TOKEN",
    "GDAL_HTTP_BEARER",
    "GDAL_HTTP_USERPWD",
    "GS_SECRET_ACCESS_KEY",
)
_ASSIGNMENT = re.compile(rf"""\b({"|".join(_SECRET_VARIABLES)})=(\\?["']?)[^\s"'$`\\]+""")
_LOGIN = re.compile(r"(?<=://)[^/\n]*@")
# In running text nothing marks the end of a URL that holds spaces. So its query is taken to reach the line's
# last `=` or `&`, which may hide a few harmless words too.
_QUERY_IN_TEXT = re.compile(
    r"""(https?://[^?\n]*)\?(?=\S)(?!REDACTED)(?:(?:(?!://)[^\n"])*[=&])?(?:[^\s"\\]*[^\s"'\\.,:)])?""", re.I
)
_QUERY_TO_END = re.compile(r"^(https?://[^?]*)\?.+", re.IGNORECASE | re.DOTALL)
_OPTION_WORDS = re.compile(
    r"""(?:=|--\S*(?:token|secret|pass|key)\S* )["']?([^\s"']{6,})|([\w+/-]{20,})""", re.I
)
# A dummy key such as "test" is also a word, so only long values are looked for in text.
_SHORTEST_SECRET = 16


def redact(text: str) -> str:
    """The text without URLs' passwords and queries, where signatures stand, or the environment's keys."""
    if "://" in text:
        text = _QUERY_IN_TEXT.sub(r"\1?REDACTED", _LOGIN.sub("REDACTED@", text))
    text = _ASSIGNMENT.sub(r"\1=\2REDACTED", text)
    for name in _SECRET_VARIABLES:
        if len(secret := os.environ.get(name, "")) >= _SHORTEST_SECRET:
            text = text.replace(secret, "REDACTED")
    return text


def redact_path(path: str) -> str:
    """`redact` for text that is one path or URL, whose query therefore runs to its end."""
    return redact(_QUERY_TO_END.sub(r"\1?REDACTED", path)) if "://" in path else path


def redact_values(text: str, options: object) -> str:
    """The text without what may be secrets in free-form options: assigned values and long words."""
    if isinstance(options, dict):
        options = list(options.values())
    if isinstance(options, list | tuple):
        return reduce(redact_values, options, text)
    for assigned, long in _OPTION_WORDS.findall(options if isinstance(options, str) else ""):
        text = text.replace(assigned or long, "REDACTED")
    return redact(text)
