"""Redacting events and memories, forgetting an end user, and erasing expired conversations.

Call them outside any transaction. Each stores its plan and then carries it out. If that is held
up, the redaction comes back unfinished with its `problem`, and a job tries until it is done.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict
from datetime import timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from agents_app.models import Watch, Waypoint
from agents_app.rehearsal.erasure import remove_cases_that
from harness_site.models import Redaction
from harness_site.redaction.execute import FORGOTTEN, JOB, carry_out
from harness_site.redaction.leads import MAX_LEADS
from harness_site.redaction.marks import Marks
from harness_site.redaction.places import Place, by_session
from harness_site.redaction.plan import Plan, plan_forgetting, plan_redaction
from memory_app import store
from memory_app.content import storable_text
from sessions_app.errors import Conflict, Invalid, NotFound, Refusal
from sessions_app.log.audit import audit
from sessions_app.log.event import new_id
from sessions_app.log.registry import REDACTED
from sessions_app.models import Session
from sessions_app.review.consumer import forget_stats
from sessions_app.work import jobs

MAX_REASON_CHARS = 500
HEAD_START = timedelta(minutes=1)
"""How long the job leaves the work to whoever asked for it."""


def redact(
    events: Collection[tuple[str, int]],
    memories: Collection[int] = (),
    *,
    actor: str,
    reason: str = "",
    words: Collection[str] = (),
) -> Redaction:
    """Erase the events, the memories, all that holds one of the secret `words`, and their copies.

    An event is a session's name and a `seq`.
    """
    plan = plan_redaction(events, memories, words=words)
    if not plan.extent:
        # An attempt that was cut short may have erased the words, and not yet their files.
        if interrupted := _covering(plan):
            return attempted(interrupted)
        raise NotFound("Nothing holds these words, so nothing was erased.", code="no_match")
    return apply_plan(plan, actor=actor, reason=reason, words=words)


def apply_plan(plan: Plan, *, actor: str, reason: str, words: Collection[str] = ()) -> Redaction:
    """Store a plan of `plan_redaction` and carry it out. The `words` are kept out of the reason."""
    reason = _checked(Marks(words).hidden_in(reason, REDACTED))
    # The memory store's lock makes two like plans take turns, so that the second finds the first.
    # Only that one has the leads, since the words may be gone by now.
    with store.writing():
        redaction = _covering(plan) or _store_audited(plan, actor, reason)
    if words:
        remove_cases_that(Marks(words).are_in)
    return redaction if redaction.finished_at else attempted(redaction)


def _store_audited(plan: Plan, actor: str, reason: str) -> Redaction:
    redaction = _store(plan, actor, reason)
    for session, seqs in by_session(plan.events):
        audit(actor, "redaction.events", session.name, redaction=redaction.pk, seqs=seqs)
    if ids := redaction.memories:
        audit(actor, "redaction.memories", redaction=redaction.pk, memories=ids)
    if ids := sorted(set(plan.revisions.values())):
        audit(actor, "redaction.wordings", redaction=redaction.pk, memories=ids)
    return redaction


def forget(scope: str, *, actor: str, reason: str = "", confirmed: str = "") -> Redaction:
    """Erase the sessions and memories of `user:ID`, and the id itself.

    `confirmed` is the digest of the plan that was shown. If the plan is another now, refuse.
    """
    reason = _checked(reason)
    plan = plan_forgetting(scope)
    if confirmed and confirmed != plan.digest:
        raise Conflict("What is held about this user has changed.", code="plan_changed")
    # The sessions of an attempt that was cut short no longer bear the id. Its plan knows them.
    if interrupted := Redaction.objects.filter(scope=scope).first():
        if not attempted(interrupted).finished_at or not plan.sessions:
            return interrupted
        plan = plan_forgetting(scope)
    user = re.escape(scope.removeprefix("user:"))
    with transaction.atomic():
        for session in plan.sessions:
            _disown(session)
        with store.writing():
            if _is_overtaken(plan):
                raise Conflict("This user has just been forgotten.", code="erased_already")
            redaction = _store(plan, actor, re.sub(rf"(?<!\w){user}(?!\w)", REDACTED, reason))
        counts = {"sessions": len(plan.sessions), "memories": len(plan.memories)}
        audit(actor, "redaction.user_forgotten", redaction=redaction.pk, **counts)
    return attempted(redaction)


def expire(sessions: list[Session], *, actor: str, reason: str) -> Redaction:
    """Store the plan to erase whole conversations, and nothing else. Then call `attempted`."""
    with transaction.atomic():
        for session in sessions:
            _disown(session)
        Session.objects.filter(pk__in=[session.pk for session in sessions]).update(expired=True)
        redaction = _store(Plan(set(), set(), [], sessions), actor, reason)
        agent = sessions[0].agent
        audit(actor, "redaction.expired", agent, redaction=redaction.pk, sessions=len(sessions))
    return redaction


def _covering(plan: Plan) -> Redaction | None:
    """Find a redaction that names all that the plan does, and was not over when that was made."""
    overlapping = Q(finished_at=None) | Q(finished_at__gte=plan.made_at)
    of_places = Redaction.objects.filter(overlapping, forgets=False, sessions=None)
    for redaction in of_places.order_by("pk"):
        places = set(map(Place._make, redaction.events))
        has_memories = plan.memories <= set(redaction.memories)
        if plan.events <= places and has_memories and set(plan.revisions) <= {*redaction.revisions}:
            return redaction
    return None


def _is_overtaken(plan: Plan) -> bool:
    """Whether another request to forget the same user was stored since this plan was made."""
    overlapping = Q(finished_at=None) | Q(finished_at__gte=plan.made_at)
    alike = Redaction.objects.filter(overlapping, forgets=True)
    if plan.sessions:
        return alike.filter(sessions=plan.sessions[0]).exists()
    return any(plan.memories & set(other.memories) for other in alike)


def _checked(reason: str) -> str:
    if len(reason) > MAX_REASON_CHARS:
        raise Invalid(f"A reason may hold at most {MAX_REASON_CHARS} characters.")
    return storable_text(" ".join(reason.split()))


def _disown(session: Session) -> None:
    """Take the user's id off a session, and rename it, since its name may contain the id too."""
    name = f"{FORGOTTEN}{session.pk}-{new_id()[-6:]}"
    Session.objects.filter(pk=session.pk).update(name=name, user="", title="", paused=True)
    Watch.objects.filter(source=session.name).update(source=name, seq=session.last_seq)
    Waypoint.objects.filter(session=session).delete()
    forget_stats(session)


def _store(plan: Plan, actor: str, reason: str) -> Redaction:
    redaction = Redaction.objects.create(
        actor=actor,
        reason=reason,
        events=sorted(plan.events),
        memories=sorted(plan.memories),
        revisions=sorted(plan.revisions),
        forgets=bool(plan.scope),
        scope=plan.scope,
        review=[asdict(lead) for lead in plan.leads[:MAX_LEADS]],
        has_more_leads=len(plan.leads) > MAX_LEADS,
    )
    redaction.sessions.set(plan.sessions)
    jobs.enqueue(JOB, redaction.pk, at=timezone.now() + HEAD_START)
    return redaction


def attempted(redaction: Redaction) -> Redaction:
    """Carry out a stored plan as far as it will go now."""
    with suppress(Refusal):
        carry_out(redaction)
    return redaction
