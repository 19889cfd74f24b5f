"""`POST /events`, whose events each name their session."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from sessions_app.actions.sessions import open_session
from sessions_app.log.read import find_session, read_events
from sessions_app.log.verify import first_fault
from sessions_app.models import AUDIT_LOG, Session
from tests.support.api import Api

KEY = "sk-" + "a1B2" * 12


@pytest.fixture(autouse=True)
def sessions(session):
    open_session("other")


def message(session, text="Hello", **more):
    return {"session": session, "event_type": "USER_MSG", "payload": {"text": text}, **more}


def batch(*events):
    return {"events": events}


def texts(name):
    session = find_session(name)
    assert first_fault(session) is None
    return [event.body.text for event in read_events(session)]


@pytest.mark.parametrize("count", [1, 300])
def test_each_session_gets_its_own_events_in_order(api, count):
    said = [str(number) for number in range(count)]
    mixed = [message(name, f"{name} {text}") for text in said for name in ("other", "notes")]

    api.post("/events", batch(message("notes", "First")))
    answer = api.post("/events", batch(*mixed))

    assert answer == {"last_seq": {"other": count, "notes": count + 1}}
    assert texts("notes") == ["First", *(f"notes {text}" for text in said)]
    assert texts("other") == [f"other {text}" for text in said]
    assert Session.objects.filter(grown=True).count() == 2


def test_secrets_are_masked_and_large_payloads_kept_whole(api):
    long = {"event_type": "TOOL_RESULT", "payload": {"call_id": "c", "text": "offer " * 10_000}}
    api.post("/events", batch(message("notes", f"Use {KEY}"), message("other") | long))

    assert KEY not in texts("notes")[0]
    event = api.get("/sessions/other/events/1")
    assert event["blob"] and event["payload"]["text"] == long["payload"]["text"]


def test_an_id_is_stored_once_in_each_session(api):
    api.post("/events", batch(message("notes", event_id="a")))
    again = batch(message("notes", event_id="a"), *[message("other", "Hi", event_id="a")] * 2)

    assert api.post("/events", again) == {"last_seq": {"notes": 1, "other": 1}}
    assert (texts("notes"), texts("other")) == (["Hello"], ["Hi"])


def test_a_request_with_a_repeated_key_adds_nothing(api):
    body, key = batch(message("notes"), message("other")), {"Idempotency-Key": "k"}
    answers = [api.post("/events", body, headers=key) for _ in range(2)]
    assert answers == [{"last_seq": {"notes": 1, "other": 1}}] * 2


@pytest.mark.parametrize(
    ("bad", "status", "code"),
    [
        (message("nowhere"), 404, "not_found"),
        (message("a\0b"), 404, "not_found"),
        (message(AUDIT_LOG), 404, "not_found"),
        (message("\ud83d"), 404, "not_found"),
        (message(None), 422, "invalid"),
        (message("other", 5), 422, "invalid"),
        (message("other", event_id=KEY), 422, "invalid"),
        (message("other", "Changed", event_id="a"), 409, "event_id_in_use"),
    ],
)
def test_one_bad_event_stores_nothing_in_any_session(api, bad, status, code):
    api.post("/events", batch(message("other", event_id="a")))

    assert api.post("/events", batch(message("notes"), bad), status)["code"] == code
    assert (texts("notes"), texts("other")) == ([], ["Hello"])


def test_the_limit_on_a_batch_counts_every_session(api):
    too_many = batch(*[message("notes"), message("other")] * 5_001)
    assert api.post("/events", too_many, 422)["code"] == "invalid"


def test_a_confined_token_reaches_only_its_own_agents_sessions():
    confined = Api.with_role("agent")  # Naming no agent, it reaches the sessions that have none.
    Session.objects.filter(name="other").update(agent="fleet")
    both = batch(message("notes"), message("other"))
    feedback = batch(message("notes") | {"event_type": "FEEDBACK"})

    assert confined.post("/events", both, 403)["code"] == "agent_out_of_reach"
    assert confined.post("/events", feedback, 403)["code"] == "role_required"
    assert confined.post("/events", batch(message("notes"))) == {"last_seq": {"notes": 1}}


def test_the_route_of_one_session_takes_no_other_name(api):
    assert api.post("/sessions/notes/events", batch(message("other")), 422)["code"] == "invalid"


def test_batches_that_name_sessions_in_opposite_orders_do_not_deadlock():
    names = [open_session(f"chat-{number}").name for number in range(20)]
    writers = [(Api.with_role("operator"), names[::step]) for step in (1, -1, 1, -1)]

    def write(api, order):
        for _ in range(10):
            api.post("/events", batch(*map(message, order)))
        connection.close()

    with ThreadPoolExecutor(len(writers)) as pool:
        list(pool.map(write, *zip(*writers, strict=True)))

    assert {len(texts(name)) for name in names} == {40}
