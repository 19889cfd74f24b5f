"""Agents with default settings that have been at work for a while."""

from collections.abc import Iterator
from itertools import chain

from agents_app.events import ToolStarted
from agents_app.models import Agent
from agents_app.setup.agent_file import parse_agent_file
from agents_app.setup.apply import apply_file
from benchmarks.live.outside import REMARK, host_report
from memory_app import store
from memory_app.content import Content
from memory_app.learning.extraction import skip_to
from sessions_app.context.derive import derive_context
from sessions_app.log.append import CONSOLE, append
from sessions_app.log.event import Draft, new_id
from sessions_app.log.payloads import (
    AssistantMsg,
    ModelCall,
    Notice,
    RunEnded,
    ToolCall,
    ToolResult,
)
from sessions_app.log.registry import Payload
from sessions_app.models import Session

CONTEXT_TOKENS = 17_500
"""Midway between what a summary keeps and the size that calls for the next."""
EVENTS_PER_RUN = 9

_MODEL = """
[models.main]
protocol = "openai"
base_url = "{url}/v1"
model = "scripted"
"""
_AGENT = """
[agents.{name}]
model = "main"
instructions = "Keep the capacity of your region near demand, at the lowest cost."
every = "{every}s"

[[agents.{name}.tools]]
name = "list_hosts"
description = "The hosts of a region, with their load."
url = "{url}/{name}/regions/{{region}}"
method = "GET"
"""


def make_agents(how_many: int, url: str, every: int, memories: int = 0) -> list[Agent]:
    """Make agents with a past. None is due until its `next_run_at` is set."""
    tables = (_AGENT.format(name=f"agent-{n}", url=url, every=every) for n in range(how_many))
    apply_file(parse_agent_file(_MODEL.format(url=url) + "".join(tables), []), actor=CONSOLE)
    Agent.objects.update(next_run_at=None)

    agents = list(Agent.objects.order_by("pk"))
    runs = _fill_context(agents[0])
    for agent in agents[1:]:
        session = agent.main_session
        past = (_past_run(n, session.last_seq + n * EVENTS_PER_RUN) for n in range(runs))
        append(session, *chain.from_iterable(past), actor=agent.actor)
    for session in Session.objects.exclude(agent=""):
        skip_to(session, session.last_seq)  # Their memories are those below.
    store.add([fact for agent in agents for fact in _facts(agent, memories)], actor=CONSOLE)
    return agents


def _fill_context(agent: Agent) -> int:
    """Return how many runs that took."""
    session, runs = agent.main_session, 0
    while derive_context(session).tokens < CONTEXT_TOKENS:
        append(session, *_past_run(runs, session.last_seq), actor=agent.actor)
        runs += 1
    return runs


def _past_run(number: int, after: int) -> list[Draft]:
    call_id, arguments, run_id = f"call_{number}", {"region": "eu-1"}, new_id()
    bodies: list[Payload] = [
        Notice(kind="wake", text=f"It is run {number}. You were woken by your schedule."),
        _step(built_at=after + 1),
        AssistantMsg(text=REMARK),
        ToolCall(call_id=call_id, name="list_hosts", arguments=arguments),
        ToolStarted(call_id=call_id, tool="list_hosts", effect="read", arguments=arguments),
        ToolResult(call_id=call_id, text=host_report(number)),
        _step(built_at=after + 6),
        AssistantMsg(text=REMARK),
        RunEnded(status="done", trigger="schedule"),
    ]
    return [Draft(body, run_id=run_id) for body in bodies]


def _step(built_at: int) -> ModelCall:
    return ModelCall(
        purpose="step", model="scripted", built_at=built_at, projection=1, digest="", estimate=0
    )


def _facts(agent: Agent, how_many: int) -> Iterator[store.New]:
    for number in range(how_many):
        text = f"The host gpu-{number * 13:04d} is reserved for team {number} on weekdays."
        yield store.New(Content(text=text, scope=f"agent:{agent.name}"))
