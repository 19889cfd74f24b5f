import pytest
from django.conf import settings
from django.core.management import CommandError, call_command

from agents_app.definition.stored import load_definition
from agents_app.models import Agent
from sessions_app.context.derive import derive_context
from sessions_app.models import ModelConnection
from tests.support.agents import agent_file, apply_text, make_agent, run, types

pytestmark = pytest.mark.usefixtures("db")

FIVE_LINES = """\
models.main.base_url = "http://127.0.0.1:1/v1"
models.main.model = "qwen"
[agents.fleet]
model = "main"
instructions = "Halte die Kapazität."
"""
TOOL = '[[agents.fleet.tools]]\nname = "stop"\nurl = "http://127.0.0.1:1/{id}"\n'
RULE = TOOL + '[[agents.fleet.rules]]\ntool = "stop"\n'
KEY = "plain-" + "k3y" * 8


@pytest.fixture
def apply(tmp_path, capsys):
    def apply(content):
        path = tmp_path / "agents.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        call_command("apply", path)
        return capsys.readouterr().out.splitlines()

    return apply


def test_five_lines_make_an_agent_and_applying_again_changes_nothing(apply):
    assert apply(FIVE_LINES) == ["model main: created", "agent fleet: created"]
    assert apply(FIVE_LINES) == ["model main: unchanged", "agent fleet: unchanged"]
    assert types(Agent.objects.get().main_session) == ["INSTRUCTIONS"]
    assert apply(FIVE_LINES + "max_steps = 5") == ["model main: unchanged", "agent fleet: updated"]


@pytest.mark.parametrize(
    "saved",
    [
        FIVE_LINES.encode("utf-8-sig"),
        FIVE_LINES.encode("utf-16"),
        FIVE_LINES.replace("\n", "\r\n\r\n").encode(),
    ],
    ids=["BOM", "UTF-16", "CRLF"],
)
def test_a_file_works_as_people_save_it(apply, saved):
    apply(saved)
    assert Agent.objects.get().definition.instructions == "Halte die Kapazität."


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("every = 5m", "Not valid TOML: .* line 6"),
        ('every = "5 minutes"', r"agents\.fleet\.every: Expected a duration"),
        ('evry = "5m"', r"agents\.fleet\.evry: Unknown key\. Did you mean every\?"),
        ("max_tokens = 9", r"agents\.fleet\.max_tokens: This key belongs in another table"),
        ('every = "5m"\ncron = "0 7 * * *"', "not both"),
        ('cron = "0 25 * * *"', r"agents\.fleet\.cron: Not a cron expression"),
        ('timezone = "Berlin"', r"agents\.fleet\.timezone: Expected a time zone"),
        ('summary_model = "cheap"', r"agents\.fleet\.summary_model: There is no \[models\.cheap\]"),
        ('observe = "status"', r"agents\.fleet\.observe: The agent has no such tool"),
        ('observe = "stop"\n' + TOOL, r"agents\.fleet\.observe: .* effect = \"read\""),
        (
            "context = { keep_recent = 26000 }",
            r"agents\.fleet\.context: keep_recent \(26000\) must be",
        ),
        (
            "context = { max_tokens = 200 }",
            r"agents\.fleet\.instructions: .* no room under the cap",
        ),
        (TOOL + TOOL, "Two tools are named stop"),
        (TOOL + 'select = "a["', r"tools\[0\]\.select: Not JMESPath"),
        (TOOL + 'parameters = { type = "objekt" }', r"tools\[0\]\.parameters: Not a JSON Schema"),
        (TOOL + "parameters = {}", r"tools\[0\]: The url has \{id\}"),
        (TOOL + f'bearer_env = "{KEY}"', r"tools\[0\]\.bearer_env: .* not its value"),
        ('tools = [{ name = "t", python = "nowhere:f" }]', r"tools\[0\]\.python: Cannot import"),
        (RULE, r"rules\[0\]: A rule needs `then`"),
        (RULE + 'when = "obs.x > 0"\nthen = "ask"', r"rules\[0\]\.when: Unknown name obs"),
        (RULE + 'when = "args.x >"\nthen = "ask"', r"rules\[0\]\.when: Not valid CEL"),
        (RULE + 'requires = "diagnose"', r"rules\[0\]\.requires: The agent has no tool diagnose"),
        (
            'rules = [{ tool = "stpo", then = "deny" }]',
            r"rules\[0\]\.tool: The agent has no tool stpo",
        ),
        ('on = [{ agent = "ghost", event_type = "ALERT" }]', r"on\[0\]\.agent: There is no agent"),
        ('[agents."a/b"]\nmodel = "main"\ninstructions = "x"', r"agents\.a/b: Expected a name"),
    ],
)
def test_a_mistake_is_named_by_its_place_and_nothing_is_applied(apply, addition, message):
    with pytest.raises(CommandError, match=rf"agents\.toml: .*{message}") as raised:
        apply(FIVE_LINES + addition)

    assert KEY not in str(raised.value)
    assert not Agent.objects.exists()
    assert not ModelConnection.objects.exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "has no"),
        (FIVE_LINES.encode("cp1252"), "Line 5 is not UTF-8"),
        (b"#" * 2_000_001, "at most"),
    ],
    ids=["empty", "cp1252", "huge"],
)
def test_a_file_that_cannot_be_read_is_refused(apply, content, message):
    with pytest.raises(CommandError, match=message):
        apply(content)


def test_an_agent_cannot_take_over_a_session_that_is_not_its_own(apply, session):
    with pytest.raises(CommandError, match="A session has this name"):
        apply(FIVE_LINES.replace("fleet", "notes"))


def test_a_smaller_window_scales_the_limits_down(model):
    agent = make_agent(model, model_extra="context_window = 8000")
    limits = derive_context(agent.main_session).limits
    assert (limits.max_tokens, limits.summarize_at, limits.keep_recent) == (6_000, 5_000, 2_000)


def test_a_key_comes_from_the_environment(model, monkeypatch):
    monkeypatch.setenv("MAIN_KEY", KEY)
    run(make_agent(model, model_extra='api_key_env = "MAIN_KEY"'))
    assert model.headers[0]["authorization"] == f"Bearer {KEY}"


def test_a_key_in_the_file_is_stored_encrypted_and_kept_only_for_its_own_server(model):
    agent = make_agent(model, model_extra=f'api_key = "{KEY}"')
    assert KEY not in str(list(ModelConnection.objects.values()))
    apply_text(agent_file(model))
    run(agent)
    apply_text(agent_file(model).replace("127.0.0.1", "localhost"))
    run(agent)

    assert [KEY in str(headers) for headers in model.headers] == [True, False]


def test_a_key_stored_under_another_secret_key_fails_the_run_with_the_remedy(model, monkeypatch):
    agent = make_agent(model, model_extra=f'api_key = "{KEY}"')
    monkeypatch.setattr(settings, "SECRET_KEY", "another")
    assert "apply the agent file again" in run(agent).error


def test_applying_the_file_again_cures_a_lost_secret_key(model, tools, monkeypatch):
    tool = f'tools = [{{ name = "look", url = "{tools.url}", headers.x-key = "{KEY}" }}]'
    make_agent(model, tool)
    monkeypatch.setattr(settings, "SECRET_KEY", "another")
    load_definition.cache_clear()

    assert "agent fleet: updated" in apply_text(agent_file(model, tool))
    assert run(Agent.objects.get()).status == "done"
