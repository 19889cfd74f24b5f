"""Changing teammates and groups from the command line."""

import pytest
from django.core.management import CommandError, call_command
from django.test import Client

from sessions_app.errors import Forbidden
from sessions_app.live.viewer import Viewer
from sessions_app.log.audit import audit_log
from tests.support.agents import events
from tests.support.pages import next_message


@pytest.fixture
def harness(db, capsys):
    def harness(line):
        call_command(*line.split())
        return capsys.readouterr().out.strip()

    return harness


def test_each_change_is_listed_and_audited_once(harness):
    harness("group set support --read USER_MSG")
    harness("user add night --role viewer --group support")
    for _ in range(2):
        harness("group set support --read USER_MSG FEEDBACK")
        harness("user set night --role operator")
    assert harness("group list") == "support\tnight\tFEEDBACK,USER_MSG"
    assert "night\toperator\tsupport\tactive" in harness("user list")
    harness("user set night --no-groups")
    harness("group remove support")

    entries = [event.payload for event in events(audit_log())]
    assert [entry["action"] for entry in entries] == [
        *("group.added", "user.added", "group.changed"),
        *("user.changed", "user.changed", "group.removed"),
    ]
    assert entries[3]["details"] == {"role": "operator", "was": {"role": "viewer"}}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("user set owner --role operator", "last admin"),
        ("user set owner --no-active", "last admin"),
        ("user set night --role admin", "cannot be in a group"),
        ("user set night", "Give --role"),
        ("user set day --role viewer", "no user 'day'"),
        ("user add day --role viewer --group sales", "no group sales"),
        ("group remove support", "still restricts night"),
        ("group set sales --all-but TOOL_RESULTS", "not an event type"),
        ("group set sales --read AUDIT", "not an event type"),
    ],
)
def test_a_change_that_is_refused_says_why_and_changes_nothing(harness, line, cause):
    harness("group set support --all-but TOOL_RESULT")
    harness("user add night --role viewer --group support")
    before = harness("user list"), harness("group list")
    with pytest.raises(CommandError, match=cause):
        harness(line)
    assert (harness("user list"), harness("group list")) == before


def test_once_the_owner_has_left_the_default_link_is_for_the_next_admin(harness, client):
    harness("user add second --role admin")
    harness("user set owner --no-active")
    assert b"Signed in as second" in client.get(harness("login"), follow=True).content


def test_making_someone_active_again_revives_no_cookie_or_link(harness, client):
    client.get(harness("user add night --role viewer"))
    link = harness("login night")
    harness("user set night --no-active")
    harness("user set night --active")
    assert (client.get("/").status_code, Client().get(link).status_code) == (302, 403)


@pytest.mark.parametrize(
    "line", ["user set night --role viewer", "group set support --read FEEDBACK"]
)
def test_an_open_thread_ends_when_its_readers_rights_change(
    harness, client, session, settings, line
):
    harness("group set support --read USER_MSG")
    client.get(harness("user add night --role operator --group support"))
    viewer = Viewer.admit(client.cookies[settings.SESSION_COOKIE_NAME].value, "notes", 0)
    next_message(viewer)
    harness(line)
    with pytest.raises(Forbidden) as refused:
        next_message(viewer)
    assert refused.value.code == "access_changed"
