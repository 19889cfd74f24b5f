"""The change that a rehearsal tries, and the two variants of the agent that it compares."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from glob import escape

from django.db import transaction
from django.utils.crypto import salted_hmac

from agents_app.definition.agent import AgentDefinition
from agents_app.definition.whole_file import AgentFile
from agents_app.models import Agent
from agents_app.rehearsal.events import Order, Variant
from agents_app.rehearsal.originals import forwarded_of
from agents_app.rehearsal.steps import Step
from agents_app.setup.apply import apply_file
from agents_app.setup.changes import describe_changes
from agents_app.setup.edit import change_agent
from agents_app.tools.python import described
from agents_app.tools.toolbox import declared_tools
from sessions_app.actions.orders import standing_orders
from sessions_app.errors import Refusal
from sessions_app.llm.connections import connect, read_spec
from sessions_app.llm.spec import Connection, ModelSpec
from sessions_app.log.append import CONSOLE
from sessions_app.log.payloads import Feedback
from sessions_app.models import ModelConnection
from sessions_app.values import JsonObject


@dataclass(frozen=True)
class Candidate:
    agent: Agent
    definition: AgentDefinition
    order: Order | None = None
    """A standing order that has not been given yet."""
    redefined: Mapping[str, Connection] = field(default_factory=dict)
    """The models that an agent file defines anew."""

    @property
    def changes(self) -> list[str]:
        """Say in a sentence each how it differs from the agent as it is."""
        sentences = list(describe_changes(self.agent.definition, self.definition))
        sentences += [f"The model {name} has new settings." for name in self.redefined]
        return sentences + [f"A new standing order: {o.text}" for o in [self.order] if o]

    def variants(self) -> tuple[Variant, Variant | None]:
        """Return the agent before and after. There is no after if trials would be the same."""
        now, new = self.agent.definition, self.definition
        before, after = _variant(self.agent, now), _variant(self.agent, new)
        changes: JsonObject = {"redefined_models": tuple(self.redefined)}
        if self.order:
            changes["orders"] = (*after.orders, self.order)
        if not new.can.be_run and new.instructions not in ("", now.instructions):
            changes["system"] = new.instructions
        if new.model != now.model:  # It is the one to try, whichever a client asked for.
            changes |= {"other_models": (), "any_model": False}
        after = after.model_copy(update=changes)
        return before, None if after == before else after


def digest_of(definition: AgentDefinition) -> str:
    """Identify a definition without keeping its secrets."""
    settings = definition.model_dump_json(exclude_defaults=True)
    return salted_hmac("rehearsal", settings, algorithm="sha256").hexdigest()


def candidate_after(agent: Agent, edit: Callable[[Agent], None]) -> Candidate:
    """Make an edit, with every check that saving makes, and take it back."""
    edited = Agent.objects.get(pk=agent.pk)
    with _undone(agent.definition):
        edit(edited)
    return Candidate(agent, edited.definition)


def candidate_with(agent: Agent, changes: JsonObject) -> Candidate:
    if not changes:
        return Candidate(agent, agent.definition)
    return candidate_after(agent, lambda it: change_agent(it, changes, seen=None, actor=CONSOLE))


def candidates_in(file: AgentFile) -> list[Candidate]:
    """Return a candidate for each of the console's agents that the file would change or keep."""
    agents = list(Agent.objects.filter(retired=False).order_by("name"))
    stored = {
        name: read_spec(name) for name in ModelConnection.objects.values_list("name", flat=True)
    }
    candidates = []
    with _undone(*file.agents.values()):
        apply_file(file, actor=CONSOLE, has_shell=True)
        new = [name for name in file.models if _differs(read_spec(name), stored.get(name))]
        for agent in agents:
            definition = Agent.objects.get(pk=agent.pk).definition
            used = (name for name in (definition.model, *definition.other_models) if name in new)
            redefined = {name: connect(name) for name in used}
            if agent.name in file.agents or redefined:
                candidates.append(Candidate(agent, definition, redefined=redefined))
    return candidates


def connection_for(step: Step, variant: Variant, redefined: Mapping[str, Connection]) -> Connection:
    """Choose the model for a step as the gateway would, and in the client's protocol if it can."""

    def named(name: str) -> Connection:
        return redefined[name] if name in variant.redefined_models else connect(name)

    connection = named(variant.model)
    if variant.tools is not None or not (step.call and step.request_seq):
        return connection
    changes: JsonObject = {}
    if connection.spec.model != step.call.model:
        same = (c for c in map(named, variant.other_models) if c.spec.model == step.call.model)
        if other := next(same, None):
            connection = other
        elif variant.any_model:
            changes |= {"model": step.call.model, "prices": None}
    forwarded = forwarded_of(step)
    if forwarded and forwarded.protocol.family == connection.spec.wire.family:
        changes["protocol"] = forwarded.protocol.name
    return replace(connection, spec=connection.spec.model_copy(update=changes))


def _differs(spec: ModelSpec, stored: ModelSpec | None) -> bool:
    """A window that a server once reported is not a setting, and shapes no trial."""
    ignored = {"context_window"}
    return stored is None or spec.model_dump(exclude=ignored) != stored.model_dump(exclude=ignored)


@contextmanager
def _undone(*definitions: AgentDefinition) -> Iterator[None]:
    """Open a transaction, and roll it back. Python tools are imported first: that may be slow."""
    for definition in definitions:
        for tool in (tool for tool in definition.tools if tool.python):
            with suppress(Refusal):  # Applying reports it, with its place.
                described(tool, definition.folders)
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def _variant(agent: Agent, definition: AgentDefinition) -> Variant:
    main = agent.main_session
    given = (event.as_a(Feedback) for event in standing_orders(main).values())
    orders = tuple(Order(text=o.text, session=None if o.agent_wide else main.pk) for o in given)
    variant = Variant(
        model=definition.model,
        other_models=definition.other_models,
        any_model=definition.any_model,
        orders=orders,
        rules=definition.rules,
    )
    if not definition.can.be_run:
        return variant
    own = {
        "system": definition.instructions,
        "tools": tuple(tool.spec for tool in declared_tools(definition).values()),
        "mcp_tools": tuple(
            pattern
            for server in definition.mcp
            for pattern in (
                [escape(server.prefix) + "*"]
                if server.tools is None
                else map(server.name_for, server.tools)
            )
        ),
    }
    return variant.model_copy(update=own)
