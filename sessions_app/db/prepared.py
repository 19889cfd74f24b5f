"""Queries that are compiled once. The ORM takes ten times as long to build one as to run it."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cache
from typing import Any, Generic, ParamSpec, TypeVar

from django.db import connections, models, transaction
from django.db.models import Expression, QuerySet
from django.db.models.sql import UpdateQuery

from sessions_app.db.sql import execute

Arguments = ParamSpec("Arguments")
Row = TypeVar("Row")
Statement = TypeVar("Statement")
Instance = TypeVar("Instance", bound=models.Model)

_FIELDS: dict[type, Callable[[], Any]] = {
    int: models.BigIntegerField,
    str: models.TextField,
    datetime: models.DateTimeField,
}


class prepared(Generic[Arguments, Row]):
    """Makes a function that returns a queryset return its rows, for a query that every step runs.

    The function is called once, with blanks for its arguments. So it may only hand them to
    lookups, and must take all that varies, the time too, as a positional argument: an `int`, a
    `str`, a `datetime`, or a list of those that is not empty. Rows come without related rows, and
    a `values_list` must be flat.
    """

    def __init__(self, build: Callable[Arguments, QuerySet[Any, Row]]) -> None:
        self._compiled = _ByShape(build, _Select)

    def __call__(self, *arguments: Arguments.args, **named: Arguments.kwargs) -> list[Row]:
        return self._compiled.for_(arguments).run(arguments)


class prepared_update(Generic[Arguments]):
    """As `prepared`, for a function that returns a queryset and the changes to make to its rows.

    A call returns how many rows it changed. The queryset may join other tables.
    """

    def __init__(self, build: Callable[Arguments, tuple[QuerySet[Any], dict[str, Any]]]) -> None:
        self._compiled = _ByShape(build, _Update)

    def __call__(self, *arguments: Arguments.args, **named: Arguments.kwargs) -> int:
        return self._compiled.for_(arguments).run(arguments)


def current(model: type[Instance], pk: int | str) -> Instance:
    """The row as it is now."""
    return _only(model, "pk", pk)


def named(model: type[Instance], name: str) -> Instance:
    """Return the row that has this unique `name`."""
    return _only(model, "name", name)


def _only(model: Any, field: str, key: int | str) -> Any:
    for row in _by_key(model, field)(key):
        return row
    raise model.DoesNotExist(f"There is no {model.__name__} {key}.")


@cache
def _by_key(model: type[Any], field: str) -> "prepared[[int | str], Any]":
    return prepared(lambda key: model._default_manager.filter(**{field: key}))


class _ByShape(Generic[Statement]):
    """Compiles a statement once for each set of lengths that its lists have."""

    def __init__(self, build: Callable[..., Any], kind: Callable[[Any], Statement]) -> None:
        self._build, self._kind = build, kind
        self._known: dict[object, Statement] = {}

    def for_(self, arguments: Sequence[Any]) -> Statement:
        shape = tuple([len(each) if isinstance(each, list) else None for each in arguments])
        if shape not in self._known:
            blanks = (_blank(each, place) for place, each in enumerate(arguments))
            self._known[shape] = self._kind(self._build(*blanks))
        return self._known[shape]


class _Select:
    def __init__(self, rows: QuerySet[Any]) -> None:
        self.model = None if rows.query.values_select else rows.model
        self.compiler: Any = rows.query.get_compiler(rows.db)
        self.sql, self.parameters = self.compiler.as_sql()
        columns = [column for column, *_ in self.compiler.select]
        self.names = [column.target.attname for column in columns]
        self.converters = self.compiler.get_converters(columns)

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        db = connections["default"]
        found = execute(db, self.sql, _filled(self.parameters, arguments, db))
        rows = self.compiler.apply_converters(found, self.converters)
        if self.model is None:
            return [row[0] for row in rows]
        return [self.model.from_db(db.alias, self.names, row) for row in rows]


class _Update:
    def __init__(self, built: tuple[QuerySet[Any], dict[str, Any]]) -> None:
        rows, changes = built
        query: Any = rows.query.chain(UpdateQuery)
        query.add_update_values(changes)
        self.sql, self.parameters = query.get_compiler(rows.db).as_sql()

    def run(self, arguments: Sequence[Any]) -> int:
        db = connections["default"]
        with transaction.mark_for_rollback_on_error(), db.cursor() as cursor:
            cursor.execute(self.sql, _filled(self.parameters, arguments, db))
            return int(cursor.rowcount)


def _filled(parameters: Sequence[Any], arguments: Sequence[Any], db: Any) -> list[Any]:
    return [each.filled(arguments, db) if isinstance(each, _Blank) else each for each in parameters]


class _Blank(Expression):
    """Compiles to a parameter that is the blank itself, and knows which argument fills it."""

    def __init__(self, kind: type, *path: int) -> None:
        super().__init__(_FIELDS[kind]())
        self.path = path

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "%s", [self]

    def filled(self, arguments: Sequence[Any], db: Any) -> Any:
        value: Any = arguments
        for place in self.path:
            value = value[place]
        return self.output_field.get_db_prep_value(value, db)


def _blank(example: object, *path: int) -> object:
    if isinstance(example, list):
        return [_blank(each, *path, place) for place, each in enumerate(example)]
    return _Blank(next(kind for kind in _FIELDS if isinstance(example, kind)), *path)
