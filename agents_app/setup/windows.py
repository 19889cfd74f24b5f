"""Keeps a change to a model's context window from stopping the agents that use the model."""

from collections.abc import Collection, Iterator, Mapping
from math import inf

from agents_app.models import Agent
from agents_app.runs.instructions import instructions_for
from agents_app.tools.toolbox import declared_tools
from sessions_app.context.size import size_of_frame
from sessions_app.llm.connections import read_spec, request_room
from sessions_app.models import ModelConnection

MIN_SUMMARY_ROOM = 1000
"""Tokens for the summariser's own prompt, the summary so far, and a little of the history."""


def rooms_of(names: Collection[str]) -> dict[str, float]:
    """Return how many tokens a request may take, for each of these models that is stored."""
    stored = ModelConnection.objects.filter(name__in=names).values_list("name", flat=True)
    return {name: request_room(read_spec(name)) or inf for name in stored}


def shrunk_too_far(
    before: Mapping[str, float], *, apart_from: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Yield a model and a sentence for each agent that has lost the room it needs there."""
    for model, room in rooms_of(before).items():
        if room >= before[model]:
            continue
        for agent in Agent.objects.filter(retired=False).exclude(name__in=apart_from):
            needed, purpose = _needed(agent, model)
            if needed >= room:
                sentence = (
                    f"After the reply, this leaves {room:,} tokens for a request, and "
                    f"{agent.name} needs more than {needed:,} for {purpose}"
                )
                yield model, sentence


def _needed(agent: Agent, model: str) -> tuple[int, str]:
    definition = agent.definition
    if definition.can.be_run and model in (definition.model, definition.fallback_model):
        instructions = instructions_for(definition, model, declared_tools(definition))
        return size_of_frame(instructions).ceiling, "its instructions and tools alone"
    return (MIN_SUMMARY_ROOM if model == definition.summary_model else 0), "a summary"
