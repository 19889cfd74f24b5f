"""Lets the threads of one process write in turn, and pass their connections on.

SQLite has no queue: a writer that finds the file locked sleeps, for ever longer, and tries again.
Among a hundred threads the lock then lies idle, and an unlucky one waits until its lease is lost.
"""

import sqlite3
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from django.db import OperationalError
from django.db.backends.sqlite3 import base

MAX_SET_ASIDE = 8

_WRITES = ("INSERT", "UPDATE", "DELETE")
_turns: dict[object, threading.Lock] = defaultdict(threading.Lock)
_set_aside: dict[object, list[sqlite3.Connection]] = defaultdict(list)


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.execute_wrappers.append(self._in_turn)
        self._turn: threading.Lock | None = None

    def get_new_connection(self, conn_params: dict[str, Any]) -> sqlite3.Connection:
        try:
            return _set_aside[self.settings_dict["NAME"]].pop()
        except IndexError:
            return super().get_new_connection(conn_params)

    def set_aside(self) -> None:
        """Keep an ending thread's connection for reuse. A new one would parse the schema again."""
        spares = _set_aside[self.settings_dict["NAME"]]
        if self.connection and not self.connection.in_transaction and len(spares) < MAX_SET_ASIDE:
            spare, self.connection = self.connection, None
            spares.append(spare)
        self.close()

    def _in_turn(self, execute: Callable[..., Any], sql: str, *arguments: Any) -> Any:
        """Queue a write that is outside any transaction, since it is one of its own."""
        if self._turn or not sql.startswith(_WRITES):
            return execute(sql, *arguments)
        self._take_turn()
        try:
            return execute(sql, *arguments)
        finally:
            self._pass_turn()

    def _start_transaction_under_autocommit(self) -> None:
        self._take_turn()
        try:
            with self.wrap_database_errors:
                self.connection.execute("BEGIN IMMEDIATE")
        finally:
            self._pass_turn()

    def _take_turn(self) -> None:
        turn = _turns[self.settings_dict["NAME"]]
        if not turn.acquire(timeout=self.settings_dict["OPTIONS"].get("timeout", -1)):
            raise OperationalError("database is locked")
        self._turn = turn

    def _pass_turn(self) -> None:
        if self._turn and not self.connection.in_transaction:
            self._end_turn()

    def _end_turn(self) -> None:
        turn, self._turn = self._turn, None
        if turn:
            turn.release()

    def commit(self) -> None:
        super().commit()  # If this fails, Django rolls back.
        self._pass_turn()

    def rollback(self) -> None:
        super().rollback()  # If this fails, Django closes the connection.
        self._pass_turn()

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._end_turn()
