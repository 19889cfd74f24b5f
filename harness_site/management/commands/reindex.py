"""`harness reindex`"""

from typing import Any

from django.core.management import CommandError

from agents_app.analytics.consumer import behind, count_batch, drop_rollups
from agents_app.models import Agent
from agents_app.oversight.budgets import recount_today
from memory_app import store
from memory_app.retrieval.indexing import rebuild_indexes
from sessions_app.management.base import ConsoleCommand
from sessions_app.models import Session
from sessions_app.review.consumer import rebuild_stats
from sessions_app.search.indexing import catch_up, drop_index, read_cursor


class Command(ConsoleCommand):
    help = "Rebuild what is derived from the log: search, signals, analytics and today's spend."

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

        drop_rollups()
        rebuild_stats()
        while count_batch():
            self.tell(f"Analytics: sessions left to count: {behind().count():,}")
        if unread := behind().exclude(resting_until=None).count():
            raise CommandError(
                f"The archive could not be read for {unread:,} of the sessions. Analytics lacks "
                "them for now, and the console counts them once it can."
            )

        events = sum(session.last_seq for session in sessions)
        self.stdout.write(
            f"Rebuilt. Sessions: {len(sessions):,}. Events: {events:,}. Memories: {memories:,}."
        )
