"""The cases that people's corrections propose. They are read from the log, and not stored."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from agents_app.events import ApprovalDecided
from agents_app.models import Agent, Approval
from agents_app.rehearsal import intents
from agents_app.rehearsal.intents import Intent
from agents_app.rehearsal.steps import Step, find_step, first_step_about, last_answer_of
from agents_app.review.events import FindingDecided, FindingRaised
from sessions_app.actions.ratings import RunRated
from sessions_app.errors import Invalid
from sessions_app.log.event import Event
from sessions_app.log.payloads import AssistantMsg, ToolCall
from sessions_app.log.read import events_across, get_event, read_events
from sessions_app.log.rows import all_rows
from sessions_app.models import Session
from sessions_app.values import dumps

MAX_LISTED = 10
MAX_SCANNED = 100
"""How many of the newest corrections of each kind are looked through."""


@dataclass(frozen=True)
class Proposal:
    step: Step
    cause: Event
    """The correction, in the step's session."""
    because: str
    intent: Intent


def proposal_from(session: Session, event: Event) -> Proposal | None:
    """Return the case that an event proposes, if it is a correction."""
    match None if event.redacted else event.body:
        case ApprovalDecided(decision="denied", tool=tool, arguments=arguments):
            intent = intents.after_a_denial(tool, arguments)
            return Proposal(find_step(session, event.seq), event, "A call was denied", intent)
        case ApprovalDecided(edited=True, tool=tool, arguments=arguments):
            if edited := intents.exactly(tool, arguments):
                return Proposal(find_step(session, event.seq), event, "A call was edited", edited)
        case RunRated(rating="down", comment=note) if step := last_answer_of(session, event.run_id):
            intent = intents.after_a_complaint(note, _answer_in(step))
            return Proposal(step, event, "A run was rated bad", intent)
        case FindingDecided(status="confirmed", finding_seq=seq):
            raised = get_event(session, seq)
            finding = raised.as_a(FindingRaised)
            if not raised.redacted and (step := first_step_about(session, finding.seqs)):
                intent = intents.after_a_complaint(finding.text, "")
                return Proposal(step, event, "A finding was confirmed", intent)
    return None


def offer_at(session: Session, seq: int) -> tuple[Step, list[Intent]]:
    """Return the step that an event is about, and what one might expect of it, likeliest first."""
    proposal = proposal_from(session, get_event(session, seq))
    step = proposal.step if proposal else find_step(session, seq)
    offered = [proposal.intent] if proposal else []
    proposed = [intent.wording for intent in offered]
    usual = intents.usual_intents(step.calls, step.text)
    return step, offered + [intent for intent in usual if intent.wording not in proposed]


def proposals_for(agent: Agent) -> list[Proposal]:
    """List the newest corrections whose steps have no case yet."""
    taken = set(agent.cases.values_list("session_id", "seq"))
    corrections = events_across([*_decisions(agent), *_ratings(agent), *_confirmations(agent)])
    proposals: list[Proposal] = []
    for session, event in sorted(corrections, key=lambda pair: -pair[1].timestamp):
        with suppress(Invalid):  # Its step has been redacted.
            proposal = proposal_from(session, event)
            if proposal and (place := (session.pk, proposal.step.seq)) not in taken:
                taken.add(place)
                proposals.append(proposal)
        if len(proposals) == MAX_LISTED:
            break
    return proposals


def _decisions(agent: Agent) -> Iterator[tuple[Session, int]]:
    for status in (Approval.Status.DENIED, Approval.Status.APPROVED):
        decided = Approval.objects.filter(agent=agent, status=status).select_related("session")
        for approval in decided.order_by("-created_at")[:MAX_SCANNED]:
            yield approval.session, approval.decision_seq or 0


def _confirmations(agent: Agent) -> Iterator[tuple[Session, int]]:
    confirmed = agent.findings.filter(status="confirmed").select_related("session")
    for finding in confirmed.order_by("-pk")[:MAX_LISTED]:
        decisions = read_events(finding.session, finding.seq, event_type=FindingDecided.event_type)
        own = [e.seq for e in decisions if e.as_a(FindingDecided).finding_seq == finding.seq]
        yield finding.session, own[-1]


def _ratings(agent: Agent) -> Iterator[tuple[Session, int]]:
    """Yield each run's latest rating, since a thumb may have been taken back."""
    rows = all_rows().filter(event_type=RunRated.event_type, session__agent=agent.name)
    newest = rows.in_database().select_related("session").order_by("-timestamp")[:MAX_SCANNED]
    latest = {(row.session, row.run_id): row.seq for row in reversed(list(newest))}
    return ((session, seq) for (session, _), seq in latest.items())


def _answer_in(step: Step) -> str:
    """Return what the run said and called, from this step on."""
    parts = (
        body.text if isinstance(body, AssistantMsg) else f"[{body.name} {dumps(body.arguments)}]"
        for body in (event.body for event in step.run)
        if isinstance(body, AssistantMsg | ToolCall)
    )
    return " ".join(parts)
