"""Makes the database refuse any change to the log but archiving and redaction.

It also puts SQLite in write-ahead mode.
"""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

FIXED = (
    *("id", "session_id", "seq", "event_id", "timestamp", "event_type", "version", "actor"),
    *("origin", "caused_by", "correlation_id", "retry_count", "run_id", "tokens", "occurred_at"),
    *("slot", "digest", "hash"),
)
OLD, NEW = (", ".join(f'{row}."{column}"' for column in FIXED) for row in ("OLD", "NEW"))

ARCHIVING = """
    OLD.payload IS NOT NULL AND NEW.payload IS NULL AND NEW.salt = OLD.salt AND EXISTS (
        SELECT 1 FROM sessions_app_segment segment
        WHERE segment.id = NEW.segment_id AND segment.session_id = OLD.session_id
        AND OLD.seq BETWEEN segment.first_seq AND segment.last_seq)"""
REDACTION = """
    length(NEW.salt) = 0 AND NEW.segment_id IS NULL
    AND replace(NEW.payload, '"$redacted":true', '') <> NEW.payload"""
ALLOWED = f"length(OLD.salt) > 0 AND (({ARCHIVING}) OR ({REDACTION}))"

STATEMENTS = {
    "sqlite": [
        "PRAGMA journal_mode=WAL",
        f"""CREATE TRIGGER IF NOT EXISTS event_no_update BEFORE UPDATE ON event
            WHEN (({OLD}) IS ({NEW}) AND {ALLOWED}) IS NOT TRUE
            BEGIN SELECT RAISE(ABORT, 'the event log is append-only'); END""",
        """CREATE TRIGGER IF NOT EXISTS event_no_delete BEFORE DELETE ON event
           BEGIN SELECT RAISE(ABORT, 'the event log is append-only'); END""",
    ],
    "postgresql": [
        f"""CREATE OR REPLACE FUNCTION refuse_event_change() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN
            IF TG_OP = 'UPDATE' AND ({OLD}) IS NOT DISTINCT FROM ({NEW}) AND {ALLOWED}
            THEN RETURN NEW; END IF;
            RAISE integrity_constraint_violation USING MESSAGE = 'the event log is append-only';
            END $$""",
        """CREATE OR REPLACE TRIGGER event_no_update BEFORE UPDATE ON event
           FOR EACH ROW EXECUTE FUNCTION refuse_event_change()""",
        """CREATE OR REPLACE TRIGGER event_no_delete BEFORE DELETE OR TRUNCATE ON event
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
