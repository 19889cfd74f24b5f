"""Marks the sessions that only record what happened elsewhere."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("sessions_app", "0008_snowball_stems"),
    ]

    operations = [
        migrations.AddField(
            model_name="session",
            name="is_history",
            field=models.BooleanField(
                db_default=False,
                default=False,
                help_text="Imported under its agent. It is there to be read, and fires nothing.",
            ),
        ),
        migrations.AddField(
            model_name="session",
            name="is_traced",
            field=models.BooleanField(
                db_default=False, default=False, help_text="Made from OpenTelemetry spans."
            ),
        ),
    ]
