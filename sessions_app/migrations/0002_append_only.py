"""Makes the database itself refuse to change the log, and puts SQLite in write-ahead mode."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

STATEMENTS = {
    "sqlite": [
        "PRAGMA journal_mode=WAL",
        """CREATE TRIGGER IF NOT EXISTS event_no_update BEFORE UPDATE ON event
           BEGIN SELECT RAISE(ABORT, 'the event log is append-only'); END""",
        """CREATE TRIGGER IF NOT EXISTS event_no_delete BEFORE DELETE ON event
           BEGIN SELECT RAISE(ABORT, 'the event log is append-only'); END""",
    ],
    "postgresql": [
        """CREATE OR REPLACE FUNCTION refuse_event_change() RETURNS trigger LANGUAGE plpgsql AS $$
           BEGIN RAISE integrity_constraint_violation
           USING MESSAGE = 'the event log is append-only'; END $$""",
        """CREATE OR REPLACE TRIGGER event_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON event
           FOR EACH STATEMENT EXECUTE FUNCTION refuse_event_change()""",
    ],
}


def protect(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for statement in STATEMENTS[editor.connection.vendor]:
        editor.execute(statement)


class Migration(migrations.Migration):
    atomic = False  # SQLite cannot change its journal mode inside a transaction.
    dependencies = [("sessions_app", "0001_initial")]
    operations = [migrations.RunPython(protect)]
