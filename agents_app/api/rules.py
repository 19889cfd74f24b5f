"""Routes that list, try out and change an agent's rules."""

from django.http import HttpRequest
from ninja import Router
from pydantic import BaseModel, Field

from agents_app.access import agent_for, approval_for, require_backtests
from agents_app.definition.rules import Rule
from agents_app.models import Agent
from agents_app.oversight.backtest import backtest
from agents_app.oversight.narrowing import AskedCall
from agents_app.oversight.past_calls import tool_of
from agents_app.setup.edit import add_starter_rules, find_rule, key_of, replace_rule
from sessions_app.access.policy import principal_of
from sessions_app.masking.mask import mask_value
from sessions_app.models import Role
from sessions_app.values import JsonObject

router = Router(tags=["rules"])


class Rules(BaseModel):
    rules: dict[str, JsonObject] = Field(description="By a key that changes with the rule.")


class StoppedCall(BaseModel):
    session: str
    seq: int
    tool: str
    arguments: JsonObject
    then: str
    reason: str


class BacktestResult(BaseModel):
    checked: int
    stopped: list[StoppedCall]


@router.get("/agents/{name}/rules", response=Rules)
def list_rules(request: HttpRequest, name: str) -> Rules:
    """A secret in a rule is masked, except for an admin."""
    principal = principal_of(request)
    return _rules_of(agent_for(principal, name), masked=not principal.is_admin)


@router.post("/agents/{name}/rules", response=Rules)
def add_rule(request: HttpRequest, name: str, rule: Rule) -> Rules:
    """The next `harness apply` of the agent's file replaces changes made here."""
    return _change(request, name, None, rule)


@router.put("/agents/{name}/rules/{key}", response=Rules)
def change_rule(request: HttpRequest, name: str, key: str, rule: Rule) -> Rules:
    return _change(request, name, key, rule)


@router.delete("/agents/{name}/rules/{key}", response=Rules)
def remove_rule(request: HttpRequest, name: str, key: str) -> Rules:
    return _change(request, name, key, None)


@router.post("/agents/{name}/starter-rules", response=Rules)
def add_starter_set(request: HttpRequest, name: str) -> Rules:
    """Add the starter rules for coding agents, except those that the agent has already."""
    principal = principal_of(request)
    agent = agent_for(principal, name, Role.ADMIN)
    add_starter_rules(agent, actor=principal.actor)
    return _rules_of(agent, masked=True)


@router.post("/agents/{name}/backtests", response=BacktestResult)
def backtest_rule(request: HttpRequest, name: str, rule: Rule) -> BacktestResult:
    """Which of the agent's past calls would this rule have stopped? Nothing is saved."""
    agent = agent_for(principal_of(request), name, Role.OPERATOR)
    require_backtests(principal_of(request))
    result = backtest(agent, rule)
    stopped = [
        StoppedCall(
            session=each.session.name,
            seq=each.start.seq,
            then=each.judgement.then,
            reason=" ".join(each.judgement.reasons),
            tool=tool_of(each.start.payload),
            arguments=each.arguments,
        )
        for each in result.stopped
    ]
    return BacktestResult(checked=result.checked, stopped=stopped)


@router.get("/approvals/{approval_id}/narrowed-rules", response=Rules)
def narrowed_rules(request: HttpRequest, approval_id: str) -> Rules:
    """Each rule that asked, with an exception for this call, under its key today.

    Nothing is saved: backtest one, and then PUT it to that key.
    """
    principal = principal_of(request)
    approval = approval_for(principal, approval_id, Role.ADMIN)
    require_backtests(principal)
    asked = AskedCall.of(approval)
    return Rules(
        rules={
            key_of(old): new.model_dump(exclude_unset=True)
            for old in map(asked.rule_at, range(len(asked.request.rules)))
            if old and (new := asked.narrowed(old))
        }
    )


def _change(request: HttpRequest, name: str, key: str | None, new: Rule | None) -> Rules:
    principal = principal_of(request)
    agent = agent_for(principal, name, Role.ADMIN)
    replace_rule(agent, find_rule(agent, key) if key else None, new, actor=principal.actor)
    # The answer to a write may be stored, for a retry.
    return _rules_of(agent_for(principal, name), masked=True)


def _rules_of(agent: Agent, *, masked: bool) -> Rules:
    rules = {key_of(rule): rule.model_dump(exclude_unset=True) for rule in agent.definition.rules}
    return Rules(rules={key: mask_value(each) if masked else each for key, each in rules.items()})
