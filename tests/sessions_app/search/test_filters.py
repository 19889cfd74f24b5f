from datetime import UTC, datetime

import pytest

from sessions_app.log.append import append
from sessions_app.log.event import Draft
from sessions_app.log.payloads import AssistantMsg, Feedback, UserMsg
from tests.support.agents import make_agent, run


@pytest.fixture
def log(session):
    return append(
        session,
        Draft(UserMsg(text="1"), run_id="a", correlation_id="x"),
        Draft(AssistantMsg(text="2"), run_id="a"),
        Draft(Feedback(text="3"), correlation_id="x"),
        Draft(UserMsg(text="4"), run_id="b"),
    )


def found(api, **query):
    return [event["seq"] for event in api.get("/sessions/notes/events", **query)["events"]]


@pytest.mark.parametrize(
    ("query", "seqs"),
    [
        ({"type": "USER_MSG"}, [1, 4]),
        ({"type": "FEEDBACK,ASSISTANT_MSG"}, [2, 3]),
        ({"type": ["FEEDBACK", "USER_MSG"], "after": 1}, [3, 4]),
        ({"run_id": "a"}, [1, 2]),
        ({"correlation_id": "x", "type": "FEEDBACK"}, [3]),
        ({"run_id": "' OR 1=1 --"}, []),
    ],
)
def test_events_are_filtered_by_type_run_and_correlation_id(api, log, query, seqs):
    assert found(api, **query) == seqs


def test_events_are_filtered_by_time(api, log):
    assert found(api, since=log[1].timestamp, until=log[3].timestamp) == [2, 3]
    assert found(api, until=datetime.now(UTC).isoformat().replace("+", " ")) == [1, 2, 3, 4]
    assert "since: Expected" in api.get("/sessions/notes/events", 422, since="soon")["detail"]


def test_a_filtered_page_has_a_cursor_of_its_own(api, log):
    first = api.get("/sessions/notes/events", type="USER_MSG", limit=1)
    assert found(api, type="USER_MSG", after=first["next"]) == [4]


@pytest.mark.usefixtures("db")
def test_runs_and_sessions_are_filtered_and_paged(api, model):
    ids = [run(make_agent(model, name=name)).id for name in ("fleet", "janitor", "fleet")]

    first = api.get("/runs", agent="fleet", status="done", limit=1)
    last = api.get("/runs", agent="fleet", after=first["next"])

    assert [each["id"] for each in first["runs"] + last["runs"]] == ids[::2]
    assert [each["name"] for each in api.get("/sessions", agent="janitor")["sessions"]] == [
        "janitor"
    ]
