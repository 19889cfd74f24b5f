"""Puts an agent's instructions, tools, model and limits in a session's log when they change."""

from collections.abc import Iterable, Mapping
from typing import Protocol

from agents_app.definition.agent import AgentDefinition
from agents_app.runs.model_choice import model_of, own_model_of
from sessions_app.context.derive import now_in_force
from sessions_app.llm.connections import read_spec, request_room
from sessions_app.llm.schemas import portable
from sessions_app.log.packing import stored_form
from sessions_app.log.payloads import Instructions
from sessions_app.messages import ModelProfile, ToolSpec
from sessions_app.models import Session


class OfferedTool(Protocol):
    @property
    def spec(self) -> ToolSpec: ...


def instructions_for(
    definition: AgentDefinition, model: str, tools: Mapping[str, OfferedTool]
) -> Instructions:
    spec = read_spec(model)
    specs = tuple(tool.spec for tool in tools.values())
    return Instructions(
        text=definition.instructions,
        tools=specs,
        model=profile_for(spec.profile(model), specs),
        limits=definition.context.within(request_room(spec)),
    )


def profile_for(profile: ModelProfile, tools: Iterable[ToolSpec]) -> ModelProfile:
    """Have schemas rewritten only if one needs it: a change of profile voids signed thinking."""
    odd = (s for s in tools if portable(s.parameters, inline_refs=False) != s.parameters)
    if profile.tool_schemas is None and any(odd):
        return profile.model_copy(update={"tool_schemas": "portable"})
    return profile


def changed_instructions(
    definition: AgentDefinition, session: Session, tools: Mapping[str, OfferedTool]
) -> Instructions | None:
    """The instructions to log, or None if the session has them already."""
    model, own = model_of(definition, session), own_model_of(definition, session)
    wanted = instructions_for(definition, model, tools)
    if model != own:
        wanted = wanted.model_copy(update={"stands_in_for": own})
    logged = now_in_force(session).get("instructions")
    return None if logged and logged.payload == stored_form(wanted) else wanted
