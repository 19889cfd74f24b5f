"""Remembers what pure functions made of JSON that clients send again with every request."""

import marshal
from collections.abc import Callable
from functools import lru_cache, wraps
from hashlib import sha256
from typing import Any, TypeVar

T = TypeVar("T")


def by_content(
    entries: int, max_bytes: float = float("inf")
) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Cache a function by a hash of its arguments, which are plain data, and are not kept."""

    def decorate(function: Callable[..., T]) -> Callable[..., T]:
        slot_for: Callable[[bytes], list[T]] = lru_cache(entries)(lambda digest: [])

        @wraps(function)
        def cached(*arguments: Any) -> T:
            # Unlike `==`, this tells 1 from 1.0, and one order of keys from another.
            try:
                content = marshal.dumps(arguments, 2)
            except ValueError:  # Nested too deeply, which is for the function to say.
                return function(*arguments)
            slot = slot_for(sha256(content).digest()) if len(content) <= max_bytes else []
            if not slot:
                slot.append(function(*arguments))
            return slot[0]

        return cached

    return decorate
