"""Routes that redact events and memories, and forget end users."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated

from django.http import HttpRequest
from ninja import Router
from pydantic import BaseModel, Field

from harness_site.models import Redaction
from harness_site.redaction.actions import forget, redact
from harness_site.redaction.leads import MAX_LEADS
from harness_site.redaction.places import Place, by_session
from harness_site.redaction.plan import MAX_TARGETS, Plan, plan_forgetting, plan_redaction
from harness_site.redaction.reports import (
    Item,
    find_redaction,
    histories_of,
    items_of,
    quoted_matches,
    redactor,
    review_of,
)
from sessions_app.api.forms import Body, PageSize, page_of
from sessions_app.log.schemas import Seq
from sessions_app.models import Session

router = Router(tags=["redaction"])


class EventPlace(Body):
    session: str
    seq: Seq


class Deed(Body):
    reason: str = Field("", description="It is kept, so it must not quote what is erased.")
    dry_run: bool = Field(False, description="Only say what would be erased.")


class Targets(Deed):
    events: list[EventPlace] = Field([], max_length=MAX_TARGETS)
    memories: list[Seq] = Field([], max_length=MAX_TARGETS)
    words: list[str] = Field(
        [], description="Secrets. All that holds one is erased too. They are not stored."
    )


class EndUser(Deed):
    scope: Annotated[str, Field(description="`user:ID`")]


class ServedLead(BaseModel):
    why: str
    event: EventPlace | None
    memory: int | None
    erased: bool


class WordMatch(BaseModel):
    event: EventPlace | None
    memory: int | None
    excerpt: str = Field(description="With `[marked]` in place of the secret.")


class Reach(BaseModel):
    matches: list[WordMatch] = Field(
        [], description="In a dry run, the first that hold the `words`."
    )
    histories: list[int] = Field([], description="Memories that lose only earlier wordings.")
    sessions: list[str] = Field(description="Erased whole.")
    events: list[EventPlace]
    memories: list[int]
    review: list[ServedLead]
    review_is_cut: bool


class Heading(BaseModel):
    id: int
    actor: str
    reason: str
    created_at: datetime
    finished_at: datetime | None = Field(description="Null while a job is still at it.")
    problem: str


class ServedRedaction(Reach, Heading):
    pass


class Redactions(BaseModel):
    redactions: list[Heading]
    next: int | None


@router.post("/redactions", response=ServedRedaction | Reach)
def post_redaction(request: HttpRequest, body: Targets) -> Reach:
    """Erase events and memories, with every copy of them. There is no undo."""
    actor = redactor(request).actor
    events = [(event.session, event.seq) for event in body.events]
    if body.dry_run:
        return _previewed(plan_redaction(events, body.memories, words=body.words), body.words)
    return _served(redact(events, body.memories, actor=actor, reason=body.reason, words=body.words))


@router.post("/forget", response=ServedRedaction | Reach)
def post_forget(request: HttpRequest, body: EndUser) -> Reach:
    """Erase one end user's sessions and memories. There is no undo."""
    actor = redactor(request).actor
    if body.dry_run:
        return _previewed(plan_forgetting(body.scope))
    return _served(forget(body.scope, actor=actor, reason=body.reason))


@router.get("/redactions", response=Redactions)
def list_redactions(request: HttpRequest, after: Seq = 0, limit: PageSize = 100) -> Redactions:
    redactor(request)
    rows, rest = page_of(Redaction.objects.filter(pk__gt=after), limit)
    return Redactions(redactions=list(map(_heading, rows)), next=rest)


@router.get("/redactions/{number}", response=ServedRedaction)
def get_redaction(request: HttpRequest, number: int) -> ServedRedaction:
    redactor(request)
    return _served(find_redaction(number))


def _heading(redaction: Redaction) -> Heading:
    return Heading.model_validate(redaction, from_attributes=True)


def _served(redaction: Redaction) -> ServedRedaction:
    reach = _reach(
        redaction.sessions.order_by("pk"),
        map(Place._make, redaction.events),
        redaction.memories,
        review_of(redaction),
        redaction.has_more_leads,
    )
    reach.histories = histories_of(redaction.revisions)
    return ServedRedaction(**dict(_heading(redaction)), **dict(reach))


def _previewed(plan: Plan, words: Iterable[str] = ()) -> Reach:
    review = items_of(plan.leads[:MAX_LEADS])
    reach = _reach(plan.sessions, plan.events, plan.memories, review, len(plan.leads) > MAX_LEADS)
    reach.histories = histories_of(plan.revisions)
    for item, excerpt in quoted_matches(plan.matches[:MAX_LEADS], words):
        lead = _lead(item)
        reach.matches.append(WordMatch(event=lead.event, memory=lead.memory, excerpt=excerpt))
    return reach


def _reach(
    sessions: Iterable[Session],
    places: Iterable[Place],
    memories: Iterable[int],
    review: Iterable[Item],
    is_cut: bool,
) -> Reach:
    return Reach(
        sessions=[session.name for session in sessions],
        events=[EventPlace(session=s.name, seq=n) for s, seqs in by_session(places) for n in seqs],
        memories=sorted(memories),
        review=list(map(_lead, review)),
        review_is_cut=is_cut,
    )


def _lead(item: Item) -> ServedLead:
    event = (
        item.session and item.event and EventPlace(session=item.session.name, seq=item.event.seq)
    )
    return ServedLead(
        why=item.why, event=event, memory=item.memory_id or None, erased=item.is_erased
    )
