"""Raises the limit on open files, and refuses the requests for which it has no room."""

import logging
import resource

from sessions_app.errors import Unavailable

logger = logging.getLogger(__name__)

OPEN_FILES = 65_536
"""Each viewer and each held request is a socket, and a shell's usual limit is 256 or 1,024."""
RESERVED_FILES = 100
"""For the database, the workers and their tools."""
FILES_PER_REQUEST = 3
"""Its socket, its body, and the model's socket."""
KEPT_FOR_PAGES = 10
"""Requests that the gateway and streams leave free, so that a person can still step in."""


def raise_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        except (OSError, ValueError) as error:
            logger.warning("The limit on open files stays at %d: %s", soft, error)


def most_requests(*, is_long_lived: bool) -> int:
    """Return how many requests may be under way, counting a new one of this kind."""
    room = (_limit() - RESERVED_FILES) // FILES_PER_REQUEST
    return max(room - KEPT_FOR_PAGES, 1) if is_long_lived else max(room, KEPT_FOR_PAGES)


class TooManyConnections(Unavailable):
    code = "too_many_connections"

    def __init__(self) -> None:
        super().__init__(
            f"The console has as many requests open as its limit of {_limit():,} open files "
            "allows. Try again later, or raise the limit (`ulimit -n`) and restart it."
        )


def _limit() -> int:
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return OPEN_FILES if soft == resource.RLIM_INFINITY else soft
