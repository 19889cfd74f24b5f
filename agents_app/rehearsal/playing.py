"""Takes a trial one model call further. It can call models, and knows no way to call a tool."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from django.db.models import F

from agents_app.expressions import Unevaluable, is_true
from agents_app.models import Rehearsal
from agents_app.oversight.budgets import DailyBudget
from agents_app.oversight.inbox import keep_keys_of
from agents_app.rehearsal import judge, requests
from agents_app.rehearsal.candidates import connection_for
from agents_app.rehearsal.events import RehearsedReply, TrialEnded
from agents_app.rehearsal.fired_rules import rehearsed_calls
from agents_app.rehearsal.trials import ERASED, Trial, expectation_of, start_of
from sessions_app.context.model_calls import Attempt, call_model, take_share_of_model
from sessions_app.errors import Conflict
from sessions_app.llm.connections import connect
from sessions_app.llm.replies import wrote_call_as_text
from sessions_app.llm.spec import Connection
from sessions_app.log.append import all_locked, append
from sessions_app.log.event import Draft
from sessions_app.log.packing import stored_form
from sessions_app.log.read import events_of_runs, head_seq
from sessions_app.log.registry import REDACTED, Payload
from sessions_app.log.token_count import clip, estimate
from sessions_app.log.tombstones import is_redacted_since
from sessions_app.messages import ModelProfile, Reply, Request
from sessions_app.values import JsonObject, dumps

MAX_TURNS = 10
"""A trial is judged after this many replies, even if the original run had more."""


@dataclass
class Player:
    trial: Trial
    redefined: Mapping[str, Connection]
    """The candidate's models that an agent file defines anew."""

    def __post_init__(self) -> None:
        self.rehearsal = self.trial.comparison.rehearsal
        self.source = self.trial.comparison.source
        self.budget = DailyBudget(self.rehearsal.agent, self.rehearsal.session)
        self.read_at = head_seq(self.source)

    def play(self) -> None:
        """Ask the model once more or, if the trial has come to its stop, judge it."""
        trial, expectation = self.trial, expectation_of(self.trial.comparison)
        if expectation.name == REDACTED or any(event.redacted for event in trial.events):
            raise Conflict(ERASED, code="rehearsal_erased")
        if not trial.replies or self._goes_on():
            self._ask_the_agent()
        elif expectation.question:
            self._ask_the_judge()
        elif expectation.expect:
            self._log(self._by_condition(expectation.expect))
        else:
            self._log(TrialEnded(verdict="answered"))

    def give_up(self, reason: str) -> None:
        self._log(_not_judged(reason))

    def _goes_on(self) -> bool:
        replies = self.trial.replies
        is_case = bool(self.trial.comparison.case_key)
        return is_case and replies[-1].goes_on and len(replies) < MAX_TURNS

    def _by_condition(self, condition: str) -> TrialEnded:
        try:
            holds = is_true(condition, self.trial.variables)
        except Unevaluable as cause:
            return _not_judged(f"The condition cannot be evaluated: {cause}.")
        return TrialEnded(verdict="passed" if holds else "failed")

    def _ask_the_agent(self) -> None:
        trial = self.trial
        attempt = self._call(
            connection_for(trial.step, trial.variant, self.redefined),
            lambda profile: requests.body_for(trial.step, trial.variant, profile, trial.replies),
            version=requests.VERSION,
        )
        if (reply := attempt.reply) is None:
            return self._log(_not_judged(attempt.record.error), attempt=attempt)
        said = RehearsedReply(
            text=reply.text,
            calls=rehearsed_calls(trial, reply),
            thinking=reply.thinking,
            layout=reply.layout,
        )
        flaw = _flaw_in(reply, is_first=not trial.replies)
        return self._log(said, *([_not_judged(flaw)] if flaw else []), attempt=attempt)

    def _ask_the_judge(self) -> None:
        attempt = self._call(
            connect(start_of(self.rehearsal).judge),
            lambda profile: judge.question_body(self.trial, profile),
            version=judge.VERSION,
            rebuilder=judge.REBUILDER,
        )
        answer = attempt.reply.text if attempt.reply else ""
        unclear = f"The judge said neither yes nor no: {clip(answer, 300, '…')}"
        ending = judge.ending_from(answer) or _not_judged(attempt.record.error or unclear)
        self._log(ending, attempt=attempt)

    def _call(
        self,
        connection: Connection,
        build: Callable[[ModelProfile], JsonObject],
        version: int,
        **inputs: str,
    ) -> Attempt:
        take_share_of_model(connection.name)
        # As the log will have it, which is also how a live step gets it.
        profile = ModelProfile.model_validate(stored_form(connection.profile))
        built_at = head_seq(self.rehearsal.session)
        body = dumps(build(profile))
        tokens = estimate(body)
        self.budget.permit_from_spare(tokens)
        return call_model(
            connection,
            Request(profile, "", ()),
            body=body.encode(),
            purpose=requests.PURPOSE,
            version=version,
            built_at=built_at,
            estimate=tokens,
            inputs={"comparison": self.trial.comparison.pk, "trial": self.trial.id, **inputs},
        )

    def _log(self, *payloads: Payload, attempt: Attempt | None = None) -> None:
        session, trial, agent = self.rehearsal.session, self.trial, self.rehearsal.agent
        tools = (call.name for call in attempt.reply.calls) if attempt and attempt.reply else ()
        keep_keys = {key for tool in tools for key in keep_keys_of(agent, tool)}
        with all_locked([session, self.source]):
            is_stale = is_redacted_since(self.source, self.read_at)
            if is_stale:
                payloads = (_not_judged(ERASED),)
            drafts = [attempt.draft(blank=is_stale)] if attempt else []
            if len(events_of_runs(session, [trial.id])) == len(trial.events):  # No one else did it.
                said = [e for e in trial.events if isinstance(e.body, RehearsedReply)]
                for payload in payloads:
                    is_ending = isinstance(payload, TrialEnded)
                    cause = said[-1] if said and is_ending else None
                    drafts.append(Draft(payload, cause=cause, keep_keys=keep_keys))
                if isinstance(payloads[-1], TrialEnded):
                    own = Rehearsal.objects.filter(pk=self.rehearsal.pk)
                    own.update(trials_done=F("trials_done") + 1)
            append(session, *(replace(draft, run_id=trial.id) for draft in drafts))
            if attempt:
                self.budget.charge_quietly(attempt.record)


def _not_judged(reason: str) -> TrialEnded:
    return TrialEnded(verdict="not_judged", reason=reason)


def _flaw_in(reply: Reply, *, is_first: bool) -> str:
    """Say why a reply cannot be judged. It would pass any case about what must not happen."""
    if reply.finish == "length":
        return "The reply was cut off at the model's output limit."
    if reply.finish == "refusal":
        return "The model refused to answer, or its provider filtered the reply."
    if problem := next((call.problem for call in reply.calls if call.problem), ""):
        return f"A call cannot be read. {problem}"
    if not reply.calls and wrote_call_as_text(reply.text):
        return "The model wrote a tool call as text."
    if is_first and not (reply.calls or reply.text.strip()):
        return "The model gave no answer and called no tool."
    return ""
