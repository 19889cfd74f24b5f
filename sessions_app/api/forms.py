"""What the API's routes share."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Seq = Annotated[int, Field(ge=0, lt=2**63)]
PageSize = Annotated[int, Field(ge=1, le=1000)]


class Body(BaseModel):
    """A request's JSON. A misspelt key is an error, never a silent default."""

    model_config = ConfigDict(extra="forbid")
