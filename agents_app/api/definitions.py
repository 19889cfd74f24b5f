"""Routes that change, export and restore agents, and test their tools. For admins."""

from datetime import datetime
from typing import Annotated

from django.http import HttpRequest, HttpResponse
from ninja import Router
from pydantic import BaseModel, Field

from agents_app.access import administrator
from agents_app.models import Agent
from agents_app.pages.history import file_response
from agents_app.retention import due_for_erasure, period_in
from agents_app.runs.queue import find_agent
from agents_app.setup import edit
from agents_app.setup.agent_file import MAX_FILE_BYTES, agent_file_from, tables_in
from agents_app.setup.apply import apply_file
from agents_app.setup.going_back import plan_going_back
from agents_app.setup.tables import shown_agent
from agents_app.setup.tool_trial import Trial, Unconfirmed, try_tool
from agents_app.setup.versions import change_in, latest_version
from sessions_app.api.forms import Body
from sessions_app.errors import Conflict
from sessions_app.log.schemas import Seq
from sessions_app.values import JsonObject

router = Router(tags=["set-up"])

VERSIONS_PER_PAGE = 20
Seen = Annotated[Seq | None, Field(description="Refuse if the same part has changed since this.")]


class Definition(BaseModel):
    version: int
    definition: JsonObject = Field(description="Its table in an agent file, with secrets masked.")

    @classmethod
    def of(cls, agent: Agent) -> "Definition":
        latest = latest_version(agent)
        return cls(version=latest.number, definition=shown_agent(latest.definition))


class File(Body):
    toml: str = Field(max_length=MAX_FILE_BYTES)


class Applied(BaseModel):
    outcomes: list[str]


class Changes(Body):
    changes: JsonObject = Field(description="Keys to replace. Null returns one to its default.")
    version: Seen = None


class DueForErasure(BaseModel):
    conversations: int


class Restoring(Body):
    version: Seen = None


class RestorePlan(BaseModel):
    version: int = Field(description="Send this with the POST, to get exactly these changes.")
    changes: list[str]
    diff: list[str]
    secrets: list[str] = Field(description="What becomes of each secret that differs.")
    irreversible: list[str] = Field(description="What only `harness apply` could bring back.")
    obstacles: list[str] = Field(description="Why the POST would be refused.")


class ToolTest(Body):
    arguments: JsonObject = {}
    tool: JsonObject | None = Field(None, description="Try this table in place of the stored one.")
    confirm: bool = Field(False, description="Needed unless the tool's effect is `read`.")


class ServedVersion(BaseModel):
    number: int
    actor: str
    created_at: datetime
    from_file: bool
    changes: list[str]
    diff: list[str]


class Versions(BaseModel):
    versions: list[ServedVersion]
    next: int | None


@router.post("/apply", response=Applied)
def apply(request: HttpRequest, body: File) -> Applied:
    """As `harness apply`, except that it adds no code and names no environment variable."""
    actor = administrator(request).actor
    return Applied(outcomes=apply_file(agent_file_from(tables_in(body.toml)), actor=actor))


@router.get("/agents/{name}/definition", response=Definition)
def get_definition(request: HttpRequest, name: str) -> Definition:
    administrator(request)
    return Definition.of(find_agent(name))


@router.patch("/agents/{name}/definition", response=Definition)
def change_definition(request: HttpRequest, name: str, body: Changes) -> Definition:
    """A mask that is sent back keeps its secret, if the address beside it is the same."""
    actor = administrator(request).actor
    edit.change_agent(agent := find_agent(name), body.changes, seen=body.version, actor=actor)
    return Definition.of(agent)


@router.get("/agents/{name}/retention", response=DueForErasure)
def preview_retention(request: HttpRequest, name: str, period: str = "") -> DueForErasure:
    """What `retention` would erase now: at this `period`, or else as it is set. It only counts."""
    administrator(request)
    agent = find_agent(name)
    seconds = period_in(period) if period else agent.definition.retention
    return DueForErasure(conversations=due_for_erasure(agent, seconds).count() if seconds else 0)


@router.get("/agents/{name}/file")
def export_file(request: HttpRequest, name: str) -> HttpResponse:
    """The agent and its models as TOML, with secrets masked."""
    administrator(request)
    return file_response(find_agent(name))


@router.get("/agents/{name}/versions", response=Versions)
def list_versions(request: HttpRequest, name: str, before: Seq = 2**31 - 1) -> Versions:
    """Newest first. Pass `next` as `before` until it is null."""
    administrator(request)
    rows = find_agent(name).versions.filter(number__lt=before).order_by("-number")
    served = [
        ServedVersion(
            number=change.version.number,
            actor=change.version.actor,
            created_at=change.version.created_at,
            from_file=change.version.from_file,
            changes=change.sentences,
            diff=[str(line) for line in change.lines],
        )
        for change in map(change_in, rows[:VERSIONS_PER_PAGE])
    ]
    has_more = rows[VERSIONS_PER_PAGE:].exists()
    return Versions(versions=served, next=served[-1].number if has_more else None)


@router.get("/agents/{name}/versions/{number}/restore", response=RestorePlan)
def plan_restoring(request: HttpRequest, name: str, number: int) -> RestorePlan:
    """What a POST here would change. Nothing is changed."""
    administrator(request)
    plan = plan_going_back(find_agent(name), number)
    return RestorePlan(**vars(plan), diff=[str(line) for line in plan.lines])


@router.post("/agents/{name}/versions/{number}/restore", response=Definition)
def restore_version(request: HttpRequest, name: str, number: int, body: Restoring) -> Definition:
    actor = administrator(request).actor
    edit.go_back(agent := find_agent(name), number, seen=body.version, actor=actor)
    return Definition.of(agent)


@router.post("/agents/{name}/tools/{tool}/test", response=Trial)
def test_tool(request: HttpRequest, name: str, tool: str, body: ToolTest) -> Trial:
    """Really calls an HTTP tool, past every rule, and answers with what the model would read."""
    actor = administrator(request).actor
    agent = find_agent(name)
    table = body.tool | {"name": tool} if body.tool else edit.find_tool(agent.definition, tool)
    try:
        return try_tool(agent, table, body.arguments, confirmed=body.confirm, actor=actor)
    except Unconfirmed as warning:
        raise Conflict(f'{warning} Send "confirm": true to go ahead.', code=warning.code) from None
