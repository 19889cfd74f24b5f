"""`harness wrap`: what the program is given, signals, the token's life, and refusals."""

import os
import pty
import signal
import subprocess
import sys
from datetime import timedelta

import httpx2
import pytest
from django.utils import timezone

from agents_app.models import Agent
from agents_app.setup.clients.discovery import find_console
from agents_app.setup.clients.endpoint import Endpoint
from agents_app.setup.clients.launch import launch
from agents_app.setup.clients.tokens import LEASE_SECONDS, leased_token
from sessions_app.access.tokens import find_token, revoke_token
from sessions_app.errors import Refusal
from sessions_app.models import Token
from tests.support.agents import apply_text, make_agent
from tests.support.console import HARNESS, eventually

URL = "http://127.0.0.1:8000/gateway/coder"
SECRET = "hc_secret"
COUNT_INTERRUPTS = """
import pathlib, signal, sys
heard = []
signal.signal(signal.SIGINT, lambda *_: (heard.append(1), pathlib.Path("heard").touch()))
pathlib.Path("ready").touch()
sys.exit(int(input()) + len(heard) if sys.stdin.isatty() else 1)
"""


def endpoint(client_key=False, families=("anthropic", "openai")):
    return Endpoint("coder", URL, dict.fromkeys(families, "scripted"), client_key, False, True)


def code_of(action, *arguments):
    with pytest.raises(Refusal) as refused:
        action(*arguments)
    return refused.value.code


@pytest.fixture
def coder(db):
    apply_text('models.m = { model = "x" }\nagents.coder = { model = "m", external = true }')
    return Agent.objects.get()


@pytest.mark.parametrize("client_key", [False, True])
@pytest.mark.parametrize("program", ["claude", "codex", "python"])
def test_the_token_is_in_the_environment_and_never_in_the_arguments(program, client_key):
    own = {"OPENAI_API_KEY": "own", "ANTHROPIC_API_KEY": "own", "CLAUDE_CODE_USE_VERTEX": "1"}
    command, variables = launch([program, "go"], endpoint(client_key), SECRET, own)

    assert SECRET not in " ".join(command) and SECRET in " ".join(variables.values())
    assert (command[0], command[-1]) == (program, "go")
    assert ("own" in variables.values()) == client_key
    assert "CLAUDE_CODE_USE_VERTEX" not in variables


def test_a_program_is_recognised_behind_a_launcher_but_not_as_anothers_argument():
    command, _ = launch(["npx", "-y", "@openai/codex@latest", "exec"], endpoint(), SECRET, {})
    assert command[:4] == ["npx", "-y", "@openai/codex@latest", "-c"]
    assert launch(["python", "codex"], endpoint(), SECRET, {})[0] == ["python", "codex"]


def test_a_persons_own_headers_and_proxy_exemptions_are_kept():
    own = {"OPENAI_CUSTOM_HEADERS": "X-Team: a\nX-Harness-Token: old", "NO_PROXY": "intranet"}
    _, variables = launch(["python"], endpoint(client_key=True), SECRET, own)
    assert variables["OPENAI_CUSTOM_HEADERS"] == f"X-Team: a\nX-Harness-Token: {SECRET}"
    assert variables["NO_PROXY"] == variables["no_proxy"] == "intranet,127.0.0.1"


@pytest.mark.parametrize(
    "command",
    ["codex --oss", "codex exec -c model_provider=x", "claude --cloud", "claude --settings=a.json"],
)
def test_an_option_that_leads_round_the_gateway_is_refused(command):
    assert code_of(launch, command.split(), endpoint(True), SECRET, {}) == "gateway_bypassed"


@pytest.mark.parametrize(("program", "family"), [("claude", "openai"), ("codex", "anthropic")])
def test_a_program_that_speaks_none_of_the_agents_protocols_is_refused(program, family):
    only = endpoint(families=[family])
    assert code_of(launch, [program], only, SECRET, {}) == "protocol_mismatch"


def test_an_agent_that_the_console_runs_is_refused(db, model):
    assert code_of(Endpoint.of, make_agent(model), "") == "agent_not_external"


def test_another_server_on_the_consoles_old_port_is_not_taken_for_it(
    coder, model, settings, tmp_path
):
    settings.HARNESS_HOME = tmp_path
    assert code_of(find_console, coder, SECRET) == "console_not_running"
    (tmp_path / "address").write_text(model.url)
    assert code_of(find_console, coder, SECRET) == "console_not_running"


def test_a_token_lasts_only_while_it_is_renewed_and_a_revoked_one_stays_so(coder):
    with leased_token(coder, actor="test") as token:
        row = find_token(token.secret)
        assert (row.role, row.agent) == ("agent", "coder")
        assert row.expires_at <= timezone.now() + timedelta(seconds=LEASE_SECONDS)

        Token.objects.update(expires_at=timezone.now())
        token.renewed_at -= LEASE_SECONDS
        assert find_token(token.secret) is None
        token.renew_if_due()
        assert find_token(token.secret)

        revoke_token(token.name)
        token.renewed_at -= LEASE_SECONDS
        token.renew_if_due()
        assert find_token(token.secret) is None


def test_the_expired_token_of_a_killed_wrapper_is_cleared_by_a_later_one(coder):
    with leased_token(coder, actor="test"):
        Token.objects.update(expires_at=timezone.now() - timedelta(days=2))
        with leased_token(coder, actor="test") as later:
            assert Token.objects.get(revoked_at=None).name == later.name


def test_it_exits_as_the_program_did_and_leaves_only_an_audit_entry(live, external, wrapped, home):
    agent = external("openai")
    script = 'echo "$OPENAI_API_KEY $OPENAI_BASE_URL $*" > given; exit 7'
    flags = ("--session", "my task")
    with wrapped(agent, "sh", "-c", script, "sh", "--", "--session", flags=flags) as process:
        assert process.wait(timeout=60) == 7

    token, url, *arguments = (home / "given").read_text().split()
    assert arguments == ["--", "--session"]
    assert url == f"{live.url}/gateway/{agent}/sessions/my%20task/v1"
    answer = httpx2.get(f"{url}/models", headers={"x-api-key": token}, trust_env=False)
    assert answer.status_code == 401
    said = (home / "output").read_text()
    assert f"{live.url}/agents/{agent}/watch/" in said and "no model call" in said
    audited = str(live.get("/audit"))
    assert "agent.wrapped" in audited and "token.revoked" in audited and "given" not in audited


def test_a_signal_to_the_wrapper_reaches_the_program(live, external, wrapped, home):
    with wrapped(external("openai"), "sh", "-c", "touch ready; exec sleep 60") as process:
        eventually((home / "ready").exists)
        process.terminate()
        assert process.wait(timeout=30) == 128 + signal.SIGTERM
    assert "wrap." not in live.run("token", "list").stdout


def test_the_program_has_the_terminal_and_hears_ctrl_c_once(live, external, home):
    keyboard, terminal = pty.openpty()
    login = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    wrap = [*HARNESS, "wrap", external("openai"), "--", sys.executable, "-c", COUNT_INTERRUPTS]
    command = [sys.executable, "-c", login, *wrap]
    process = subprocess.Popen(command, stdin=terminal, cwd=home, env=live.env)
    try:
        eventually((home / "ready").exists)
        os.write(keyboard, b"\x03")
        eventually((home / "heard").exists)
        os.write(keyboard, b"40\n")
        assert process.wait(timeout=30) == 41
    finally:
        process.kill()
        os.close(keyboard)
        os.close(terminal)


def test_an_unknown_agent_or_program_is_named(live, external):
    agent = external("openai")
    unknown = live.run("wrap", "nobody", "--", "true", check=False)
    assert unknown.returncode == 1 and "nobody" in unknown.stderr and "coder" in unknown.stderr
    missing = live.run("wrap", agent, "--", "no-such-program", check=False)
    assert missing.returncode == 127 and "no-such-program" in missing.stderr
