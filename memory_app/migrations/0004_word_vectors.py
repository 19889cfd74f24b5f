"""Adds the vectors of words, and indexes memories again by Snowball's stems."""

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from sessions_app.search.index import IndexEntry, text_index
from sessions_app.search.terms import index_terms


def index_again(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    index = text_index("memory_words")
    index.drop()
    index.create()
    active = apps.get_model("memory_app", "Memory").objects.filter(status="active")
    for memory in active.prefetch_related("entities").iterator(1000):
        terms = index_terms(memory.text) | {f"@{each.pk}" for each in memory.entities.all()}
        entry = IndexEntry(memory.pk, int(memory.created_at.timestamp()), terms)
        index.add(memory.scope_id, [entry])
    # The first worker to start embeds them again.
    apps.get_model("memory_app", "Vector").objects.update(model="", data=b"")


class Migration(migrations.Migration):
    dependencies = [("memory_app", "0003_erased_wordings")]
    operations = [
        migrations.AddField("vector", "words", models.BinaryField(default=b"")),
        migrations.RunPython(index_again),
    ]
