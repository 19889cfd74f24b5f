"""Finds entries in the audit log."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated

from django.db.models import Q
from pydantic import BaseModel, Field

from sessions_app.access.policy import Principal
from sessions_app.log.audit import audit_log
from sessions_app.log.event import Event
from sessions_app.log.read import rows_of, to_events
from sessions_app.models import Role

Words = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]
Day = Annotated[date, Field(ge=date(1970, 1, 1), le=date(2200, 1, 1))]


class AuditFilter(BaseModel):
    actor: Words = Field("", description="Part of a name, such as `user:owner`.")
    action: Words = Field("", description="An area, as `token`, or one action, as `token.revoked`.")
    text: Words = Field("", description="Part of the subject or of the details.")
    since: Day | None = Field(None, description="The first day, in UTC.")
    until: Day | None = Field(None, description="The last day, in UTC.")
    before: int | None = Field(None, ge=0, lt=2**63, description="A `next` from the page before.")


def find_entries(
    principal: Principal, wanted: AuditFilter, limit: int
) -> tuple[list[Event], int | None]:
    """A page of matching entries, newest first, and the `before` of the next page, if any."""
    principal.require(Role.ADMIN)
    principal.require_agent("")
    rows = rows_of(audit_log()).first_field_startswith("action", wanted.action)
    if wanted.text:
        rows = rows.mentioning(wanted.text)
    found = to_events(rows.filter(_conditions(wanted)).order_by("-seq")[: limit + 1])
    return found[:limit], found[limit - 1].seq if len(found) > limit else None


def _conditions(wanted: AuditFilter) -> Q:
    conditions = Q(actor__icontains=wanted.actor)
    if wanted.since:
        conditions &= Q(timestamp__gte=_start_of(wanted.since))
    if wanted.until:
        conditions &= Q(timestamp__lt=_start_of(wanted.until + timedelta(days=1)))
    if wanted.before is not None:
        conditions &= Q(seq__lt=wanted.before)
    return conditions


def _start_of(day: date) -> int:
    return int(datetime.combine(day, time(), UTC).timestamp()) * 10**9
