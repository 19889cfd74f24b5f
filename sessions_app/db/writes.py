"""Writes single rows by their fields, with SQL that is made once. No signal or cascade follows.

For the writes of every step and call, where the ORM takes longer than the database.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, TypeVar

from django.db import connections, models, transaction

from sessions_app.db.sql import execute

Row = TypeVar("Row", bound=models.Model)


def insert(row: Row) -> Row:
    """Store a new row whose key the database gives, and set that key."""
    fields = (field for field in row._meta.concrete_fields if not field.primary_key)
    values = {field.attname: getattr(row, field.attname) for field in fields}
    columns, marks = _columns(type(row), tuple(values)), ["%s"] * len(values)
    statement = f"INSERT INTO {{}} ({', '.join(columns)}) VALUES ({', '.join(marks)}) RETURNING id"
    [(row.pk,)] = _execute(type(row), statement, values.items())
    row._state.adding, row._state.db = False, "default"
    return row


def update(model: type[models.Model], where: Mapping[str, Any], **changes: Any) -> bool:
    """Give plain values to the row whose fields equal `where`, and tell whether there is one."""
    statement = f"UPDATE {{}} SET {_equal(model, changes, ', ')} WHERE {_equal(model, where)}"
    return bool(_execute(model, f"{statement} RETURNING 1", [*changes.items(), *where.items()]))


def delete(row: models.Model) -> None:
    statement = f"DELETE FROM {{}} WHERE {_equal(type(row), ['pk'])} RETURNING 1"
    _execute(type(row), statement, [("pk", row.pk)])


def _equal(model: Any, names: Iterable[str], joint: str = " AND ") -> str:
    return joint.join([f"{column} = %s" for column in _columns(model, tuple(names))])


@cache
def _columns(model: type[Any], names: tuple[str, ...]) -> list[str]:
    return [f'"{_field(model, name).column}"' for name in names]


def _field(model: type[Any], name: str) -> Any:
    return model._meta.pk if name == "pk" else model._meta.get_field(name)


def _execute(model: type[Any], statement: str, values: Iterable[tuple[str, Any]]) -> list[Any]:
    db = connections["default"]
    given = [_field(model, name).get_db_prep_save(value, db) for name, value in values]
    with transaction.atomic(savepoint=False):
        return execute(db, statement.format(f'"{model._meta.db_table}"'), given)
