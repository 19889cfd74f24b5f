"""Finds the session that a request continues, by the hashes of its history's beginnings.

A request that could be either of two conversations is neither: it opens a new one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from itertools import accumulate
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from agents_app.gateway.request import KNOWN_MESSAGES, ClientRequest, fingerprint
from agents_app.models import HeldRequest, Waypoint
from sessions_app.db.prepared import current, prepared, prepared_update
from sessions_app.db.writes import insert
from sessions_app.log.read import rows_of
from sessions_app.models import Session
from sessions_app.work.leases import leased

RETRY_WINDOW = timedelta(minutes=15)
REACH = 200
"""How many messages a client may add between two requests and still be recognised."""
TAIL = 20
"""So many messages in common tell a conversation whose start has been dropped from any other."""
LIVE = (Waypoint.State.OPEN, Waypoint.State.FAILED)

# A mark comes from the key, so one made with another key is never asked for.
_next_mark = lru_cache(KNOWN_MESSAGES)(fingerprint)


@dataclass(frozen=True)
class HistoryHashes:
    """A history as hashes, which are equal only within one agent and one user."""

    scope: str
    gists: list[str]
    marks: list[str]
    """One for the history up to each message."""
    replies: list[int]
    """The positions of the latest assistant messages, newest first."""
    agent: str = ""
    spoken: str = ""
    """One for the last `TAIL` messages, less opening system messages, which may hold the time."""
    last_spoken_reply: str = ""
    """The same, up to the latest reply."""

    @classmethod
    def of(cls, agent: str, request: ClientRequest) -> "HistoryHashes":
        # The name of a session is all that identifies an anonymous customer who gives one.
        scope = fingerprint(agent, request.user, "" if request.user else request.session_name)
        gists = [message.gist for message in request.messages]
        # The same words are another request after another reply, or from another sub-agent.
        start = [request.continues, request.caller.sub_agent]
        first = fingerprint(scope, start) if any(start) else scope
        marks = list(accumulate(gists, _next_mark, initial=first))
        recent = range(len(gists))[::-1][:REACH]
        replies = [place for place in recent if request.messages[place].role == "assistant"]
        said, last = gists[request.preamble :], replies[0] - request.preamble if replies else 0
        spoken, asked = (fingerprint(scope, each[-TAIL:]) for each in (said, said[:last]))
        answered = fingerprint(asked, said[last]) if replies else ""
        return cls(scope, gists, marks[1:], replies, agent, spoken, answered)

    @property
    def is_periodic(self) -> bool:
        """Whether it ends just as it did one reply ago, as a window over heartbeats does."""
        reply = self.gists[self.replies[0]] if self.replies else ""
        return self.last_spoken_reply == fingerprint(self.spoken, reply)

    def named(self, provider_id: str) -> QuerySet[Waypoint]:
        """Select the requests whose reply or conversation has this id, newest first."""
        return Waypoint.objects.filter(mark=fingerprint(self.agent, provider_id)).order_by("-pk")

    def exchange(self, prompt: str, reply: str) -> str:
        return fingerprint(self.scope, prompt, reply)

    @property
    def latest_exchange(self) -> str:
        """The hash of the latest reply with its prompt, if there is such a pair."""
        place = self.replies[0] if self.replies else 0
        return self.exchange(*self.gists[place - 1 : place + 1]) if place else ""

    def last_exchange(self) -> QuerySet[Waypoint]:
        return Waypoint.objects.filter(exchange=self.latest_exchange)

    def attempts(self) -> QuerySet[Waypoint]:
        """Earlier requests with this very history."""
        return Waypoint.objects.filter(mark=self.marks[-1], exchange=None)


def find_conversation(trail: HistoryHashes, request: ClientRequest) -> Session | None:
    if request.continues and (known := trail.named(request.continues).first()):
        return known.session
    if session := _waiting_for(trail, request) or _retried(trail, request):
        return session
    if session := _the_one(_extended(trail, request)):
        return session
    failed = _recent_attempts(trail).filter(state=Waypoint.State.FAILED)
    # This may as well be a new customer, who must not inherit what was meant for the last one.
    if (session := _only_session(failed)) and (request.user or not _is_steered(session)):
        return session
    if trail.last_spoken_reply and (trail.is_periodic or not trail.attempts().exists()):
        ending_alike = Waypoint.objects.filter(mark=trail.last_spoken_reply)
        if session := _only_session(ending_alike.filter(state=Waypoint.State.OPEN)):
            return session
    if request.user:
        # A history that was trimmed or rewritten is known by its last exchange.
        same = trail.last_exchange()
        return _only_session(same.filter(state=Waypoint.State.OPEN)) or _only_session(same)
    return None


def related_requests(session: Session, trail: HistoryHashes) -> set[int]:
    """The requests that this one may build on, where a session holds several histories."""
    answered = _latest_with_exchange(session.pk, trail.latest_exchange)
    return {*answered, *_latest_attempt(session.pk, trail.marks[-1])}


@prepared
def _latest_with_exchange(session_id: int, exchange: str) -> QuerySet[Waypoint, int]:
    rows = Waypoint.objects.filter(session_id=session_id, exchange=exchange)
    return rows.order_by("-pk").values_list("request_seq", flat=True)[:1]


@prepared
def _latest_attempt(session_id: int, mark: str) -> QuerySet[Waypoint, int]:
    rows = Waypoint.objects.filter(session_id=session_id, mark=mark, exchange=None)
    return rows.order_by("-pk").values_list("request_seq", flat=True)[:1]


def note_request(session: Session, trail: HistoryHashes, seq: int) -> Waypoint:
    """Index a request, and mark as passed all but the other attempts at this same one."""
    _pass_others(session.pk, seq)
    return insert(Waypoint(session=session, request_seq=seq, mark=trail.marks[-1]))


@prepared_update
def _pass_others(session_id: int, seq: int) -> tuple[QuerySet[Waypoint], dict[str, Any]]:
    live = Waypoint.objects.filter(session_id=session_id, state__in=LIVE)
    others = live.exclude(request_seq=seq, state=Waypoint.State.OPEN)
    return others, {"state": Waypoint.State.PASSED}


def note_outcome(
    attempt: Waypoint,
    trail: HistoryHashes,
    replies: Sequence[str],
    *,
    failed: bool,
    ids: Sequence[str] = (),
) -> None:
    """Index how a request ended, by the hash of each choice sent and by the provider's `ids`."""
    try:
        attempt.state = current(Waypoint, attempt.pk).state
    except Waypoint.DoesNotExist:
        return  # The user has been forgotten, and no later request may find the session.
    if failed and attempt.state == Waypoint.State.OPEN:
        live = Waypoint.objects.filter(session_id=attempt.session_id, state__in=LIVE)
        is_retried = live.filter(exchange=None, pk__gt=attempt.pk).exists()
        state = Waypoint.State.PASSED if is_retried else Waypoint.State.FAILED
        Waypoint.objects.filter(pk=attempt.pk).update(state=state)

    def add(mark: str, state: str, exchange: str | None = None) -> None:
        place = {"session_id": attempt.session_id, "request_seq": attempt.request_seq}
        insert(Waypoint(mark=mark, exchange=exchange, state=state, **place))

    for gist in set(replies):
        add(fingerprint(attempt.mark, gist), attempt.state, trail.exchange(trail.gists[-1], gist))
        add(fingerprint(trail.spoken, gist), attempt.state)
    for each in ids:
        add(fingerprint(trail.agent, each), Waypoint.State.PASSED)


def is_news(session: Session, *about: str) -> bool:
    """Tell whether this has yet to be said in the session, and note that it now has been."""
    _, created = Waypoint.objects.get_or_create(
        session=session,
        mark=fingerprint("said", about),
        defaults={"request_seq": 0, "state": Waypoint.State.PASSED},
    )
    return created


def _waiting_for(trail: HistoryHashes, request: ClientRequest) -> Session | None:
    """Return the session in which this very request is held."""
    if not _holds_at(trail.marks[-1]):
        return None
    held = HeldRequest.objects.filter(mark=trail.marks[-1])
    # Unless the client says that it is retrying, one that is connected or answered is a stranger.
    left = held.filter(is_delivered=False).exclude(pk__in=leased(held))
    return _only_session(held if request.is_retry else left)


@prepared
def _holds_at(mark: str) -> QuerySet[HeldRequest, int]:
    return _sessions_of(HeldRequest.objects.filter(mark=mark))


def _retried(trail: HistoryHashes, request: ClientRequest) -> Session | None:
    """Return the session of the earlier attempt, which may have failed only at the client."""
    if not request.is_retry:
        return None
    recent = _recent_attempts(trail)
    failed = recent.filter(state=Waypoint.State.FAILED)
    return _only_session(failed if failed.exists() else recent.filter(state=Waypoint.State.OPEN))


def _recent_attempts(trail: HistoryHashes) -> QuerySet[Waypoint]:
    return trail.attempts().filter(created_at__gte=timezone.now() - RETRY_WINDOW)


def _extended(trail: HistoryHashes, request: ClientRequest) -> list[int]:
    """Return the sessions that stand at or past the last reply that was given to this history."""
    for place in trail.replies:
        if _answered_at(trail.marks[place]):
            return _live_at(trail.marks[place:])
    # With no reply in common, only `user` shows that this is a client which edits its replies.
    prompts = [trail.marks[place - 1] for place in trail.replies if place and request.user]
    return _live_at(prompts) if prompts else []


@prepared
def _answered_at(mark: str) -> QuerySet[Waypoint, int]:
    return _sessions_of(Waypoint.objects.filter(mark=mark, exchange__isnull=False))


@prepared
def _live_at(marks: list[str]) -> QuerySet[Waypoint, int]:
    return _sessions_of(Waypoint.objects.filter(mark__in=marks, state__in=LIVE))


def _sessions_of(rows: QuerySet[Any]) -> QuerySet[Any, int]:
    """Select enough of the rows' sessions to tell none, one and several apart."""
    return rows.values_list("session_id", flat=True).distinct()[:2]


def _the_one(session_ids: list[int]) -> Session | None:
    return current(Session, session_ids[0]) if len(session_ids) == 1 else None


def _only_session(rows: QuerySet[Any]) -> Session | None:
    return _the_one(list(_sessions_of(rows)))


def _is_steered(session: Session) -> bool:
    """Copies of the agent's standing orders have a cause, and are meant for every customer."""
    feedback = rows_of(session).filter(event_type="FEEDBACK", caused_by=None)
    return session.paused or feedback.exists()
