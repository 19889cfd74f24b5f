"""An agent's webhooks, as the agent file gives them."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from agents_app.definition.fields import ToolName, Variable
from agents_app.definition.tools import Selection
from agents_app.expressions import check_expression
from sessions_app.values import Value

Scheme = Literal["bearer", "github", "standard"]
OverPayload = Annotated[
    str, AfterValidator(lambda cel: check_expression(cel, ("payload", "event")))
]


class Webhook(Value):
    name: ToolName = Field(max_length=40)
    verify: Scheme = "bearer"
    secret: str | None = Field(None, min_length=16, max_length=500, repr=False)
    secret_env: Variable | None = None
    when: OverPayload | None = None
    select: Selection | None = None
    session: OverPayload | None = None
    """Each value gets a session of its own. Without one, a delivery goes to the main session."""
    title: OverPayload | None = None
    delivery_id: OverPayload | None = None
    """For a sender that puts its delivery's id in the body, and not in a header."""
    max_sessions: int = Field(10, ge=1, le=100)
    """How many of its sessions may have a run at once."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if (self.secret is None) == (self.secret_env is None):
            raise ValueError("A webhook needs either `secret` or `secret_env`")
        if "max_sessions" in self.model_fields_set and not self.session:
            raise ValueError("`max_sessions` applies only with `session`")
        return self
