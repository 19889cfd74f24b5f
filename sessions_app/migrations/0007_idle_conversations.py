"""Adds what archiving, retention and the lists need in order not to read every session."""

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def fill_recency(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    editor.execute("UPDATE session SET recency = last_timestamp")


class Migration(migrations.Migration):
    dependencies = [
        ("sessions_app", "0006_tool_start_indexes"),
    ]

    operations = [
        migrations.AddField(
            model_name="session",
            name="archived_through",
            field=models.BigIntegerField(
                db_default=0, default=0, help_text="Even its context is archived, up to this event."
            ),
        ),
        migrations.AddField(
            model_name="session",
            name="expired",
            field=models.BooleanField(
                db_default=False,
                default=False,
                help_text="Erased at the end of its retention period.",
            ),
        ),
        migrations.AddField(
            model_name="session",
            name="recency",
            field=models.BigIntegerField(db_default=0, default=0, editable=False),
        ),
        migrations.AddIndex(
            model_name="eventrow",
            index=models.Index(
                condition=models.Q(("event_type", "OBSERVATION")),
                fields=["session", "seq"],
                name="event_observation",
            ),
        ),
        migrations.AddIndex(
            model_name="segment",
            index=models.Index(fields=["name"], name="segment_by_file"),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(fields=["recency"], name="session_recency"),
        ),
        migrations.AddIndex(
            model_name="session",
            index=models.Index(fields=["agent", "recency"], name="session_agent_recency"),
        ),
        migrations.RunPython(fill_recency, migrations.RunPython.noop),
    ]
