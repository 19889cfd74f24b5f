"""Finds the session that a request continues, by the hashes of its history's beginnings.

A request that could be either of two conversations is neither: it opens a new one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from agents_app.gateway.request import ClientRequest, fingerprint
from agents_app.models import HeldRequest, Waypoint
from sessions_app.log.read import rows_of
from sessions_app.models import Session
from sessions_app.work.leases import leased

RETRY_WINDOW = timedelta(minutes=15)
REACH = 200
"""How many messages a client may add between two requests and still be recognised."""
TAIL = 20
"""So many messages in common tell a conversation whose start has been dropped from any other."""
LIVE = (Waypoint.State.OPEN, Waypoint.State.FAILED)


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
        marks = [fingerprint(scope, start) if any(start) else scope]
        for gist in gists:
            marks.append(fingerprint(marks[-1], gist))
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

    def last_exchange(self) -> QuerySet[Waypoint]:
        if not self.replies or not (place := self.replies[0]):
            return Waypoint.objects.none()
        return Waypoint.objects.filter(exchange=self.exchange(*self.gists[place - 1 : place + 1]))

    def attempts(self) -> QuerySet[Waypoint]:
        """Earlier requests with this very history."""
        return Waypoint.objects.filter(mark=self.marks[-1], exchange=None)


def find_conversation(trail: HistoryHashes, request: ClientRequest) -> Session | None:
    if request.continues and (known := trail.named(request.continues).first()):
        return known.session
    held = HeldRequest.objects.filter(mark=trail.marks[-1])
    # Unless the client says that it is retrying, one that is connected or answered is a stranger.
    left = held.filter(is_delivered=False).exclude(pk__in=leased(held))
    if session := _only_session(held if request.is_retry else left):
        return session
    recent = trail.attempts().filter(created_at__gte=timezone.now() - RETRY_WINDOW)
    failed = recent.filter(state=Waypoint.State.FAILED)
    if request.is_retry:
        # The earlier attempt may have failed only on the client's side.
        attempts = failed if failed.exists() else recent.filter(state=Waypoint.State.OPEN)
        if session := _only_session(attempts):
            return session
    if session := _only_session(_extended(trail, request)):
        return session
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
    kinds = (trail.last_exchange(), trail.attempts())
    latest = (rows.filter(session=session).order_by("-pk").first() for rows in kinds)
    return {waypoint.request_seq for waypoint in latest if waypoint}


def note_request(session: Session, trail: HistoryHashes, seq: int) -> Waypoint:
    """The conversation has moved on from all but the other attempts at this same request."""
    live = Waypoint.objects.filter(session=session, state__in=LIVE)
    live.exclude(request_seq=seq, state=Waypoint.State.OPEN).update(state=Waypoint.State.PASSED)
    return Waypoint.objects.create(session=session, request_seq=seq, mark=trail.marks[-1])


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
        attempt.refresh_from_db(fields=["state"])
    except Waypoint.DoesNotExist:
        return  # The user has been forgotten, and no later request may find the session.
    others = Waypoint.objects.filter(session_id=attempt.session_id, state__in=LIVE, exchange=None)
    if failed and attempt.state == Waypoint.State.OPEN:
        is_retried = others.filter(pk__gt=attempt.pk).exists()
        state = Waypoint.State.PASSED if is_retried else Waypoint.State.FAILED
        Waypoint.objects.filter(pk=attempt.pk).update(state=state)
    Waypoint.objects.bulk_create(
        Waypoint(
            session_id=attempt.session_id,
            request_seq=attempt.request_seq,
            mark=fingerprint(attempt.mark, gist),
            exchange=trail.exchange(trail.gists[-1], gist),
            state=attempt.state,
        )
        for gist in set(replies)
    )
    Waypoint.objects.bulk_create(
        Waypoint(
            session_id=attempt.session_id, request_seq=attempt.request_seq, mark=mark, state=state
        )
        for mark, state in (
            *((fingerprint(trail.spoken, gist), attempt.state) for gist in set(replies)),
            *((fingerprint(trail.agent, each), Waypoint.State.PASSED) for each in ids),
        )
    )


def is_news(session: Session, *about: str) -> bool:
    """Tell whether this has yet to be said in the session, and note that it now has been."""
    _, created = Waypoint.objects.get_or_create(
        session=session,
        mark=fingerprint("said", about),
        defaults={"request_seq": 0, "state": Waypoint.State.PASSED},
    )
    return created


def _extended(trail: HistoryHashes, request: ClientRequest) -> QuerySet[Waypoint]:
    """Where conversations stand now, at or past the last reply that was given to this history."""
    answered = Waypoint.objects.filter(exchange__isnull=False)
    for place in trail.replies:
        if answered.filter(mark=trail.marks[place]).exists():
            return Waypoint.objects.filter(mark__in=trail.marks[place:], state__in=LIVE)
    # With no reply in common, only `user` shows that this is a client which edits its replies.
    prompts = [trail.marks[place - 1] for place in trail.replies if place and request.user]
    return Waypoint.objects.filter(mark__in=prompts, state__in=LIVE)


def _only_session(waypoints: QuerySet[Any]) -> Session | None:
    found = list(waypoints.values_list("session_id", flat=True).distinct()[:2])
    return Session.objects.get(pk=found[0]) if len(found) == 1 else None


def _is_steered(session: Session) -> bool:
    """Copies of the agent's standing orders have a cause, and are meant for every customer."""
    feedback = rows_of(session).filter(event_type="FEEDBACK", caused_by=None)
    return session.paused or feedback.exists()
