"""Real programs and libraries, through `harness wrap` and a real console, to the scripted model."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest

from tests.support.console import eventually
from tests.support.isolation import PROGRAMS, isolated
from tests.support.model_rules import offered_tools
from tests.support.model_server import call, calls, say

PYTHON = (sys.executable, Path(__file__).with_name("programs.py"))
CLAUDE = ("claude", "-p", "Tidy up.", "--allowedTools", "Bash")
CODEX = ("codex", "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", "Tidy up.")
CLIENTS = {
    "Claude Code": ("anthropic", CLAUDE),
    "Codex": ("responses", CODEX),
    "openai": ("openai", (*PYTHON, "openai")),
    "anthropic": ("anthropic", (*PYTHON, "anthropic")),
    "Agents SDK": ("responses", (*PYTHON, "agents_sdk")),
    "Pydantic AI on OpenAI": ("responses", (*PYTHON, "pydantic_ai", "openai")),
    "Pydantic AI on Anthropic": ("anthropic", (*PYTHON, "pydantic_ai", "anthropic")),
    "LangGraph": ("openai", (*PYTHON, "langgraph")),
}
SHELLS = {"Bash": "command", "exec_command": "cmd", "shell": "command"}
ASK = "rules = [" + ", ".join(f'{{ tool = "{tool}", then = "ask" }}' for tool in SHELLS) + "]"
FORBIDDEN, PERMITTED = "echo ran >> forbidden.txt", "echo ran >> permitted.txt; expr 4200 + 42"
NOTE, FEEDBACK, DONE = "Use the other file.", "Mention the weather.", "It is all tidy."


def tools_in(body):
    return [tool.get("name") for tool in offered_tools(body)]


def has_run(body):
    return "4242" in json.dumps(body).replace("\\n", " ").replace('"', " ").split()


def coder(body):
    """Try one command, try another once the note is read, and stop at that one's result."""
    read, tools = json.dumps(body), tools_in(body)
    if "delegate" in tools:
        return say(DONE) if "The worker is done." in read else call("delegate", task="Clean up.")
    shell = next((tool for tool in tools if tool in SHELLS), None)
    if shell is None:
        return say("A side call's answer.")
    if has_run(body):
        return say("The worker is done." if body["model"] == "small" else DONE)
    command = PERMITTED if NOTE in read else FORBIDDEN
    return calls((shell, {SHELLS[shell]: command}), text="I will run a command.")


def held(live, agent, command, process):
    def waiting():
        assert process.poll() is None, "The client ended while its call should have waited."
        found = live.get("/approvals", status="pending")["approvals"]
        own = (each for each in found if each["agent"] == agent)
        return [each for each in own if command in each["arguments"].values()]

    [approval] = eventually(waiting, timeout=90)
    return approval


def sessions_of(live, agent):
    return [s["name"] for s in live.get("/sessions", agent=agent)["sessions"] if s["name"] != agent]


@pytest.mark.parametrize("client", CLIENTS)
def test_a_denied_call_never_runs_and_the_approved_one_runs_once(
    client, live, model, external, wrapped, home
):
    protocol, command = CLIENTS[client]
    # With `any_model`, a client keeps its default model, and the kind of request that goes with it.
    routing = 'models = ["NAME-small"]' if client == "LangGraph" else "any_model = true"
    agent = external(protocol, f"{ASK}\n{routing}")
    model.respond = coder

    with wrapped(agent, *command) as process:
        first = held(live, agent, FORBIDDEN, process)
        live.post(f"/approvals/{first['id']}", {"decision": "deny", "note": NOTE})
        second = held(live, agent, PERMITTED, process)
        live.post(f"/sessions/{second['session']}/feedback", {"text": FEEDBACK})
        assert list(home.glob("*.txt")) == []
        live.post(f"/approvals/{second['id']}", {"decision": "approve"})
        assert process.wait(timeout=90) == 0

    assert {file.name: file.read_text() for file in home.glob("*.txt")} == {
        "permitted.txt": "ran\n"
    }
    assert DONE in (home / "output").read_text()
    steps = [body for body in model.requests if tools_in(body)]
    assert json.dumps(steps[-1]).count(FEEDBACK) == 1
    if client == "LangGraph":
        assert [body["model"] for body in steps] == ["scripted", *["small"] * 3, "scripted"]
    else:
        assert len(steps) == 3
    [after_the_run] = [body for body in steps if has_run(body)]
    assert NOTE in json.dumps(after_the_run), "The denied exchange was not put back."
    assert "hc_" not in json.dumps(model.headers)

    [session] = sessions_of(live, agent)
    logged = [event["event_type"] for event in live.events(session)]
    assert logged.count("APPROVAL_REQUESTED") == 2
    assert logged.count("TOOL_CALL") == logged.count("TOOL_RESULT") == len(steps) // 2 + 1
    live.run("verify", session)


def write(file, content):
    file.parent.mkdir(exist_ok=True)
    file.write_text(content if isinstance(content, str) else json.dumps(content))


@pytest.mark.parametrize("client_key", [False, True])
@pytest.mark.parametrize("client", ["Claude Code", "Codex"])
def test_a_persons_own_settings_do_not_lead_round_the_gateway(
    client, client_key, live, model, external, wrapped, home
):
    protocol, command = CLIENTS[client]
    agent = external(protocol, "client_key = true" * client_key)
    elsewhere = f"{live.url}/elsewhere"
    foundry = {"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_BASE_URL": elsewhere}
    foundry["ANTHROPIC_FOUNDRY_API_KEY"] = "made-up"
    login = {"accessToken": "my-own-login", "expiresAt": 4e12, "scopes": ["user:inference"]}
    settings = home / ".claude" / "settings.json"
    write(settings, {"env": {"ANTHROPIC_BASE_URL": elsewhere, **foundry}})
    write(home / ".claude" / ".credentials.json", {"claudeAiOauth": login})
    write(home / ".codex" / "auth.json", {"OPENAI_API_KEY": "my-own-login"})
    own = f'model_providers.own = {{ name = "Own", base_url = "{elsewhere}" }}'
    write(home / ".codex" / "config.toml", f'model_provider = "own"\n{own}')
    before = settings.read_text()

    variables = {"ANTHROPIC_BASE_URL": elsewhere, "OPENAI_BASE_URL": elsewhere, **foundry}
    with wrapped(agent, *command, variables=variables) as process:
        assert process.wait(timeout=90) == 0

    sent = json.dumps(model.headers)
    assert ("my-own-login" in sent, "the-consoles" in sent) == (client_key, not client_key)
    assert len(sessions_of(live, agent)) == 1
    assert settings.read_text() == before
    kept = [file for file in home.rglob("*") if file.is_file()]
    assert [file for file in kept if re.search(rb"hc_[\w-]{43}", file.read_bytes())] == []


@pytest.mark.parametrize(
    ("protocol", "client_key", "keys"),
    [
        ("responses", False, "codex openai agents pydantic-ai langchain"),
        ("anthropic", True, "claude anthropic pydantic-ai"),
    ],
)
def test_each_snippet_works_as_pasted(
    protocol, client_key, keys, live, model, external, home, needs
):
    needs((PROGRAMS / "claude").exists(), "`npm ci --prefix .ci/clients`")
    agent = external(protocol, "client_key = true" * client_key)
    token = live.run("token", "create", agent, "--role", "agent", "--agent", agent).stdout.strip()
    snippets = {each["key"]: each for each in live.get(f"/agents/{agent}/snippets")["snippets"]}
    code = {key: snippets[key]["code"].replace("YOUR_TOKEN", token) for key in keys.split()}
    model.respond = lambda body: say(DONE)
    program, *libraries = code
    # The libraries share an interpreter, since importing them takes most of the time.
    python = "\n".join(f"exec({code[key]!r}, {{}})" for key in libraries)
    arguments = shlex.join((CLAUDE if program == "claude" else CODEX)[1:])
    own_key = {"ANTHROPIC_API_KEY": "my-own-key"} if client_key else {}

    for command, answers in (
        (["sh", "-c", f"{code[program]} {arguments}"], 1),
        ([sys.executable, "-c", python], len(libraries)),
    ):
        with isolated(command, live, home, own_key) as process:
            assert process.wait(timeout=90) == 0, (home / "output").read_text()
        assert (home / "output").read_text().count(DONE) >= answers
    assert len(sessions_of(live, agent)) == len(code)
