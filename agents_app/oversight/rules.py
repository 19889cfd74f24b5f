"""Judges one tool call by an agent's rules. Pure, and failing closed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from agents_app.definition.fields import spoken
from agents_app.definition.rules import Rule
from agents_app.events import ApprovalRequested
from agents_app.expressions import Unevaluable, Unknowable, evaluate, is_true
from agents_app.shell.calls import command_of
from sessions_app.log.registry import REDACTED
from sessions_app.masking.mask import mask_value
from sessions_app.values import JsonObject, dumps

Then = Literal["allow", "ask", "deny"]
_STRICTNESS: tuple[Then, ...] = ("allow", "ask", "deny")
MAX_COOLING_CALLS = 2_000
"""How many calls a cooldown looks through for its resource. Each needs CEL to be evaluated."""


@dataclass(frozen=True)
class PastCall:
    tool: str
    args: JsonObject
    seconds_ago: float
    this_run: bool = False
    this_agent: bool = True
    succeeded: bool = False
    resources: tuple[str, ...] = ()


@dataclass(frozen=True)
class History:
    """What the logs of all sessions hold for one rule."""

    count: int = 0
    """This agent's calls in the rule's period. Counting may stop at the rule's limit."""
    cooling: Sequence[PastCall] = ()
    """The calls that may share its cooldown."""
    is_complete: bool = True


@dataclass(frozen=True)
class Facts:
    tool: str
    args: JsonObject
    variables: JsonObject
    """`state`, and `observation` if there is one that succeeded. Neither, once redacted."""
    in_session: Sequence[PastCall] = ()
    """All of this run's calls and some before, oldest first."""
    everywhere: Sequence[PastCall] = ()
    """Calls that count towards periods and cooldowns, besides those in `histories`."""
    histories: Mapping[Rule, History] = field(default_factory=dict)


@dataclass(frozen=True)
class Judgement:
    then: Then
    reasons: tuple[str, ...] = ()
    rules: tuple[JsonObject, ...] = ()
    """Those that gave `then`."""
    resources: tuple[str, ...] = ()
    counts_calls: bool = False

    def at_least_asking(self, reason: str) -> "Judgement":
        if self.then == "allow":
            return replace(self, then="ask", reasons=(reason,), rules=())
        return replace(self, reasons=(*self.reasons, reason)) if self.then == "ask" else self

    def is_covered_by(self, approved: Sequence[ApprovalRequested]) -> bool:
        """An approval answers the rules that were on its card, and no others."""
        shown = [rule for request in approved for rule in request.rules]
        return bool(approved) and all(rule in shown for rule in self.rules)


def judge(rules: Sequence[Rule], facts: Facts, ask_by_default: str = "") -> Judgement:
    """The strictest rule that matches wins. `ask_by_default` is a reason to ask if none does."""
    cooling = (resource_or_none(rule, facts.args) for rule in rules if rule.cooldown)
    matches = [(rule, *match) for rule in rules if (match := _match(rule, facts))]
    then = _STRICTNESS[max((_STRICTNESS.index(each) for _, each, _ in matches), default=0)]
    deciding = [(rule, reason) for rule, each, reason in matches if each == then]
    judgement = Judgement(
        then,
        reasons=tuple(dict.fromkeys(reason for _, reason in deciding)),
        rules=tuple(as_logged(rule) for rule, _ in deciding),
        resources=tuple(dict.fromkeys(filter(None, cooling))),
        counts_calls=bool(rules),
    )
    return (
        judgement.at_least_asking(ask_by_default) if ask_by_default and not matches else judgement
    )


def as_logged(rule: Rule) -> JsonObject:
    logged: JsonObject = mask_value(rule.model_dump(exclude_unset=True))
    return logged


def _match(rule: Rule, facts: Facts) -> tuple[Then, str] | None:
    try:
        if rule.when and not is_true(rule.when, _variables(facts)):
            return None
        broken = list(_broken_bounds(rule, facts))
    except Unknowable as doubt:
        return "ask", f"A rule may apply, depending on what cannot be known beforehand: {doubt}"
    except Unevaluable as cause:
        label = rule.when or rule.resource
        return "ask", f"The rule `{label}` cannot be evaluated: {cause}. {rule.reason}".strip()
    if rule.has_bounds and not broken:
        if facts.histories.get(rule, History()).is_complete:
            return None
        cooldown = f"The cooldown on {rule.tool} spans over {MAX_COOLING_CALLS:,} calls"
        return "ask", f"{cooldown}, which is too many to check. {rule.reason}".strip()
    plain = f"The rule `{rule.when}` matched." if rule.when else f"There is a rule on {rule.tool}."
    return rule.then, " ".join([rule.reason, *broken]).strip() or plain


def _variables(facts: Facts) -> dict[str, Any]:
    calls = [
        {
            key: getattr(call, key)
            for key in ("tool", "args", "seconds_ago", "this_run", "succeeded")
        }
        for call in facts.in_session
    ]
    call = {"tool": facts.tool, "args": facts.args, "command": command_of(facts.args)}
    return facts.variables | call | {"calls": calls}


def _broken_bounds(rule: Rule, facts: Facts) -> Iterator[str]:
    this_run = [call for call in facts.in_session if call.this_run]
    if rule.max_per_run is not None and _count(rule, this_run) >= rule.max_per_run:
        yield f"The limit is {rule.max_per_run} per run."

    history = facts.histories.get(rule, History())
    if rule.max_calls is not None and rule.per:
        period = [c for c in facts.everywhere if c.this_agent and c.seconds_ago < rule.per]
        if history.count + _count(rule, period) >= rule.max_calls:
            yield f"The limit is {rule.max_calls} per {spoken(rule.per)}."

    resource = _resource(rule, facts.args) if rule.resource else None
    if rule.cooldown:
        waits = [
            rule.cooldown - call.seconds_ago
            for call in (*history.cooling, *facts.everywhere)
            if call.seconds_ago < rule.cooldown and _shares_cooldown(rule, call, resource)
        ]
        if waits:
            yield f"{resource or rule.tool} is cooling down for {max(waits):.0f}s more."

    if rule.requires:
        checks = (call for call in this_run if call.tool == rule.requires and call.succeeded)
        if not any(resource is None or resource_or_none(rule, c.args) == resource for c in checks):
            subject = f" for {resource}" if resource else ""
            yield f"{rule.requires} must succeed{subject} in this run first."


def _count(rule: Rule, calls: Sequence[PastCall]) -> int:
    return sum(rule.covers(call.tool) for call in calls)


def _shares_cooldown(rule: Rule, call: PastCall, resource: str | None) -> bool:
    if resource is None:
        return call.this_agent and rule.covers(call.tool)
    if REDACTED in call.resources:  # It may have been this resource.
        return call.this_agent or rule.covers(call.tool)
    same_tool = rule.covers(call.tool) and resource_or_none(rule, call.args) == resource
    return same_tool or resource in call.resources


def _resource(rule: Rule, args: JsonObject) -> str:
    assert rule.resource is not None
    value = evaluate(rule.resource, {"args": args})
    if not isinstance(value, str | int | float | list | dict):
        raise Unevaluable("it names no resource")
    return value if isinstance(value, str) else dumps(value)


def resource_or_none(rule: Rule, args: JsonObject) -> str | None:
    try:
        return _resource(rule, args) if rule.resource else None
    except Unevaluable:
        return None
