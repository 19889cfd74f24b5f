"""Saving, changing and removing an agent's cases, and keeping their events at hand."""

from dataclasses import dataclass

from django.db import transaction
from django.db.models import Q

from agents_app.expressions import check_expression
from agents_app.models import Agent, Case
from agents_app.rehearsal.originals import events_behind
from agents_app.rehearsal.steps import Step, find_step
from sessions_app.errors import Conflict, Invalid, NotFound, TooLarge
from sessions_app.log.append import locked
from sessions_app.log.audit import audit
from sessions_app.masking.mask import mask_text
from sessions_app.models import Session
from sessions_app.values import well_formed

MAX_CASES = 200
MAX_NAME_CHARS = 200
MAX_QUESTION_CHARS = 2_000
VARIABLES = ("calls", "text")


@dataclass(frozen=True)
class Wording:
    """What a person writes of a case."""

    name: str = ""
    expect: str = ""
    question: str = ""

    def checked(self) -> dict[str, str]:
        """Return the fields as they are stored, or refuse."""
        name, expect, question = (well_formed(text).strip() for text in vars(self).values())
        if bool(expect) == bool(question):
            raise Invalid("A case needs a condition (`expect`) or a question, and not both.")
        if len(name) > MAX_NAME_CHARS:
            raise TooLarge(f"A case's name may have at most {MAX_NAME_CHARS} characters.")
        if len(question) > MAX_QUESTION_CHARS:
            raise TooLarge(f"A question may have at most {MAX_QUESTION_CHARS:,} characters.")
        if "\0" in name + expect + question:
            raise Invalid("A case cannot hold the character U+0000.")
        if expect:
            _check_condition(expect)
        name = " ".join(mask_text(name or question or expect).split())[:MAX_NAME_CHARS]
        return {"name": name, "expect": expect, "question": mask_text(question)}


def _check_condition(expect: str) -> None:
    try:
        check_expression(expect, VARIABLES)
    except ValueError as mistake:
        raise Invalid(f"The condition cannot be used. {mistake}.") from None
    if mask_text(expect) != expect:
        raise Invalid("The condition holds a secret. Replies are masked, so it would never match.")


def save_case(agent: Agent, step: Step, wording: Wording, *, actor: str, key: str = "") -> Case:
    """Make a case of a step, or return the one that expects the same of it already."""
    if step.session.agent not in ("", agent.name):
        raise Invalid(
            f"The session {step.session.name} belongs to another agent.", code="other_agents_step"
        )
    fields = wording.checked()
    first, earlier = events_behind(step)
    place = {"session": step.session, "seq": step.seq}
    with locked(step.session):
        find_step(step.session, step.seq)  # It may have been redacted by now.
        Agent.objects.select_for_update(no_key=True).get(pk=agent.pk)
        same = agent.cases.filter(**place, expect=fields["expect"], question=fields["question"])
        if existing := same.first():
            return existing
        if agent.cases.count() >= MAX_CASES:
            raise Conflict(
                f"An agent may have at most {MAX_CASES} cases. Remove one first.",
                code="too_many_cases",
            )
        case = Case(agent=agent, first=first, last=step.last, earlier=earlier, **place, **fields)
        case.key, case.actor = key or case.key, actor
        case.save()
        audit(actor, "case.saved", agent.name, case=case.key)
    return case


def find_case(agent: Agent, key: str) -> Case:
    case = agent.cases.filter(key=key).first() if key.isprintable() else None
    if case is None:
        raise NotFound(f"{agent.name} has no case {key[:64]!r}.")
    return case


def change_case(case: Case, wording: Wording, *, actor: str) -> bool:
    """Reword a case, and tell whether that changed it."""
    fields = wording.checked()
    with transaction.atomic():
        if is_changed := Case.objects.filter(pk=case.pk).exclude(**fields).update(**fields):
            audit(actor, "case.changed", case.agent.name, case=case.key)
    vars(case).update(fields)
    return bool(is_changed)


def remove_case(case: Case, *, actor: str) -> None:
    with transaction.atomic():
        case.delete()
        audit(actor, "case.removed", case.agent.name, case=case.key)


def needed_by_cases(session: Session) -> Q:
    """Select the events that rehearsing the session's cases reads."""
    kept = Q()
    for case in Case.objects.filter(session=session):
        kept |= Q(seq__range=(case.first, case.last)) | Q(seq__in=case.earlier)
    return kept
