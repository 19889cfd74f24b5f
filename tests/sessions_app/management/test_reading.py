import json
from types import SimpleNamespace

import pytest
from django.core.management import CommandError, call_command

from sessions_app.log.append import append
from sessions_app.log.payloads import AssistantMsg, ToolCall, ToolResult, UserMsg
from sessions_app.management.commands import tail

HOSTILE = "\x1b]0;owned\x07\x1b[2J\r\u202e"


@pytest.fixture
def log(session):
    append(
        session,
        UserMsg(text="How is the fleet?"),
        ToolCall(call_id="c1", name="get_status", arguments={"region": "eu"}),
        ToolResult(call_id="c1", text=f"Fine{HOSTILE}"),
        AssistantMsg(text="All is well."),
    )
    return session


def test_replay_prints_the_context_as_it_was(log, capsys):
    call_command("replay", "notes", "--at", "3")

    printed = capsys.readouterr().out
    assert 'c1: get_status {"region": "eu"}' in printed
    assert "All is well." not in printed


def test_replay_as_json_is_what_the_api_serves(log, api, capsys):
    call_command("replay", "notes", "--json")
    printed = json.loads(capsys.readouterr().out)
    assert printed["messages"] == api.get("/sessions/notes/context")["messages"]


def test_tail_follows_new_events(log, capsys, monkeypatch):
    pauses = iter([lambda: append(log, UserMsg(text="Still there?"))])

    def pause(seconds):
        if (act := next(pauses, None)) is None:
            raise KeyboardInterrupt
        act()

    monkeypatch.setattr(tail, "time", SimpleNamespace(sleep=pause))
    with pytest.raises(SystemExit):
        call_command("tail", "notes", "-n", "1")

    lines = [line.strip() for line in capsys.readouterr().out.splitlines()]
    assert lines[1::2] == ["All is well.", "Still there?"]


@pytest.mark.parametrize("command", [["replay", "notes"], ["tail", "notes", "--no-follow"]])
def test_logged_text_cannot_command_the_terminal(log, capsys, command):
    call_command(*command)
    printed = capsys.readouterr().out
    assert "Fine" in printed
    assert not set(printed) & {"\x1b", "\x07", "\r", "\u202e"}


@pytest.mark.parametrize(
    ("command", "sentence"),
    [
        (["replay", "nowhere"], "There is no session 'nowhere'."),
        (["replay", "notes", "--at", "99"], "There is no event 99"),
        (["tail", "nowhere"], "There is no session 'nowhere'."),
    ],
)
def test_a_mistake_is_told_in_a_sentence(log, command, sentence):
    with pytest.raises(CommandError, match=sentence):
        call_command(*command)
