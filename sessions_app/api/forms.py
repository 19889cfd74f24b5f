"""What the API's routes share."""

from typing import Annotated, Any, TypeVar

from django.db.models import Model, QuerySet
from pydantic import BaseModel, ConfigDict, Field

Cursor = Annotated[str, Field(pattern=r"^[0-9a-f-]{0,36}$")]
PageSize = Annotated[int, Field(ge=1, le=1000)]


class Body(BaseModel):
    """A request's JSON. A misspelt key is an error, never a silent default."""

    model_config = ConfigDict(extra="forbid")


Row = TypeVar("Row", bound=Model)


def page_of(rows: QuerySet[Row], limit: int) -> tuple[list[Row], Any]:
    """The first rows by key, and the cursor for the rest, or None if there are no more."""
    found = list(rows.order_by("pk")[: limit + 1])
    return found[:limit], found[limit - 1].pk if len(found) > limit else None
