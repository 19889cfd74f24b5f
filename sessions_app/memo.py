"""Remembers what pure functions made of JSON that comes again with every request."""

import marshal
from collections.abc import Callable
from functools import lru_cache, wraps
from hashlib import sha256
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def by_content(
    entries: int, max_bytes: float = float("inf")
) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Cache a function by a hash of its arguments, which are plain data, and are not kept.

    Callers share a result, so none may change it.
    """

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        slot_for: Callable[[bytes], list[T]] = lru_cache(entries)(lambda digest: [])

        @wraps(function)
        def cached(*arguments: P.args, **named: P.kwargs) -> T:
            # Unlike `==`, this tells 1 from 1.0, and one order of keys from another.
            given: Any = arguments, named
            try:
                content = marshal.dumps(given, 2)
            except ValueError:  # Nested too deeply, which is for the function to say.
                return function(*arguments, **named)
            slot = slot_for(sha256(content).digest()) if len(content) <= max_bytes else []
            if not slot:
                slot.append(function(*arguments, **named))
            return slot[0]

        return cached

    return decorate
