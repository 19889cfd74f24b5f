"""Creates and updates models and agents, all or nothing."""

from django.db import transaction
from django.utils import timezone

from agents_app.definition.agent import AgentDefinition
from agents_app.definition.stored import dump_definition
from agents_app.definition.whole_file import AgentFile
from agents_app.events import SettingsChanged
from agents_app.models import Agent
from agents_app.review.digest import schedule_digest
from agents_app.review.watching import keep_records
from agents_app.runs.instructions import changed_instructions
from agents_app.runs.queue import hasten_retries
from agents_app.setup.changes import describe_changes
from agents_app.setup.checks import mistakes_in, new_mistakes
from agents_app.setup.known_secrets import register_secrets_of
from agents_app.setup.secret_guard import refuse_overreach
from agents_app.setup.windows import rooms_of, shrunk_too_far
from agents_app.tools.python import described
from agents_app.tools.toolbox import declared_tools
from agents_app.triggers.schedule import next_due
from agents_app.triggers.watch import watch_sources
from sessions_app.actions.sessions import open_session
from sessions_app.errors import Invalid, Refusal
from sessions_app.llm.connections import save_connection
from sessions_app.log.append import append
from sessions_app.log.audit import audit
from sessions_app.log.table import lock_head
from sessions_app.models import Session


def apply_file(file: AgentFile, *, actor: str, has_shell: bool = False) -> list[str]:
    """Return a line for each model and agent, saying what became of it.

    Only a caller that has a shell on the server already may pass `has_shell`.
    """
    if not has_shell:
        refuse_overreach(file)
    # This reads the variables that the file names, so it waits for the check above. It must
    # still come before anything of the file is stored or logged.
    for each in file.agents.values():
        register_secrets_of(each)
    # Importing a tool runs its module, which must not happen inside a transaction.
    definitions = {name: _with_signatures(name, each) for name, each in file.agents.items()}

    with transaction.atomic():
        # Sessions are locked before agents everywhere, so that PostgreSQL cannot deadlock.
        for session in Session.objects.filter(name__in=definitions).order_by("pk"):
            lock_head(session.pk)
        rooms = rooms_of(file.models)
        outcomes = {
            ("model", name): save_connection(name, entry.spec, entry.api_key)
            for name, entry in file.models.items()
        }
        before = {name: _store(name, definition) for name, definition in definitions.items()}
        mistakes = [
            f"agents.{name}.{key}: {problem}"
            for name, definition in definitions.items()
            for key, problem in (*mistakes_in(definition), *new_mistakes(definition, before[name]))
        ]
        mistakes += [
            f"models.{name}.context_window: {problem}"
            for name, problem in shrunk_too_far(rooms, apart_from=definitions)
        ]
        if mistakes:
            raise Invalid("; ".join(mistakes))

        agents = Agent.objects.in_bulk(list(definitions), field_name="name")
        for name in definitions:
            outcomes["agent", name] = _announce(agents[name], before[name], actor)
            if outcomes["agent", name] != "unchanged":
                _keep_version(agents[name], actor, from_file=has_shell)
        for name, definition in definitions.items():
            watch_sources(agents[name], definition)
            keep_records(agents[name], before[name])
            schedule_digest(agents[name], before[name])
            hasten_retries(agents[name].runs.all())  # This may be what they were waiting for.
        for (kind, name), outcome in outcomes.items():
            if outcome != "unchanged":
                old = before[name] if kind == "agent" else None
                details = {"changes": list(describe_changes(old, definitions[name]))} if old else {}
                audit(actor, f"settings.{kind}_{outcome}", name, **details)
    return [f"{kind} {name}: {outcome}" for (kind, name), outcome in outcomes.items()]


def _with_signatures(name: str, definition: AgentDefinition) -> AgentDefinition:
    tools = []
    for index, tool in enumerate(definition.tools):
        try:
            tools.append(described(tool, definition.folders) if tool.python else tool)
        except Refusal as refusal:
            raise Invalid(f"agents.{name}.tools[{index}].python: {refusal}") from refusal
    return definition.model_copy(update={"tools": tuple(tools)})


def _store(name: str, definition: AgentDefinition) -> AgentDefinition | None:
    """Save a definition. Return the one that it replaces, if there is one."""
    if Session.objects.filter(name=name).exclude(agent=name).exists():
        raise Invalid(f"agents.{name}: A session has this name, and is not this agent's")
    agent, created = Agent.objects.get_or_create(name=name)
    if not definition.can.be_run and agent.runs.filter(finished_at=None).exists():
        raise Invalid(f"agents.{name}.external: A run is under way. Wait for it, or cancel it")
    old = None if created else agent.definition

    agent.stored_definition = dump_definition(definition, replacing=agent.stored_definition)
    timing = ("every", "cron", "timezone")
    if old is None or any(getattr(old, key) != getattr(definition, key) for key in timing):
        agent.next_run_at = next_due(definition, timezone.now())
        agent.save(update_fields=["next_run_at"])
    agent.save(update_fields=["stored_definition"])
    return old


def _keep_version(agent: Agent, actor: str, *, from_file: bool) -> None:
    last = agent.versions.order_by("number").last()
    agent.versions.create(
        number=last.number + 1 if last else 1,
        stored_definition=agent.stored_definition,
        actor=actor,
        from_file=from_file,
    )


def _announce(agent: Agent, old: AgentDefinition | None, actor: str) -> str:
    """Open the agent's main session, or tell it what has changed."""
    session = open_session(agent.name, agent=agent.name)
    new = agent.definition
    if old == new:
        return "unchanged"
    instructions = changed_instructions(new, session, declared_tools(new))
    if instructions and new.can.be_run:
        append(session, instructions, actor=actor)
    if old is None:
        return "created"
    if changes := tuple(describe_changes(old, new, for_the_agent=True)):
        append(session, SettingsChanged(changes=changes), actor=actor)
    return "updated"
