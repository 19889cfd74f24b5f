"""Queries that are compiled once. The ORM takes ten times as long to build one as to run it."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cache
from typing import Any, Generic, ParamSpec, TypeVar

from django.db import connection, models
from django.db.models import Expression, QuerySet

Arguments = ParamSpec("Arguments")
Row = TypeVar("Row", bound=models.Model)

_FIELDS: dict[type, Callable[[], Any]] = {
    int: models.BigIntegerField,
    str: models.TextField,
    datetime: models.DateTimeField,
}


class prepared(Generic[Arguments, Row]):
    """Makes a function that returns a queryset return its rows, for a query that every step runs.

    The function is called once, with blanks for its arguments. So it may only hand them to
    lookups, and must take all that varies, the time too, as a positional argument: an `int`, a
    `str`, a `datetime`, or a list of those that is not empty. Rows come without related rows.
    """

    def __init__(self, build: Callable[Arguments, QuerySet[Row]]) -> None:
        self._build: Callable[..., QuerySet[Row]] = build
        self._compiled: dict[object, _Compiled[Row]] = {}

    def __call__(self, *arguments: Arguments.args, **named: Arguments.kwargs) -> list[Row]:
        shape = tuple(len(each) if isinstance(each, list) else None for each in arguments)
        if shape not in self._compiled:
            blanks = (_blank(each, place) for place, each in enumerate(arguments))
            self._compiled[shape] = _Compiled(self._build(*blanks))
        return self._compiled[shape].run(arguments)


def current(model: type[Row], pk: int | str) -> Row:
    """The row as it is now."""
    for row in _by_key(model)(pk):
        return row
    raise model.DoesNotExist(f"There is no {model.__name__} {pk}.")  # type: ignore[attr-defined]


@cache
def _by_key(model: type[Any]) -> "prepared[[int | str], Any]":
    return prepared(lambda pk: model._default_manager.filter(pk=pk))


class _Compiled(Generic[Row]):
    def __init__(self, rows: QuerySet[Row]) -> None:
        self.model = rows.model
        self.compiler: Any = rows.query.get_compiler(rows.db)
        self.sql, self.parameters = self.compiler.as_sql()
        columns = [column for column, *_ in self.compiler.select]
        self.names = [column.target.attname for column in columns]
        self.converters = self.compiler.get_converters(columns)

    def run(self, arguments: Sequence[Any]) -> list[Row]:
        values = [p.filled(arguments) if isinstance(p, _Blank) else p for p in self.parameters]
        with connection.cursor() as cursor:
            cursor.execute(self.sql, values)
            rows = self.compiler.apply_converters(cursor.fetchall(), self.converters)
        return [self.model.from_db(self.compiler.using, self.names, row) for row in rows]


class _Blank(Expression):
    """Compiles to a parameter that is the blank itself, and knows which argument fills it."""

    def __init__(self, kind: type, *path: int) -> None:
        super().__init__(_FIELDS[kind]())
        self.path = path

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "%s", [self]

    def filled(self, arguments: Sequence[Any]) -> Any:
        value: Any = arguments
        for place in self.path:
            value = value[place]
        return self.output_field.get_db_prep_value(value, connection)


def _blank(example: object, *path: int) -> object:
    if isinstance(example, list):
        return [_blank(each, *path, place) for place, each in enumerate(example)]
    return _Blank(next(kind for kind in _FIELDS if isinstance(example, kind)), *path)
