"""Sets the demo up as the console starts, or pauses it when it was not asked for."""

from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from django.utils import timezone
from pydantic import ValidationError

from agents_app.definition.agent import AgentDefinition, Budget
from agents_app.definition.whole_file import AgentFile
from agents_app.models import Agent
from agents_app.oversight.pausing import pause_agent, resume_agent
from agents_app.setup.agent_file import parse_agent_file
from agents_app.setup.apply import apply_file
from agents_app.tools.python import described
from harness_site.demo import tools
from harness_site.demo.sample import add_sample
from harness_site.demo.stand_in.server import StandIn
from harness_site.demo.world import demo_folder, open_world, write_whole
from sessions_app.errors import Conflict, Refusal
from sessions_app.llm.connections import connect, read_spec, save_connection
from sessions_app.llm.spec import ModelSpec
from sessions_app.log.append import CONSOLE
from sessions_app.models import ModelConnection, Session

AGENT = "fleet"
MODEL = "demo-stand-in"
MODEL_ID = "rule-based-stand-in"
LABEL = "A rule-based stand-in, not a language model. The fleet is simulated."
RESTING = "The console was started without --demo. Resume the agent to run the demo anyway."

ON_A_REAL_MODEL = {"every": 60.0, "budget": Budget(tokens_per_day=1_000_000, cost_per_day=2)}
REAL_SECONDS_PER_TICK = 6
_NOT_EDITS = ("model", "summary_model", "folders")


def start_demo(stand_in: StandIn, model: str | None = None) -> list[str]:
    """Have the agent run at once, on `model` if one is chosen. Return what to tell the user."""
    model = model or MODEL
    agent = Agent.objects.filter(name=AGENT).first()
    _check_names_are_free(agent)
    shipped = shipped_definition()
    if model != MODEL:
        connect(model)  # A model that is unknown, or lacks its key, is refused before any change.
        shipped = shipped.model_copy(update={"model": model, **ON_A_REAL_MODEL})

    _register(stand_in)
    edits = _edits_in(agent.definition) if agent else {}
    file = AgentFile(agents={AGENT: shipped.model_copy(update=edits)})
    apply_file(file, actor=CONSOLE, has_shell=True)
    write_whole(_installed_path(), shipped.model_dump_json(exclude_unset=True))
    with open_world(restarting=True) as world:
        world.seconds_per_tick = 1 if model == MODEL else REAL_SECONDS_PER_TICK

    # This also keeps the time that the console was down from counting as missed runs.
    Agent.objects.filter(name=AGENT).update(next_run_at=timezone.now())
    agent = Agent.objects.get(name=AGENT)
    _lift_own_pause(agent)
    add_sample(agent)

    runs_on = "a rule-based stand-in, not a language model" if model == MODEL else model
    notes = [f"The demo's agent, {AGENT}, runs on {runs_on}."]
    if edits:
        notes.append(f"Your changes to it were kept: {', '.join(edits)}.")
    if agent.retired:
        notes.append("It is retired. Reinstate it from its thread.")
    elif agent.paused:
        notes.append("It is paused. Resume it from its thread.")
    return notes


def rest_demo(stand_in: StandIn) -> list[str]:
    """Pause a demo that an earlier start left behind, in a state that can be resumed."""
    if _has_stand_in():
        _register(stand_in)
    paused = pause_demo()
    return [f"The demo's agent, {AGENT}, is paused. Start with --demo to run it."] if paused else []


def pause_demo() -> bool:
    """Pause the demo's agent, and return whether there is one."""
    agent = Agent.objects.filter(name=AGENT).first()
    if agent is None or agent.retired:
        return False
    if not is_demo(agent):
        _lift_own_pause(agent)  # The user has since given the name to an agent of their own.
        return False
    pause_agent(agent, actor=CONSOLE, reason=RESTING)
    return True


def is_demo(agent: Agent) -> bool:
    """Whether the agent works on the simulated fleet, whatever else has been edited."""
    with suppress(Refusal):
        sources = (tool.python or "" for tool in agent.definition.tools)
        return any(source.startswith(f"{tools.__name__}:") for source in sources)
    return False


def shipped_definition() -> AgentDefinition:
    text = files("harness_site.demo").joinpath("fleet.toml").read_text(encoding="utf-8")
    definition = parse_agent_file(text, folders=[]).agents[AGENT]
    as_stored = tuple(described(tool, ()) for tool in definition.tools)
    return definition.model_copy(update={"tools": as_stored})


def _check_names_are_free(agent: Agent | None) -> None:
    if agent and not is_demo(agent):
        taken = f"an agent named {AGENT}"
    elif not agent and Session.objects.filter(name=AGENT).exists():
        taken = f"a session named {AGENT}"
    elif ModelConnection.objects.filter(name=MODEL).exists() and not _has_stand_in():
        taken = f"a model named {MODEL}"
    else:
        return
    raise Conflict(
        f"You have {taken} of your own, which the demo will not replace. "
        "Set HARNESS_HOME to another folder to run the demo there.",
        code="name_taken",
    )


def _has_stand_in() -> bool:
    exists = ModelConnection.objects.filter(name=MODEL).exists()
    return exists and read_spec(MODEL).model == MODEL_ID


def _register(stand_in: StandIn) -> None:
    spec = ModelSpec(base_url=stand_in.start(), model=MODEL_ID, label=LABEL)
    save_connection(MODEL, spec, stand_in.key)


def _edits_in(current: AgentDefinition) -> dict[str, object]:
    """The settings that are no longer as the demo last gave them."""
    try:
        installed = AgentDefinition.model_validate_json(_installed_path().read_bytes())
    except (FileNotFoundError, ValidationError):
        installed = shipped_definition()
    return {
        key: value
        for key, value in current
        if key not in _NOT_EDITS and value != getattr(installed, key)
    }


def _installed_path() -> Path:
    return demo_folder() / "installed.json"


def _lift_own_pause(agent: Agent) -> None:
    if agent.paused and agent.pause_reason == RESTING and not agent.retired:
        resume_agent(agent, actor=CONSOLE)
