"""The ways in which a client narrows a session's events."""

import re
from typing import Annotated, Any

from ninja import Schema
from pydantic import Field

from sessions_app.errors import Invalid
from sessions_app.log.exchange import Identifier, nanoseconds

_TIME = "ISO 8601, or seconds to nanoseconds since the epoch. Compared with `timestamp`."


class EventFilter(Schema):
    type: list[Annotated[str, Field(pattern=r"^[A-Z0-9_,]*$", max_length=2000)]] = Field(
        [], max_length=50, description="Event types; repeat it, or separate them with commas."
    )
    run_id: Identifier | None = None
    correlation_id: Identifier | None = None
    since: str | None = Field(None, description=f"From this time on. {_TIME}")
    until: str | None = Field(None, description=f"Before this time. {_TIME}")

    def where(self) -> dict[str, Any]:
        """As `read_events` takes it."""
        where: dict[str, Any] = self.model_dump(
            include={"run_id", "correlation_id"}, exclude_none=True
        )
        if types := {name for given in self.type for name in given.split(",") if name}:
            where["event_type__in"] = sorted(types)
        for key, lookup in (("since", "timestamp__gte"), ("until", "timestamp__lt")):
            if (time := getattr(self, key)) is not None:
                try:
                    # In a query string an unescaped `+` arrives as a space.
                    where[lookup] = nanoseconds(re.sub(r"(:[\d.]+) (?=\d\d:?\d\d$)", r"\1+", time))
                except ValueError as error:
                    raise Invalid(f"{key}: {error}") from None
        return where
