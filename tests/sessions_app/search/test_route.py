"""`GET /sessions/{name}/search`"""

import pytest

from sessions_app.access.tokens import create_token
from sessions_app.actions.sessions import open_session
from sessions_app.log.append import append
from sessions_app.log.payloads import UserMsg
from sessions_app.models import Role


@pytest.fixture
def search(db, client):
    append(open_session("ops"), UserMsg(text="disk full"), UserMsg(text="disk checked"))

    def get(name="ops", role=Role.VIEWER, agent="", **query):
        headers = {"Authorization": f"Bearer {create_token('reader', role, agent)}"}
        return client.get(f"/api/v1/sessions/{name}/search", query, headers=headers)

    return get


def test_a_viewer_gets_the_best_events(search):
    events = search(q="full disks\0", k=1).json()["events"]
    assert [(event["seq"], event["payload"]) for event in events] == [(1, {"text": "disk full"})]


def test_another_agent_is_refused(search):
    assert search(q="disk", role=Role.AGENT, agent="other").status_code == 403


def test_a_stranger_is_refused(search, client):
    assert client.get("/api/v1/sessions/ops/search?q=disk").status_code == 401


@pytest.mark.parametrize(
    ("query", "status", "cause"),
    [
        ({}, 422, "q: Field required"),
        ({"q": "x" * 10_001}, 422, "10,000 characters"),
        ({"q": "disk", "k": 101}, 422, "1 to 100"),
        ({"q": "disk", "name": "nowhere"}, 404, "no session"),
    ],
)
def test_a_bad_request_is_told_why(search, query, status, cause):
    response = search(**query)
    assert response.status_code == status
    assert cause in response.json()["detail"]
