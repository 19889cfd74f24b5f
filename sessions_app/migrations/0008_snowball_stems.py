"""Empties the search indexes, which background jobs then fill with Snowball's stems."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from sessions_app.search.index import text_index


def empty_indexes(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    editor.execute("DELETE FROM search_cursor")
    for index in map(text_index, ("search_passage", "search_event")):
        index.drop()
        index.create()
    apps.get_model("sessions_app", "Session")._base_manager.filter(last_seq__gt=0).update(
        grown=True
    )


class Migration(migrations.Migration):
    dependencies = [("sessions_app", "0007_idle_conversations")]
    operations = [migrations.RunPython(empty_indexes)]
