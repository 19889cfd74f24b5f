"""The full-text index of memories, whose form depends on the database."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from sessions_app.search.index import text_index


def create(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    text_index("memory_words").create()


def drop(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    text_index("memory_words").drop()


class Migration(migrations.Migration):
    dependencies = [("memory_app", "0001_initial")]
    operations = [migrations.RunPython(create, drop)]
