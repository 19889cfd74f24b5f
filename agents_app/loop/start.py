"""How a run begins: with an observation, a word from the console, or not at all."""

from django.utils import timezone

from agents_app.loop.claimed_run import ClaimedRun, RunFailed, RunReleased
from agents_app.loop.end import CANCELLED, skip_run
from agents_app.loop.memory import refresh_memories
from agents_app.loop.skip_unchanged import is_quiet
from agents_app.oversight.alerts import raise_alert
from agents_app.oversight.budgets import DailyBudget, OverBudget
from agents_app.oversight.facts import latest_observation
from agents_app.runs.instructions import changed_instructions
from agents_app.tools.tool import Invocation, invoke, unfit_to_observe
from sessions_app.actions.orders import refresh_orders
from sessions_app.context.derive import instructions_in, now_in_force
from sessions_app.log.event import Draft
from sessions_app.log.payloads import Instructions, Notice, Observation, SystemAction


def open_run(claimed: ClaimedRun) -> None:
    """Log what the model needs for its first step. A scheduled run may be skipped instead."""
    refresh_instructions(claimed)
    _check_budget(claimed)

    if claimed.definition.observe:
        draft = observe(claimed)
        _report_blindness(claimed, draft)
        if claimed.run.trigger == "schedule" and is_quiet(
            claimed.session, draft, claimed.definition
        ):
            _skip(claimed, "")
        claimed.log(draft)
    elif not _ends_with_input(claimed):
        now = timezone.now().astimezone(claimed.definition.zone)
        cause = "your schedule" if claimed.run.trigger == "schedule" else "your operator"
        text = f"It is {now:%A %Y-%m-%d %H:%M:%S %Z}. You were woken by {cause}."
        claimed.log(Notice(text=text, kind="wake"))
    claimed.has_opened, claimed.is_briefed = True, not claimed.definition.observe


def refresh_instructions(claimed: ClaimedRun) -> None:
    """Bring the instructions, standing orders and pinned memories in the log up to date."""
    if instructions := changed_instructions(claimed.definition, claimed.session, claimed.tools):
        claimed.log(*_return_from_fallback(claimed, instructions), instructions)
    refresh_orders(claimed.session)
    refresh_memories(claimed)


def _return_from_fallback(claimed: ClaimedRun, new: Instructions) -> list[SystemAction]:
    own = instructions_in(now_in_force(claimed.session)).stands_in_for
    is_back = new.model and new.model.name == own
    return [SystemAction(action=f"returned to the model {own}")] if is_back else []


def observe(claimed: ClaimedRun) -> Draft:
    name = claimed.definition.observe or ""
    if problem := unfit_to_observe(claimed.tools.get(name)):
        raise RunFailed(f"Cannot observe with {name}. {problem}.")
    tool = claimed.tools[name]
    tool.take_share()
    outcome = invoke(tool, Invocation(claimed.agent, claimed.session, {}))
    claimed.has_observed = True
    observation = Observation(
        text=outcome.text,
        source=name,
        selected=outcome.selected,
        is_error=outcome.is_error,
        images=outcome.images,
    )
    inline_chars = claimed.definition.context.message_tokens * 5
    return Draft(observation, keep_keys=tool.keep_keys, inline_chars=inline_chars)


def _check_budget(claimed: ClaimedRun) -> None:
    """Skip a run that cannot afford the model, before its observation fills the context."""
    budget = DailyBudget(claimed.agent, claimed.session)
    try:
        if budget.is_set:
            budget.permit(claimed.context().tokens)
    except OverBudget as refusal:
        _skip(claimed, str(refusal))
        raise


def _report_blindness(claimed: ClaimedRun, draft: Draft) -> None:
    if not (isinstance(draft.body, Observation) and draft.body.is_error):
        return
    last = latest_observation(claimed.agent, claimed.session, claimed.session.last_seq)
    if last and last.as_a(Observation).is_error:
        text = f"{claimed.agent.name} cannot observe: {draft.body.source} keeps failing. "
        raise_alert(claimed.agent, claimed.session, text + draft.body.text, key="cannot-observe")


def _skip(claimed: ClaimedRun, reason: str) -> None:
    """Skip the run, unless someone has asked for it in the meantime."""
    with claimed.writing():
        claimed.catch_up()
        if claimed.run.trigger != "schedule" or claimed.run.wake_seq or claimed.run.trigger_seq:
            return
        skip_run(claimed.run, reason)
    raise RunReleased


def _ends_with_input(claimed: ClaimedRun) -> bool:
    if claimed.run.wake_seq or claimed.run.trigger_seq:
        return True
    if claimed.run.trigger == "schedule":
        return False
    turns = claimed.context().turns
    if not turns:
        return False
    last = turns[-1].entries[0]
    body = last.event.body if last.event else None
    is_cancellation = isinstance(body, Notice) and body.kind == CANCELLED.kind
    return last.message.role == "user" and not is_cancellation
