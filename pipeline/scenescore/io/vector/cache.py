"""A bounded store for what has been read, shared by a process's threads."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, Protocol, TypeVar
from weakref import WeakValueDictionary


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


T = TypeVar("T", bound=Sized)


class Cache(Generic[T]):
    """Drops the least recently used values once they hold over `budget` bytes.

    The latest `keep` stay whatever their size, or a large truth and prediction would evict each other.
    """

    def __init__(self, budget: int, keep: int) -> None:
        self._budget, self._keep, self._held = budget, keep, 0
        self._values: OrderedDict[Hashable, T] = OrderedDict()
        self._making: WeakValueDictionary[Hashable, threading.RLock] = WeakValueDictionary()
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """The key's value. Threads that ask at once wait for one of them to make it."""
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
                return self._values[key]
            making = self._making.setdefault(key, threading.RLock())
        with making:
            if (value := self._values.get(key)) is None:
                value = make()
                self._store(key, value)
            return value

    def pop(self, key: Hashable) -> T | None:
        with self._lock:
            if (value := self._values.pop(key, None)) is not None:
                self._held -= value.nbytes
            return value

    def _store(self, key: Hashable, value: T) -> None:
        with self._lock:
            self._values[key] = value
            self._held += value.nbytes
            while self._held > self._budget and len(self._values) > self._keep:
                self._held -= self._values.popitem(last=False)[1].nbytes
