"""The tables of search. They are derived from the log, and have no models."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from sessions_app.search.index import text_index


def create(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    text_index("search_passage").create()
    text_index("search_event").create()
    editor.execute(
        """CREATE TABLE search_cursor (session_id bigint PRIMARY KEY,
           seq bigint NOT NULL, part integer NOT NULL, passages bigint NOT NULL)"""
    )


def drop(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    text_index("search_passage").drop()
    text_index("search_event").drop()
    editor.execute("DROP TABLE search_cursor")


class Migration(migrations.Migration):
    dependencies = [("sessions_app", "0002_append_only")]
    operations = [migrations.RunPython(create, drop)]
