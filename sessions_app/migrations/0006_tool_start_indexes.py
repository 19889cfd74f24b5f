"""The indexes by which a rule finds the calls that it counts. They differ between databases."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from sessions_app.log.tool_starts import index_definitions


def create(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for name, definition in index_definitions().items():
        editor.execute(f"CREATE INDEX {name} ON event {definition}")


def drop(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for name in index_definitions():
        editor.execute(f"DROP INDEX {name}")


class Migration(migrations.Migration):
    dependencies = [("sessions_app", "0005_waits_and_crashes")]
    operations = [migrations.RunPython(create, drop)]
