"""What a person does with a call in the inbox, and what happens when nobody does."""

from collections.abc import Sequence
from itertools import islice
from typing import Literal

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from agents_app.definition.arguments import mistake_in
from agents_app.events import Decision
from agents_app.models import Approval, Run
from agents_app.oversight.inbox import keep_keys_of, record_decision
from agents_app.oversight.notifications import notify
from agents_app.runs.queue import dispatch
from sessions_app.errors import Conflict, Invalid, NotFound
from sessions_app.log.append import CONSOLE, locked
from sessions_app.log.audit import audit
from sessions_app.log.payloads import Instructions
from sessions_app.log.read import read_backwards
from sessions_app.log.table import lock_head
from sessions_app.masking.mask import contains_mask, mask_value
from sessions_app.models import Job, Session
from sessions_app.values import JsonObject, dumps, storable
from sessions_app.work import jobs

Choice = Literal["approve", "deny", "happened", "did_not_happen"]
MAX_NOTE_CHARS = 10_000

_DECISIONS: dict[str, dict[Choice, Decision]] = {
    Approval.Kind.PERMISSION: {"approve": "approved", "deny": "denied"},
    Approval.Kind.OUTCOME: {"happened": "happened", "did_not_happen": "did_not_happen"},
}


def pending() -> QuerySet[Approval]:
    waiting = Approval.objects.filter(status=Approval.Status.PENDING)
    return waiting.select_related("agent", "session").order_by("created_at")


def find_approval(approval_id: str) -> Approval:
    rows = Approval.objects.select_related("agent", "session")
    approval = rows.filter(pk=approval_id).first() if approval_id.isprintable() else None
    if approval is None:
        raise NotFound(f"There is no approval {approval_id[:64]!r}.")
    return approval


def decide(
    approval: Approval,
    choice: Choice,
    *,
    actor: str,
    note: str = "",
    arguments: JsonObject | None = None,
) -> None:
    """Record a person's decision, unless one came first. `arguments` replaces those on the card."""
    decisions = _DECISIONS[approval.kind]
    if len(note) > MAX_NOTE_CHARS:
        raise Invalid(f"A note may hold at most {MAX_NOTE_CHARS:,} characters.")
    if arguments is not None and approval.status == Approval.Status.PENDING:
        arguments = _checked_edit(approval, choice, arguments)
    with locked(approval.session):
        approval.refresh_from_db(fields=["status"])
        if approval.status != Approval.Status.PENDING:
            raise Conflict(
                f"The request for {approval.tool} is {approval.status} already.",
                code="already_decided",
            )
        if approval.expires_at and approval.expires_at <= timezone.now():
            raise Conflict(f"The request for {approval.tool} has expired.", code="approval_expired")
        if choice not in decisions:
            raise Invalid(f"This request takes {' or '.join(decisions)}.")
        record_decision(
            approval, decisions[choice], actor=actor, arguments=arguments, comment=note.strip()
        )
        _resume(approval)
        audit(
            actor,
            f"approval.{decisions[choice]}",
            approval.session.name,
            seq=approval.request_seq,
            tool=approval.tool,
            edited=arguments is not None,
        )


def decide_all(
    approvals: Sequence[Approval], choice: Choice, *, actor: str, note: str = ""
) -> None:
    """Decide several alike: all of them, or none."""
    with transaction.atomic():
        for session_id in sorted({approval.session_id for approval in approvals}):
            lock_head(session_id)
        for approval in sorted(approvals, key=lambda each: (each.session_id, each.request_seq)):
            decide(approval, choice, actor=actor, note=note)


def deny_pending(session: Session, *, actor: str) -> None:
    """Deny whatever holds up the session's run, as when an operator has other plans for it."""
    with locked(session):
        held = pending().filter(session=session, expires_at__gt=timezone.now())
        decide_all(list(held), "deny", actor=actor)


def _checked_edit(approval: Approval, choice: Choice, arguments: JsonObject) -> JsonObject:
    if choice != "approve":
        raise Invalid("Only an approval can change the arguments.")
    arguments = storable(arguments, depth=8)
    if contains_mask(dumps(mask_value(arguments, keep_keys_of(approval.agent, approval.tool)))):
        raise Invalid("The arguments hold a secret, which would be masked before the call.")
    # An external agent's tools are logged only with the instructions that changed them.
    logged = read_backwards(
        approval.session, approval.request_seq, page_size=8, slot="instructions"
    )
    specs = (spec for event in islice(logged, 50) for spec in event.as_a(Instructions).tools)
    spec = next((spec for spec in specs if spec.name == approval.tool), None)
    if spec and (mistake := mistake_in(spec, arguments)):
        raise Invalid(mistake)
    return arguments


def _resume(approval: Approval) -> None:
    """Queue the run that waits for this approval, if one does."""
    parked = Run.objects.filter(pk=approval.run_id or "", status=Run.Status.WAITING)
    if (run := approval.run) and parked.update(status=Run.Status.QUEUED, due_at=timezone.now()):
        dispatch(run)


@jobs.handler("remind", reserved=True)
def _remind(job: Job) -> None:
    if approval := pending().filter(pk=job.subject).first():
        notify(approval.agent, "reminder", approval.id)


@jobs.handler("expire", reserved=True)
def _expire(job: Job) -> None:
    approval = find_approval(job.subject)
    with locked(approval.session):
        if pending().filter(pk=approval.pk).exists():
            record_decision(approval, "expired", actor=CONSOLE)
            _resume(approval)
