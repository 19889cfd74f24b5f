"""Looks for bytes that should be gone, as someone holding the data folder or the database would."""

import gzip
from contextlib import suppress

from django.conf import settings
from django.db import connection


def holders_of(text):
    """The files and tables that hold the text, in any case, compressed or not."""
    wanted, found = text.lower().encode(), set()
    for path in settings.HARNESS_HOME.rglob("*"):
        if path.is_file() and wanted in _content(path).lower():
            found.add(path.relative_to(settings.HARNESS_HOME).parts[0])
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f'SELECT * FROM "{table}"')
            if wanted in repr(cursor.fetchall()).lower().encode():
                found.add(table)
    return found


def _content(path):
    content = path.read_bytes()
    with suppress(OSError):
        return gzip.decompress(content)
    return content
