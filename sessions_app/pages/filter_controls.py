"""The controls that narrow a list of events by type and time, and the address that holds them."""

from datetime import UTC, datetime
from typing import Any, TypeVar

from django.http import QueryDict
from pydantic import BaseModel, ValidationError

from sessions_app.access.event_types import grantable_types
from sessions_app.access.policy import Principal
from sessions_app.errors import Invalid, explain
from sessions_app.search.filters import TypeAndTime

COMMON_TYPES = (
    *("USER_MSG", "ASSISTANT_MSG", "OBSERVATION", "TOOL_CALL", "TOOL_RESULT", "FEEDBACK"),
    *("TRIGGER", "APPROVAL_REQUESTED", "APPROVAL_DECIDED", "ALERT", "RUN_ENDED", "SUMMARY"),
)
Asked = TypeVar("Asked", bound=BaseModel)


def read_query(schema: type[Asked], query: QueryDict) -> Asked:
    """Validate a query string against `schema`, ignoring the empty fields that a form sends."""
    given = {
        name: values if field.default == [] else values[-1]
        for name, field in schema.model_fields.items()
        if (values := [value for value in query.getlist(name) if value])
    }
    try:
        return schema.model_validate(given)
    except ValidationError as error:
        raise Invalid(explain(error.errors())) from None


def controls(principal: Principal, asked: TypeAndTime) -> dict[str, Any]:
    """What `finding/narrow.html` needs."""
    listed = dict.fromkeys((*COMMON_TYPES, *sorted(grantable_types()), *asked.types))
    since, until = (None if time is None else moment_at(time) for time in asked.span())
    return {
        "asked": asked,
        "offered_types": [name for name in listed if principal.may_read(name)],
        "since": since,
        "until": until,
    }


def moment_at(nanoseconds: int) -> datetime:
    return datetime.fromtimestamp(nanoseconds / 1e9, UTC)
