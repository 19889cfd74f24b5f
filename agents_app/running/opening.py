"""How a run begins: with an observation, a word from the console, or not at all."""

from django.utils import timezone

from agents_app.briefing import changed_instructions
from agents_app.memory import refresh_memories
from agents_app.oversight.alerts import raise_alert
from agents_app.oversight.budgets import DailyBudget, OverBudget
from agents_app.oversight.facts import latest_observation
from agents_app.running.endings import CANCELLED, skip_run
from agents_app.running.quiet import is_quiet
from agents_app.running.shift import LetGo, RunFailed, Shift
from agents_app.tools.tool import Invocation, invoke, unfit_to_observe
from sessions_app.log.event import Draft
from sessions_app.log.payloads import Notice, Observation
from sessions_app.orders import refresh_orders


def open_run(shift: Shift) -> None:
    """Log what the model needs for its first step. A scheduled run may be skipped instead."""
    brief(shift)
    _check_budget(shift)

    if shift.definition.observe:
        draft = observe(shift)
        _report_blindness(shift, draft)
        if shift.run.trigger == "schedule" and is_quiet(shift.session, draft, shift.definition):
            _skip(shift, "")
        shift.log(draft)
    elif not _ends_with_input(shift):
        now = timezone.now().astimezone(shift.definition.zone)
        cause = "your schedule" if shift.run.trigger == "schedule" else "your operator"
        text = f"It is {now:%A %Y-%m-%d %H:%M:%S %Z}. You were woken by {cause}."
        shift.log(Notice(text=text, kind="wake"))
    shift.has_opened, shift.is_briefed = True, not shift.definition.observe


def brief(shift: Shift) -> None:
    """Bring the instructions, standing orders and pinned memories in the log up to date."""
    if instructions := changed_instructions(shift.definition, shift.session, shift.tools):
        shift.log(instructions)
    refresh_orders(shift.session)
    refresh_memories(shift)


def observe(shift: Shift) -> Draft:
    name = shift.definition.observe or ""
    if problem := unfit_to_observe(shift.tools.get(name)):
        raise RunFailed(f"Cannot observe with {name}. {problem}.")
    tool = shift.tools[name]
    outcome = invoke(tool, Invocation(shift.agent, shift.session, {}))
    shift.has_observed = True
    observation = Observation(
        text=outcome.text, source=name, selected=outcome.selected, is_error=outcome.is_error
    )
    inline_chars = shift.definition.context.message_tokens * 5
    return Draft(observation, keep_keys=tool.keep_keys, inline_chars=inline_chars)


def _check_budget(shift: Shift) -> None:
    """Before observing, so that runs which cannot call the model do not fill its context."""
    budget = DailyBudget(shift.agent, shift.session)
    try:
        if budget.is_set:
            budget.permit(shift.context().tokens)
    except OverBudget as refusal:
        _skip(shift, str(refusal))
        raise


def _report_blindness(shift: Shift, draft: Draft) -> None:
    if not (isinstance(draft.body, Observation) and draft.body.is_error):
        return
    last = latest_observation(shift.agent, shift.session, shift.session.last_seq)
    if last and last.as_a(Observation).is_error:
        text = f"{shift.agent.name} cannot observe: {draft.body.source} keeps failing. "
        raise_alert(shift.agent, shift.session, text + draft.body.text, key="cannot-observe")


def _skip(shift: Shift, reason: str) -> None:
    """Skip the run, unless someone has asked for it in the meantime."""
    with shift.writing():
        shift.catch_up()
        if shift.run.trigger != "schedule" or shift.run.wake_seq or shift.run.trigger_seq:
            return
        skip_run(shift.run, reason)
    raise LetGo


def _ends_with_input(shift: Shift) -> bool:
    if shift.run.wake_seq or shift.run.trigger_seq:
        return True
    if shift.run.trigger == "schedule":
        return False
    turns = shift.context().turns
    if not turns:
        return False
    last = turns[-1].entries[0]
    body = last.event.body if last.event else None
    is_cancellation = isinstance(body, Notice) and body.kind == CANCELLED.kind
    return last.message.role == "user" and not is_cancellation
