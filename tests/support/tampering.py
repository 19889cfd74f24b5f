"""Changes the log behind the console's back, as someone with access to the database could."""

from django.db import connection, transaction


def tamper(*statements):
    with transaction.atomic(), connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("SET LOCAL session_replication_role = replica")
        else:
            # The test's database is restored afterwards, triggers included.
            cursor.execute("DROP TRIGGER IF EXISTS event_no_update")
            cursor.execute("DROP TRIGGER IF EXISTS event_no_delete")
        for statement in statements:
            cursor.execute(statement)
