"""What libraries raise for a bad file, as messages."""

from collections.abc import Iterator
from contextlib import contextmanager

from scenescore.errors import InputError

_AGAIN = "check that it is whole and in the format that its name says; copy or export it again"


@contextmanager
def reading(path: str, *library_errors: type[Exception]) -> Iterator[None]:
    """Report the system's errors, and those of a format's library, against the file."""
    expected: tuple[type[Exception], ...] = (OSError, *library_errors)
    try:
        yield
    except FileNotFoundError:
        raise InputError(path, "there is no such file", "check the path") from None
    except (PermissionError, IsADirectoryError) as error:
        raise InputError(
            path, f"it can't be opened: {error.strerror}", "name a file that you may read"
        ) from None
    except UnicodeDecodeError:
        raise not_utf8(path) from None
    except expected as error:
        raise InputError(path, f"it can't be read: {str(error)[:300]}", _AGAIN) from None


def not_utf8(path: str) -> InputError:
    return InputError(path, "its text is not UTF-8", "save it with the UTF-8 encoding")
