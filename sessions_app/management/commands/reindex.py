"""`harness reindex`"""

from typing import Any

from sessions_app.management.base import ConsoleCommand
from sessions_app.models import Session
from sessions_app.search.indexing import catch_up, drop_index, read_cursor


class Command(ConsoleCommand):
    help = "Drop the search index and rebuild it from the log."

    def handle(self, *args: Any, **options: Any) -> None:
        drop_index()
        sessions = list(Session.objects.order_by("-last_timestamp"))
        for session in sessions:
            while not catch_up(session):
                self.tell(f"{session.name}: {read_cursor(session).seq:,} of {session.last_seq:,}")
        events = sum(session.last_seq for session in sessions)
        self.stdout.write(f"Rebuilt the index. Sessions: {len(sessions):,}. Events: {events:,}.")
