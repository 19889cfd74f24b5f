import json
import os
import signal
from pathlib import Path

import pytest

from tests.agents_app.tools.runs import result_of, warnings
from tests.support.agents import agent_file, make_agent, run
from tests.support.console import eventually


def is_gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    # Without an init process that reaps them, as in a container, dead orphans stay as zombies.
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rpartition(") ")[2].startswith("Z")


def test_a_server_starts_in_the_folder_with_only_what_it_is_given(model, process, monkeypatch):
    for name in ("MODEL_KEY", "HARNESS_SECRET_KEY", "FILES_TOKEN"):
        monkeypatch.setenv(name, name.lower() + "-q7" * 5)
    monkeypatch.setenv("REGION", "eu-central-1")
    keys = 'effect = "read"\nenv = { MODE = "fast" }\npass_env = ["FILES_TOKEN", "REGION"]'
    agent = make_agent(model, process.agent(keys))

    about = json.loads(result_of(agent, model, "faulty__about").text)

    assert about["cwd"] == str(process.folder.resolve())
    assert (about["env"]["MODE"], about["env"]["REGION"]) == ("fast", "eu-central-1")
    assert about["env"]["FILES_TOKEN"].startswith("[masked:")
    assert not about["env"].keys() & {"MODEL_KEY", "HARNESS_SECRET_KEY", "HARNESS_HOME"}


def test_python_works_where_no_program_has_that_name(model, process):
    process.command[0] = "python"
    agent = make_agent(model, process.agent(f'effect = "read"\nenv.PATH = "{process.folder}"'))
    assert result_of(agent, model, "faulty__echo").text == "echo"


def test_a_missing_program_is_named(model, process):
    process.command = ["./no-such-server"]
    agent = make_agent(model, process.agent())

    assert run(agent).status == "done"
    assert "./no-such-server: No such file or directory" in warnings(agent)


def test_a_failed_start_is_explained_by_its_last_lines_without_secrets(
    model, process, monkeypatch, capfd
):
    monkeypatch.setenv("SIGNER", "plain-words")
    key = "sk-" + "a1" * 20
    process.set(crash=True, stderr="noise\n" * 200_000 + f"Using $SIGNER and {key}\nNo database.")
    agent = make_agent(model, process.agent('pass_env = ["SIGNER"]'))

    run(agent)

    warning = warnings(agent)
    assert "exited with status 3" in warning
    assert "Using $SIGNER and [masked:" in warning
    assert warning.endswith("No database.")
    assert len(warning) < 300
    assert "noise" not in capfd.readouterr().err


def test_a_server_that_never_speaks_is_given_up_and_stopped(model, process):
    process.set(mute=True)
    agent = make_agent(model, process.agent("start_timeout = 3"))

    assert run(agent).status == "done"
    assert "no answer within 3s" in warnings(agent)
    assert eventually(lambda: is_gone(process.starts[0][0]))


def test_a_server_that_died_between_runs_is_started_again(model, process):
    agent = make_agent(model, process.agent())
    run(agent)
    os.kill(process.starts[0][0], signal.SIGKILL)

    assert result_of(agent, model, "faulty__echo").text == "echo"
    assert (len(process.starts), warnings(agent)) == (2, "")


def test_a_server_restarts_for_a_new_environment_but_not_for_a_new_effect(model, process):
    for keys in ("", 'effect = "read"', 'env = { MODE = "fast" }'):
        run(make_agent(model, process.agent(keys)))

    [[first], [second]] = process.starts
    assert (is_gone(first), is_gone(second)) == (True, False)


def test_an_idle_server_is_stopped(model, process):
    run(make_agent(model, process.agent('keep_alive = "200ms"')))
    assert eventually(lambda: is_gone(process.starts[-1][0]))


def test_a_server_that_is_no_longer_defined_is_stopped_with_its_children(model, process):
    process.set(stubborn=True)
    run(make_agent(model, process.agent()))

    run(make_agent(model))

    assert eventually(lambda: all(map(is_gone, process.starts[0])))


@pytest.mark.slow
def test_no_server_outlives_a_console_that_is_killed(model, process, console):
    process.set(stubborn=True)
    console.apply(agent_file(model, process.agent()))
    console.start()
    assert console.finished(console.post("/agents/fleet/runs", {}))["status"] == "done"
    [pids] = process.starts
    assert not any(map(is_gone, pids))

    console.kill()

    assert eventually(lambda: all(map(is_gone, pids)))
