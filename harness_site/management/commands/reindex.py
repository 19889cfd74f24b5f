"""`harness reindex`"""

from typing import Any

from agents_app.models import Agent
from agents_app.oversight.budgets import recount_today
from memory_app import store
from memory_app.retrieval.indexing import rebuild_indexes
from sessions_app.management.base import ConsoleCommand
from sessions_app.models import Session
from sessions_app.search.indexing import catch_up, drop_index, read_cursor


class Command(ConsoleCommand):
    help = "Rebuild what is derived from the log: the search indexes and today's spend."

    def handle(self, *args: Any, **options: Any) -> None:
        for agent in Agent.objects.all():
            recount_today(agent)
        with store.writing():
            memories = rebuild_indexes()

        drop_index()
        sessions = list(Session.objects.order_by("-last_timestamp"))
        for session in sessions:
            while not catch_up(session):
                self.tell(f"{session.name}: {read_cursor(session).seq:,} of {session.last_seq:,}")
        events = sum(session.last_seq for session in sessions)
        self.stdout.write(
            f"Rebuilt. Sessions: {len(sessions):,}. Events: {events:,}. Memories: {memories:,}."
        )
