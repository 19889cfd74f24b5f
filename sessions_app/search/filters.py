"""The filters by which a client or a page selects events: type, time, run and correlation."""

import re
from typing import Annotated, Any

from ninja import Schema
from pydantic import Field

from sessions_app.errors import Invalid
from sessions_app.log.schemas import Identifier, nanoseconds

_TIME = "ISO 8601, or seconds to nanoseconds since the epoch. Compared with `timestamp`."


class TypeAndTime(Schema):
    type: list[Annotated[str, Field(pattern=r"^[A-Z0-9_,]*$", max_length=2000)]] = Field(
        [], max_length=50, description="Event types; repeat it, or separate them with commas."
    )
    since: str | None = Field(None, description=f"From this time on. {_TIME}")
    until: str | None = Field(None, description=f"Before this time. {_TIME}")

    @property
    def types(self) -> list[str]:
        return sorted({name for given in self.type for name in given.split(",") if name})

    def span(self) -> tuple[int | None, int | None]:
        """`since` and `until`, in nanoseconds."""
        return _read_time("since", self.since), _read_time("until", self.until)


class EventFilter(TypeAndTime):
    run_id: Identifier | None = None
    correlation_id: Identifier | None = None

    def where(self) -> dict[str, Any]:
        """The filter as keyword arguments for `read_events`."""
        since, until = self.span()
        where = {
            "run_id": self.run_id,
            "correlation_id": self.correlation_id,
            "event_type__in": self.types or None,
            "timestamp__gte": since,
            "timestamp__lt": until,
        }
        return {key: value for key, value in where.items() if value is not None}


def _read_time(key: str, time: str | None) -> int | None:
    if time is None:
        return None
    try:
        # In a query string an unescaped `+` arrives as a space.
        return nanoseconds(re.sub(r"(:[\d.]+) (?=\d\d:?\d\d$)", r"\1+", time))
    except ValueError as error:
        raise Invalid(f"{key}: {error}") from None
