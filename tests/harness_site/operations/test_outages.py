"""What the server's log says of an outage."""

import logging

import psycopg
import redis
from django.db import OperationalError

from harness_site.operations.outages import OutageFilter


def logged(outages, error):
    record = logging.makeLogRecord({"msg": "It failed.", "exc_info": (type(error), error, None)})
    return logging.Formatter().format(record) if outages.filter(record) else None


def from_django(cause):
    error = OperationalError(str(cause))
    error.__cause__ = cause
    return error


def test_each_outage_is_one_line_and_other_failures_are_told_in_full():
    outages, lost = OutageFilter(), from_django(psycopg.errors.AdminShutdown("shutting\n down"))

    assert logged(outages, lost).endswith("will be tried again: shutting down")
    assert logged(outages, lost) is None
    assert logged(outages, redis.ConnectionError("refused")).startswith("Redis does not answer")
    for other in (
        from_django(psycopg.errors.DeadlockDetected("deadlock")),
        ConnectionError("tool"),
    ):
        assert logged(outages, other).startswith("It failed.\n")
