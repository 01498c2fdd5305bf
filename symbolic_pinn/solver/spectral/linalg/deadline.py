"""Lets `max_time` end an assembly or a factorisation, one of which can take many seconds in three dimensions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

_expired = ContextVar[Callable[[], bool]]("expired", default=bool)


class _OutOfTime(Exception):
    pass


def check() -> None:
    """Long loops call this."""
    if _expired.get()():
        raise _OutOfTime


@contextmanager
def until(expired: Callable[[], bool]) -> Iterator[None]:
    """Leaves the rest of the block undone at the first `check` after the time is up."""
    token = _expired.set(expired)
    try:
        with suppress(_OutOfTime):
            yield
    finally:
        _expired.reset(token)
