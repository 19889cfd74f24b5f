"""The route that learns memories from messages that took place elsewhere."""

from typing import Annotated

from django.db import transaction
from django.http import HttpRequest
from ninja import Router, Status
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from agents_app.access import agent_for
from memory_app.content import Moment
from memory_app.learning.hurrying import JOB
from memory_app.models import Cursor
from memory_app.scopes import SHARED, checked_scope, require_reach
from sessions_app.access.policy import principal_of
from sessions_app.actions.sessions import open_session
from sessions_app.api.forms import Body
from sessions_app.errors import Invalid
from sessions_app.llm.protocols import PROTOCOLS
from sessions_app.log.append import append
from sessions_app.log.event import Draft, new_id
from sessions_app.values import JsonObject
from sessions_app.work import jobs

router = Router(tags=["memories"])

MAX_MESSAGES = 1000
_TIME = TypeAdapter[Moment | None](Moment | None)


class NewExtraction(Body):
    agent: str = Field(description="Its `summary_model` reads them, under its budget.")
    scope: str = Field(description="A user's, the agent's own, or `shared`.")
    messages: Annotated[list[JsonObject], Field(min_length=1, max_length=MAX_MESSAGES)] = Field(
        description="As in Chat Completions. Each may have a `timestamp`, in ISO 8601."
    )


class Extraction(BaseModel):
    session: str = Field(description="It holds the messages, and will show what was learnt.")


@router.post("/memories/extractions", response={202: Extraction})
def extract(request: HttpRequest, body: NewExtraction) -> Status[Extraction]:
    """Log the messages as a session, and learn from it at once, under the usual review rules."""
    principal = principal_of(request)
    principal.require_writer()
    agent = agent_for(principal, body.agent, principal.role)
    require_reach(principal, checked_scope(body.scope))
    kind, _, owner = body.scope.partition(":")
    if kind != "user" and body.scope not in (SHARED, f"agent:{agent.name}"):
        raise Invalid(f"{agent.name} cannot learn for {body.scope}, which is another agent's.")
    drafts = [draft for each in enumerate(body.messages) for draft in _drafts(*each)]
    if not drafts:
        raise Invalid("There are only system messages, from which nothing is learnt.")

    with transaction.atomic():
        name, user = f"{agent.name}-{new_id()[-12:]}", owner if kind == "user" else ""
        session = open_session(name, agent=agent.name, user=user, title="Messages to learn from")
        last = append(session, *drafts, actor=principal.actor)[-1]
        Cursor.objects.create(session=session, scope=body.scope, hurry_through=last.seq)
        jobs.enqueue(JOB, session.pk)
    return Status(202, Extraction(session=name))


def _drafts(place: int, message: JsonObject) -> list[Draft]:
    try:
        payloads = PROTOCOLS["openai"].history.payloads_of(message)
        time = _TIME.validate_python(message.get("timestamp"))
        if time and not 1970 < time.year < 2200:
            raise Invalid("Its `timestamp` must be after 1970 and before 2200")
    except Invalid as problem:
        raise Invalid(f"messages[{place}]: {problem}.") from None
    except ValidationError:
        raise Invalid(f"messages[{place}]: Expected a `timestamp` in ISO 8601.") from None
    occurred_at = int(time.timestamp()) * 10**9 if time else None
    return [Draft(each, occurred_at=occurred_at) for each in payloads if not each.slot()]
