"""What real programs leave behind: coding agents' own files, and instrumentations' spans."""

import shlex
import sys
from pathlib import Path

import pytest

from tests.agents_app.clients.test_real_clients import CLIENTS, SHELLS, sessions_of, tools_in
from tests.agents_app.clients.traced import TASK
from tests.support.isolation import isolated
from tests.support.model_server import call, calls, say
from tests.support.transfers import spoken

FOLDERS = {"Claude Code": ".claude/projects", "Codex": ".codex/sessions"}


@pytest.mark.parametrize("client", FOLDERS)
def test_a_coding_agents_folder_imports_as_the_gateway_logged_it(
    client, live, model, external, wrapped, home
):
    protocol, command = CLIENTS[client]
    agent = external(protocol, "any_model = true")
    commands = iter(["echo tidy", "ls nowhere"])

    def coder(body):
        shell = next((tool for tool in tools_in(body) if tool in SHELLS), None)
        if shell and (line := next(commands, None)):
            return calls((shell, {SHELLS[shell]: line}), text=f"I will run {line}.")
        return say("It is all tidy.")

    model.respond = coder
    with wrapped(agent, *command) as process:
        assert process.wait(timeout=90) == 0
    logged = max((spoken(live.events(name)) for name in sessions_of(live, agent)), key=len)

    [name] = live.run("import", "--agent", agent, home / FOLDERS[client]).stdout.split()

    imported = spoken(live.events(name))
    start = next(n for n, line in enumerate(imported) if "Tidy up." in line)
    assert len(imported[start + 1 :]) == 7
    # A client adds reminders to what it sends, and the wire of Responses has no flag for an error.
    answers = [line for line in logged if not line.startswith("user: ")]
    for own, sent in zip(imported[start + 1 :], answers, strict=True):
        assert own.removeprefix("error ").removeprefix("-> ") in sent
    assert [line[:2] for line in imported if line.startswith(("->", "error"))] == ["->", "er"]
    assert "0 new sessions" in live.run("import", "--agent", agent, home / FOLDERS[client]).stderr


@pytest.mark.parametrize("convention", ["genai", "openinference"])
def test_a_real_instrumentation_gives_a_readable_thread(convention, live, model, external, home):
    # The program's own model calls pass the gateway of another agent, the one address that it has.
    agent, relay = external("responses"), external("responses")
    [snippet] = [
        s for s in live.get(f"/agents/{agent}/snippets")["snippets"] if "OTEL" in s["code"]
    ]
    program = shlex.join([sys.executable, str(Path(__file__).with_name("traced.py")), convention])
    variables = {
        "OPENAI_BASE_URL": f"{live.url}/gateway/{relay}/v1",
        "OPENAI_API_KEY": live.token,
        "OPENAI_AGENTS_DISABLE_TRACING": "0",  # The instrumentation replaces its exporter.
    }
    counts = (call("count", bay=9), call("count", bay=4), say("Twelve."))
    model.script(call("delegate", input="Count bay 9."), *counts, say("All counted."))

    script = f"{snippet['code'].replace('YOUR_TOKEN', live.token)}\n{program}"
    with isolated(["sh", "-c", script], live, home, variables) as process:
        assert process.wait(timeout=90) == 0, (home / "output").read_text()

    [session] = sessions_of(live, agent)
    logged = live.events(session)
    thread = spoken(logged)
    assert thread.pop(4).startswith("error ")
    assert thread == [
        f"user: {TASK}",
        'delegate({"input": "Count bay 9."})',
        "user: Count bay 9.",
        'count({"bay": 9})',
        'count({"bay": 4})',
        "-> 12",
        "assistant: Twelve.",
        "-> Twelve.",
        "assistant: All counted.",
    ]
    asides = [e["payload"].get("aside") for e in logged if e["event_type"] == "GATEWAY_REQUEST"]
    assert asides == [None, *["sub-agent"] * 3, None]
