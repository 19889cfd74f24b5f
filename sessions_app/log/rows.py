"""Querysets of event rows, with the questions that depend on how a payload is stored.

Any module may filter by the envelope's columns. Only `log` names the others: a row's `payload` is
JSON text, or null once `segment` holds it, and an empty `salt` marks a tombstone.
"""

from collections.abc import Iterator
from typing import Self

import orjson
from django.db.models import F, QuerySet
from django.db.models.functions import Length

from sessions_app.models import EventRow, Segment
from sessions_app.values import JsonObject, dumps


class EventRows(QuerySet[EventRow]):
    def archived(self) -> Self:
        return self.filter(payload=None)

    def in_database(self) -> Self:
        """The rows that hold their own payload, which includes every tombstone."""
        return self.filter(segment=None)

    def redacted(self) -> Self:
        return self.filter(salt=b"")

    def unredacted(self) -> Self:
        return self.exclude(salt=b"")

    def mentioning(self, text: str) -> Self:
        """The rows in the database whose payload has this text anywhere, in any case."""
        return self.filter(payload__icontains=dumps(text)[1:-1])

    def first_field_startswith(self, name: str, prefix: str) -> Self:
        """The rows in the database whose payload opens with this field, and it with `prefix`."""
        return self.filter(payload__startswith=dumps({name: prefix}).removesuffix('"}'))

    def payloads(self) -> Iterator[tuple[int, int, JsonObject]]:
        """Each row's session id, `seq` and payload. Archived rows are skipped, not fetched."""
        for session_id, seq, stored in self.values_list("session_id", "seq", "payload"):
            if stored is not None:
                yield session_id, seq, orjson.loads(stored)

    def stored_by_seq(self) -> dict[int, str]:
        """The exact text of each payload in the database, as a segment must keep it."""
        return {seq: text for seq, text in self.values_list("seq", "payload") if text is not None}

    def sizes(self) -> list[tuple[int, int]]:
        """Each row's `seq` and the characters of its payload, for rows in the database."""
        return list(self.values_list("seq", Length("payload")))

    def move_to(self, segment: Segment) -> int:
        """Drop the payloads that `segment` now holds, and return how many rows changed.

        A row that has been archived or redacted meanwhile is left as it is.
        """
        rows = self.in_database().unredacted()
        # Setting the key makes SQLite merge the emptied pages, which frees them for reuse.
        return rows.update(id=F("id"), payload=None, segment=segment)


def all_rows() -> EventRows:
    """The rows of every session, the audit log included."""
    return EventRows(EventRow)
