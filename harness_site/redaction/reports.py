"""A plan or a redaction as it is told to an admin, by the pages, the API and the commands."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from django.http import HttpRequest
from django.urls import reverse

from harness_site.models import Redaction
from harness_site.redaction.leads import Lead
from harness_site.redaction.marks import Marks, wording_of
from harness_site.redaction.places import Place, events_in, words_of
from memory_app.models import Memory, Revision
from sessions_app.access.policy import Principal, principal_of
from sessions_app.errors import NotFound
from sessions_app.log.event import Event
from sessions_app.log.registry import REDACTED
from sessions_app.models import Role, Session


@dataclass(frozen=True)
class Item:
    """An event or a memory, as it is now."""

    why: str = ""
    session: Session | None = None
    event: Event | None = None
    memory_id: int = 0
    memory: Memory | None = None

    def __str__(self) -> str:
        if self.session and self.event:
            return f"{self.session.name}: event {self.event.seq} ({self.event.event_type})"
        return f"memory {self.memory_id}"

    @property
    def is_erased(self) -> bool:
        return self.event.redacted if self.event else self.memory is None

    @property
    def words(self) -> str:
        if self.event:
            return " ".join(words_of(self.event))
        return self.memory.text if self.memory else ""

    @property
    def earlier_wordings(self) -> list[str]:
        """What a memory's history says that it no longer does."""
        states = self.memory.revisions.values_list("state", flat=True) if self.memory else ()
        texts = dict.fromkeys(str(state.get("text", "")) for state in states)
        return [text for text in texts if text not in (self.words, REDACTED)]

    def excerpt(self, marks: Marks) -> list[str]:
        """The first match, as `Marks.excerpt` gives it. A memory's may be in its history."""
        history = self.memory.revisions.all() if self.memory else ()
        texts = [self.words, *(text for revision in history for text in wording_of(revision))]
        return next(filter(None, map(marks.excerpt, texts)), [])

    @property
    def url(self) -> str:
        if self.session and self.event:
            return f"{self.session.get_absolute_url()}?at={self.event.seq}"
        return reverse("admin:memory_app_memory_change", args=[self.memory_id])


def redactor(request: HttpRequest) -> Principal:
    principal = principal_of(request)
    principal.require_every_agent("A redaction", Role.ADMIN)
    return principal


def find_redaction(number: int) -> Redaction:
    redaction = Redaction.objects.filter(pk=number).first() if 0 < number < 2**63 else None
    if redaction is None:
        raise NotFound(f"There is no redaction {number}.")
    return redaction


def items_at(places: Iterable[Place], memories: Iterable[int]) -> list[Item]:
    leads = [Lead("", 0, *place) for place in sorted(places)]
    return list(items_of([*leads, *(Lead("", memory=pk) for pk in sorted(memories))]))


def histories_of(revisions: Iterable[int]) -> list[int]:
    """The memories that these earlier wordings belong to."""
    return sorted({each.memory_id for each in Revision.objects.in_bulk(list(revisions)).values()})


def quoted_matches(matches: list[Lead], words: Iterable[str]) -> Iterator[tuple[Item, str]]:
    """Each match with an excerpt that leaves the secret out, since output gets stored."""
    marks = Marks(words)
    for item in items_of(matches):
        before, _, after = item.excerpt(marks) or ("", "", "")
        yield item, " ".join(f"{before}[marked]{after}".split())


def review_of(redaction: Redaction) -> list[Item]:
    return list(items_of([Lead(**lead) for lead in redaction.review]))


def items_of(leads: list[Lead]) -> Iterator[Item]:
    memories = Memory.objects.in_bulk([lead.memory for lead in leads if lead.memory])
    places = [Place(lead.session_id, lead.seq) for lead in leads if not lead.memory]
    found = {(s.pk, event.seq): (s, event) for s, events in events_in(places) for event in events}
    for lead in leads:
        if lead.memory:
            yield Item(lead.why, memory_id=lead.memory, memory=memories.get(lead.memory))
        else:
            yield Item(lead.why, *found[lead.session_id, lead.seq])
