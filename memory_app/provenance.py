"""What a memory's page shows of where it came from, and of who has read it."""

from dataclasses import dataclass
from itertools import islice

from django.http import HttpRequest

from memory_app.models import Memory
from memory_app.placement.readers import Reader, runs_that_saw
from sessions_app.access.policy import principal_of
from sessions_app.log.event import Event
from sessions_app.log.read import events_at
from sessions_app.models import Session

SOURCES_SHOWN = 20
RECENT_RUNS = 5


@dataclass(frozen=True)
class Cited:
    session: Session
    event: Event

    @property
    def words(self) -> str:
        return self.event.body.content() if self.event.body else ""


def cited_by(request: HttpRequest, memory: Memory) -> list[Cited]:
    principal = principal_of(request)
    sources = memory.sources.select_related("session").order_by("-pk")[:SOURCES_SHOWN]
    return [
        Cited(source.session, event)
        for source in reversed(list(sources))
        for event in principal.visible(source.session, events_at(source.session, [source.seq]))
    ]


def recent_readers(memory: Memory) -> list[Reader]:
    return list(islice(runs_that_saw(memory), RECENT_RUNS))
