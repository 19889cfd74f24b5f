"""Takes connections from the pool so that a restart costs no time, and a failure names its cause.

The pool's own health check waits twice as long after each dead connection that it finds, so with
a few of them it is still sleeping when its time is up.
"""

from typing import Any

from django.db.backends.postgresql import base
from psycopg import Connection, OperationalError, connect
from psycopg_pool import ConnectionPool, PoolTimeout


class DatabaseWrapper(base.DatabaseWrapper):
    pool: Any

    def get_new_connection(self, conn_params: dict[str, Any]) -> Connection:
        connection = self._take(conn_params)
        if self.pool:
            try:
                ConnectionPool.check_connection(connection)
            except OperationalError:
                self.pool.drain()  # The others are as old as this one.
                self.pool.putconn(connection)
                return self._take(conn_params)
        return connection

    def _take(self, parameters: dict[str, Any]) -> Connection:
        try:
            connection: Connection = super().get_new_connection(parameters)
        except PoolTimeout:
            connect(**parameters).close()  # If the server refuses, this raises its reason.
            raise OperationalError(
                f"All {self.pool.max_size} database connections of this process are in use. "
                "Raise HARNESS_DATABASE_CONNECTIONS."
            ) from None
        return connection
