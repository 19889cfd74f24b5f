import pytest
from django.conf import settings
from django.core.management import CommandError, call_command

from sessions_app.context import projection
from sessions_app.log.append import append
from sessions_app.log.payloads import ModelCall, ToolResult, UserMsg
from tests.support.agents import make_agent, run
from tests.support.tampering import tamper


@pytest.fixture
def log(session):
    append(session, *[UserMsg(text=f"Message {number}") for number in range(4)])
    append(session, ToolResult(call_id="c", text="offer " * 5_000))
    return session


def test_an_untouched_log_verifies_with_its_requests(log, model, capsys):
    run(make_agent(model), "Hello")
    call_command("verify")
    assert capsys.readouterr().out == "OK: 3 sessions, 13 events, 1 requests rebuilt exactly.\n"


@pytest.mark.parametrize(
    ("statements", "report"),
    [
        (['UPDATE event SET payload = \'{"text":"x"}\' WHERE seq = 2'], "2 has an altered payload"),
        (
            ["""UPDATE event SET payload = '{"$redacted":true}', salt = substr(salt, 1, 0)"""],
            "1 was erased or altered, and no redaction records that",
        ),
        (["UPDATE event SET actor = 'user:owner' WHERE seq = 3"], "3 was altered or moved"),
        (["DELETE FROM event WHERE seq = 2"], "2 is missing"),
        (["DELETE FROM event WHERE seq = 5"], "5 is missing"),
        (
            [
                f"UPDATE event SET seq = {to} WHERE seq = {at}"
                for at, to in ((2, 9), (3, 2), (9, 3))
            ],
            "2 was altered or moved",
        ),
    ],
)
def test_the_first_damaged_event_is_named(log, capsys, statements, report):
    tamper(*statements)
    with pytest.raises(CommandError, match="does not verify"):
        call_command("verify")
    assert capsys.readouterr().out.startswith(f"notes: event {report}")


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("x")])
def test_a_lost_or_altered_blob_is_found(log, capsys, damage):
    damage(next((settings.HARNESS_HOME / "blobs").glob("*/*")))
    with pytest.raises(CommandError):
        call_command("verify")
    assert "event 5 has lost its blob" in capsys.readouterr().out


def test_a_request_that_the_log_does_not_give_is_found(log, capsys):
    facts = {"purpose": "step", "model": "m", "built_at": 4, "estimate": 9, "digest": "0" * 64}
    append(log, ModelCall(**facts, projection=projection.VERSION))
    with pytest.raises(CommandError):
        call_command("verify")
    assert "event 6 records a request that the log no longer rebuilds" in capsys.readouterr().out
