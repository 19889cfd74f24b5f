"""An agent's daily budget, checked before every call of its models, whatever the purpose."""

import math
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from django.db import connection, transaction
from django.utils import timezone

from agents_app.events import Severity
from agents_app.models import Agent, Spend
from agents_app.oversight.alerts import raise_alert
from sessions_app.errors import Refusal
from sessions_app.log.append import locked
from sessions_app.log.payloads import ModelCall
from sessions_app.log.read import read_events
from sessions_app.models import Session
from sessions_app.warnings import warn

WARN_AT = 0.8
_CHARGE = f"""
    INSERT INTO {Spend._meta.db_table} AS spend (agent_id, day, tokens, cost, estimated, alerted)
    VALUES (%s, %s, %s, %s, %s, '[]') ON CONFLICT (agent_id, day)
    DO UPDATE SET tokens = spend.tokens + excluded.tokens, cost = spend.cost + excluded.cost,
        estimated = spend.estimated OR excluded.estimated
    RETURNING tokens, cost
"""


class OverBudget(Refusal):
    status = 429


def spent_today(agent: Agent) -> Spend:
    today = _today(agent)
    return Spend.objects.filter(agent=agent, day=today).first() or Spend(agent=agent, day=today)


def recount_today(agent: Agent) -> None:
    """Work out today's spend afresh, from the model calls in the log."""
    today = _today(agent)
    since = int(datetime.combine(today, time(), agent.definition.zone).timestamp()) * 10**9
    with transaction.atomic():
        # A call is logged and charged together, so holding the row leaves none counted twice.
        spend, _ = Spend.objects.select_for_update().get_or_create(agent=agent, day=today)
        spend.tokens, spend.cost, spend.estimated = 0, 0.0, False
        for session in Session.objects.filter(agent=agent.name, last_timestamp__gte=since):
            for event in read_events(
                session, event_type="MODEL_CALL", origin="live", timestamp__gte=since
            ):
                if isinstance(call := event.body, ModelCall):
                    spend.tokens += tokens_of(call)
                    spend.cost += call.cost or 0
                    spend.estimated |= _is_estimated(call)
        spend.save(update_fields=["tokens", "cost", "estimated"])


def tokens_of(call: ModelCall) -> int:
    """What a call is charged: the provider's count, or ours if it gave none."""
    if call.usage:
        return call.usage.input + call.usage.output
    return call.estimate if call.is_billed else 0


def _is_estimated(call: ModelCall) -> bool:
    return call.is_billed and not call.usage


@dataclass(frozen=True)
class DailyBudget:
    agent: Agent
    session: Session

    @property
    def is_set(self) -> bool:
        budget = self.agent.definition.budget
        return budget.tokens_per_day is not None or budget.cost_per_day is not None

    def permit(self, tokens: int) -> None:
        """Refuse a request that would take the day past its budget."""
        if not self.is_set:
            return
        budget, spend = self.agent.definition.budget, spent_today(self.agent)
        # The next tokens are taken to cost what today's have.
        cost = spend.cost / spend.tokens * tokens if spend.tokens else 0
        if budget.tokens_per_day is not None and spend.tokens + tokens > budget.tokens_per_day:
            self._refuse(f"{budget.tokens_per_day:,} tokens")
        if budget.cost_per_day is not None and spend.cost + cost >= budget.cost_per_day:
            self._refuse(f"${budget.cost_per_day:,.2f}")

    def permit_from_spare(self, tokens: int) -> None:
        """Refuse work that can wait before it takes the day to a warning. It raises no alert."""
        budget, spend = self.agent.definition.budget, spent_today(self.agent)
        cost = spend.cost / spend.tokens * tokens if spend.tokens else 0
        needed = (
            (spend.tokens + tokens, budget.tokens_per_day),
            (spend.cost + cost, budget.cost_per_day),
        )
        if any(limit is not None and amount >= limit * WARN_AT for amount, limit in needed):
            raise OverBudget(
                f"{self.agent.name} would pass {WARN_AT:.0%} of today's budget, and the rest is "
                "kept for its live work. Raise the budget, or try again tomorrow."
            )

    def charge_quietly(self, call: ModelCall) -> tuple[int, float]:
        """Add a call to today's spend with no alert, and return the day's tokens and cost."""
        day = connection.ops.adapt_datefield_value(_today(self.agent))
        charged = [tokens_of(call), call.cost or 0, _is_estimated(call)]
        with connection.cursor() as cursor:
            cursor.execute(_CHARGE, [self.agent.pk, day, *charged])
            tokens, cost = cursor.fetchone()
        return tokens, cost

    def charge(self, call: ModelCall) -> None:
        tokens, cost = self.charge_quietly(call)
        budget = self.agent.definition.budget
        if budget.cost_per_day is not None and call.cost is None and not call.error:
            text = (
                f"The cost of {call.model} is unknown, so cost_per_day cannot hold. Give `prices`."
            )
            warn(self.session, "no-price", text)
        used = max(
            tokens / (budget.tokens_per_day or math.inf),
            cost / (budget.cost_per_day or math.inf),
        )
        if used >= 1:
            self._alert_once(100, f"{self.agent.name} has used all of today's budget, and stops.")
        elif used >= WARN_AT:
            self._alert_once(80, f"{self.agent.name} has used {used:.0%} of today's budget.")

    def _refuse(self, budget: str) -> None:
        text = (
            f"{self.agent.name} has reached its budget of {budget} a day. No model is called "
            f"until midnight ({self.agent.definition.timezone}), or until the budget is raised."
        )
        self._alert_once(100, text)
        raise OverBudget(text)

    def _alert_once(self, percent: int, text: str) -> None:
        """Alert once for each level, day and budget, even if it is acknowledged at once."""
        budget = self.agent.definition.budget
        mark = f"{percent}% of {budget.tokens_per_day}, {budget.cost_per_day}"
        spend = spent_today(self.agent)
        if mark in spend.alerted:
            return
        with locked(self.session):
            spend, _ = Spend.objects.select_for_update().get_or_create(
                agent=self.agent, day=spend.day
            )
            if mark not in spend.alerted:
                spend.alerted.append(mark)
                spend.save(update_fields=["alerted"])
                severity: Severity = "critical" if percent == 100 else "warning"
                key = f"budget:{spend.day}:{mark}"
                raise_alert(
                    self.agent, self.session, text, key=key, severity=severity, agent_wide=True
                )


def next_midnight(agent: Agent) -> datetime:
    return datetime.combine(_today(agent) + timedelta(days=1), time(), agent.definition.zone)


def _today(agent: Agent) -> date:
    return timezone.now().astimezone(agent.definition.zone).date()
