import sys

import pytest

from agents_app.models import Agent
from agents_app.setup.export import export_agent
from sessions_app.errors import Invalid
from sessions_app.llm.connections import stored_settings
from tests.support.agents import agent_file, apply_text

SECRETS = ("sk-model-4b8e2f6a1c", "header-93d7e1b5", "hunter2-pw-77c1", "env-value-61b9d3")
EVERYTHING = """
every = "1h30m"
debounce = 1234.5678
observe = "status"
folders = ["{folder}"]
builtin_tools = []
context = {{ max_tokens = 9000 }}
budget = {{ cost_per_day = 2.5 }}
on = [{{ agent = "a.b", event_type = "ALERT" }}]
[[agents."a.b".tools]]
name = "status"
url = "http://me:{2}@127.0.0.1:1/status"
method = "GET"
headers = {{ X-Team = "{1}" }}
[[agents."a.b".tools]]
name = "greet"
python = "exported:greet"
[[agents."a.b".tools]]
name = "note"
url = "http://127.0.0.1:1/note"
parameters = {{ properties = {{ headers = {{ type = "object" }}, "a b" = {{ enum = [1, "x"] }} }} }}
[[agents."a.b".mcp]]
name = "files"
command = ["files-server", "--root", "/srv"]
env = {{ ROOT = "{3}" }}
[[agents."a.b".rules]]
tool = "note"
cooldown = "10m"
"""


@pytest.fixture
def agent(db, model, tmp_path, monkeypatch):
    (tmp_path / "exported.py").write_text("def greet(name: str | None = None): ...\n")
    monkeypatch.setattr(sys, "path", list(sys.path))
    extra = EVERYTHING.format(*SECRETS, folder=tmp_path)
    apply_text(agent_file(model, extra, name='"a.b"', model_extra=f'api_key = "{SECRETS[0]}"'))
    yield Agent.objects.get()
    sys.modules.pop("exported", None)


@pytest.mark.parametrize("instructions", ['Two\n\tlines \\ """ é 🙂"', "A\r\nB\x7f"])
def test_an_export_holds_no_secret_and_reads_back_the_same(api, agent, instructions):
    api.send("PATCH", "/agents/a.b/definition", {"changes": {"instructions": instructions}})
    before = Agent.objects.get().definition, stored_settings("main")
    text = api.client.get("/api/v1/agents/a.b/file").text

    assert not [secret for secret in SECRETS if secret in text]
    assert 'every = "90m"' in text and '[[agents."a.b".rules]]' in text
    unchanged = ["model main: unchanged", "agent a.b: unchanged"]
    assert apply_text(text) == api.post("/apply", {"toml": text})["outcomes"] == unchanged
    assert (Agent.objects.get().definition, stored_settings("main")) == before
    assert before[0].instructions == instructions


def test_a_console_that_lacks_a_secret_names_it(agent):
    with pytest.raises(Invalid, match=r"models\.other\.api_key: Enter this secret again"):
        apply_text(export_agent(agent).replace("[models.main]", "[models.other]"))


@pytest.mark.parametrize(
    "toml",
    [
        'agents = "[masked:stored]"',
        'models = ["[masked:stored]"]',
        'agents."\\u0000".tools = [["[masked:stored]"], {name = 3}]',
        "a" + ".a" * 2000 + " = 1",
    ],
    ids=["a string", "a list", "a NUL", "deep"],
)
def test_tables_of_the_wrong_shape_are_refused_with_a_sentence(api, toml):
    assert api.post("/apply", {"toml": toml}, 422)["detail"]
