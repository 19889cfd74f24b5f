"""Keeps an outage of PostgreSQL or Redis to a line now and then, in place of many tracebacks."""

import logging
import time

QUIET_SECONDS = 30
POSTGRESQL, REDIS = "PostgreSQL", "Redis"

# By name, so that an embedded console need not import the drivers.
_ERRORS = {
    "redis.exceptions.ConnectionError": REDIS,
    "redis.exceptions.TimeoutError": REDIS,
    "kombu.exceptions.OperationalError": REDIS,
    "psycopg.InterfaceError": POSTGRESQL,
    "psycopg.OperationalError": POSTGRESQL,
}
_LOST_CONNECTION = ("08", "57P")
"""How the SQLSTATE starts. A deadlock or a full disk is an `OperationalError` too."""


class OutageFilter(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._quiet_until: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if (outage := _outage_in(record)) is None:
            return True
        service, cause = outage
        if time.monotonic() < self._quiet_until.get(service, 0):
            return False
        self._quiet_until[service] = time.monotonic() + QUIET_SECONDS
        record.msg = "%s does not answer, and will be tried again: %s"
        record.args = (service, " ".join(cause.split()))
        record.exc_info = record.exc_text = None
        return True


def _outage_in(record: logging.LogRecord) -> tuple[str, str] | None:
    arguments = record.args if isinstance(record.args, tuple) else ()
    for error in (record.exc_info and record.exc_info[1], *arguments):
        while isinstance(error, BaseException):
            if service := _service_behind(error):
                return service, str(error)
            error = error.__cause__
    if record.name == "psycopg.pool" and record.levelno >= logging.WARNING:
        return POSTGRESQL, record.getMessage()
    return None


def _service_behind(error: BaseException) -> str | None:
    if (state := getattr(error, "sqlstate", None)) and not state.startswith(_LOST_CONNECTION):
        return None
    names = (f"{kind.__module__}.{kind.__name__}" for kind in type(error).__mro__)
    return next((_ERRORS[name] for name in names if name in _ERRORS), None)
