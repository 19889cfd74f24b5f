"""Runs SQL that is already written. On SQLite, Django's cursor takes longer than most queries."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper


def execute(db: BaseDatabaseWrapper, statement: str, values: Sequence[Any]) -> list[Any]:
    """Return the statement's rows. One that writes must be in a transaction."""
    if db.vendor != "sqlite" or db.queries_logged:
        with db.cursor() as cursor:
            cursor.execute(statement, values)
            return cursor.fetchall() if cursor.description else []
    db.validate_no_broken_transaction()
    db.ensure_connection()
    with db.wrap_database_errors:
        return db.connection.execute(
            _with_question_marks(statement, len(values)), values
        ).fetchall()


@lru_cache(maxsize=512)
def _with_question_marks(statement: str, count: int) -> str:
    return statement % (("?",) * count)
