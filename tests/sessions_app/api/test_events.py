import json

import pytest

from tests.support.api import Api

pytestmark = pytest.mark.usefixtures("session")

PATH = "/sessions/notes/events"


def message(text="Hello", **more):
    return {"event_type": "USER_MSG", "payload": {"text": text}, **more}


def test_an_event_is_served_in_the_documented_form(api):
    assert api.post(PATH, {"events": [message()]}) == {"last_seq": 1}

    page = api.get(PATH)

    [event] = page["events"]
    assert page["next"] is None
    assert event | {"event_id": "", "timestamp": "", "tokens": 0} == event | message() | {
        "event_id": "",
        "seq": 1,
        "timestamp": "",
        "metadata": {"correlation_id": None, "retry_count": 0},
        "run_id": None,
        "tokens": 0,
    }
    assert (len(event["timestamp"]), len(event["event_id"])) == (19, 36)


def test_every_core_type_is_served_as_it_was_posted(api):
    payloads = {
        name: {"text": "Hi"}
        for name in ("USER_MSG", "ASSISTANT_MSG", "OBSERVATION", "FEEDBACK", "SUMMARY")
    }
    payloads |= {
        "TOOL_CALL": {"call_id": "c", "name": "look", "arguments": {}},
        "TOOL_RESULT": {"call_id": "c", "text": "", "is_error": False},
        "SYSTEM_ACTION": {"action": "deploy", "details": {}},
    }

    api.post(PATH, {"events": [{"event_type": t, "payload": p} for t, p in payloads.items()]})

    assert {e["event_type"]: e["payload"] for e in api.get(PATH)["events"]} == payloads


def test_camel_case_keys_and_any_string_as_an_id_are_accepted(api):
    camel = {
        "eventId": "order #7 / ü",
        "eventType": "USER_MSG",
        "payload": {"text": "Hi"},
        "timestamp": 1_798_175_664_000,
        "metadata": {"correlationId": "c-1", "retryCount": 2},
    }
    api.post(PATH, {"events": [camel]})

    [event] = api.get(PATH)["events"]
    assert (event["event_id"], event["occurred_at"]) == ("order #7 / ü", "1798175664000000000")
    assert event["metadata"] == {"correlation_id": "c-1", "retry_count": 2}


@pytest.mark.parametrize(
    "written",
    [
        1798175664,
        1798175664.0,
        "1798175664000",
        1798175664 * 10**6,
        str(1798175664 * 10**9),
        "2026-12-25T05:14:24Z",
        "2026-12-25 06:14:24+01:00",
    ],
)
def test_a_time_is_read_in_any_unit(api, written):
    api.post(PATH, {"events": [message(timestamp=written)]})
    assert api.get(f"{PATH}/1")["occurred_at"] == "1798175664000000000"


def test_posting_again_what_was_read_adds_nothing(api):
    api.post(PATH, {"events": [message()]})
    assert api.post(PATH, {"events": api.get(PATH)["events"]}) == {"last_seq": 1}


def test_an_id_reused_for_other_content_is_a_conflict(api):
    api.post(PATH, {"events": [message(event_id="a")]})
    assert (
        api.post(PATH, {"events": [message("Other", event_id="a")]}, 409)["code"]
        == "event_id_in_use"
    )


def test_the_server_sets_the_actor_and_origin(api):
    api.post(PATH, {"events": [message(actor="user:owner", origin="imported", seq=9)]})
    event = api.get(f"{PATH}/1")
    assert (event["actor"][:11], event["origin"]) == ("token:admin", "live")


@pytest.mark.parametrize(
    ("bad", "detail"),
    [
        ({"payload": {}}, "events[1].event_type: Field required"),
        ({"event_type": "NOPE", "payload": {}}, "events[1].event_type: 'NOPE' is not one of"),
        ({"event_type": "MODEL_CALL", "payload": {}}, "'MODEL_CALL' is not one of"),
        ({"event_type": "USER_MSG", "payload": {}}, "events[1].payload.text: Field required"),
        (message(5), "events[1].payload.text: Input should be a valid string"),
        (
            {"event_type": "FEEDBACK", "payload": {"text": "", "order_id": "x"}},
            "order_id: Unknown key",
        ),
        (message(event_id="x" * 201), "at most 200 characters"),
        (message(event_id="a\0b"), "events[1].event_id"),
        (message(event_id="sk-" + "a1B2" * 12), "must not hold a credential"),
        (message(timestamp="yesterday"), "ISO 8601"),
        (message(metadata={"retry_count": -1}), "retry_count"),
    ],
)
def test_one_bad_event_is_named_and_none_of_its_batch_is_stored(api, bad, detail):
    assert detail in api.post(PATH, {"events": [message(), bad]}, 422)["detail"]
    assert api.get(PATH)["events"] == []


@pytest.mark.parametrize(
    ("body", "status", "detail"),
    [
        (b'{"events": [', 400, "Expecting value"),
        (b"\xff\xfe\xfd", 400, "Cannot parse"),
        (b"", 422, "JSON body"),
        (b"[]", 422, "dictionary"),
        (b"[" * 100_000, 422, "nested"),
        (b" " * (32 * 1024 * 1024 + 1), 413, "at most 33,554,432 bytes"),
        (json.dumps({"events": [message()] * 10_001}).encode(), 422, "at most 10000"),
    ],
    ids=["cut off", "binary", "empty", "a list", "deep", "huge", "too many"],
)
def test_a_bad_body_is_refused_with_its_cause(api, body, status, detail):
    assert detail in api.post(PATH, body, status)["detail"]


def test_nul_and_half_a_surrogate_pair_are_stored_and_served(api):
    odd = {
        "event_type": "TOOL_CALL",
        "payload": {"call_id": "c", "name": "t", "arguments": {"\0\ud83d": ["\udc00\0😀"]}},
    }
    api.post(PATH, {"events": [message("a\0\ud83d"), odd]})

    first, second = api.get(PATH)["events"]
    assert (first["payload"]["text"], second["payload"]["arguments"]) == (
        "a\0�",
        {"\0�": ["�\0😀"]},
    )
    assert api.get("/sessions/notes/context")["messages"][0]["content"] == "a\0�"


def test_a_large_result_is_whole_in_the_log_and_cut_in_the_context(api):
    text = "offer " * 10_000
    called = {"event_type": "TOOL_CALL", "payload": {"call_id": "c", "name": "offers"}}
    answered = {"event_type": "TOOL_RESULT", "payload": {"call_id": "c", "text": text}}
    api.post(PATH, {"events": [message(), called, answered]})

    event = api.get(PATH, after=2)["events"][0]
    assert (event["payload"]["text"], len(event["blob"]["sha256"])) == (text, 64)
    assert len(api.get("/sessions/notes/context")["messages"][-1]["content"]) <= 1_000


def test_pages_follow_one_another_to_the_end(api):
    api.post(PATH, {"events": [message(str(number)) for number in range(600)]})

    pages = [api.get(PATH, limit=300), api.get(PATH, limit=300, after=300)]

    assert [page["next"] for page in pages] == [300, None]
    assert [e["seq"] for page in pages for e in page["events"]] == list(range(1, 601))
    assert "limit" in api.get(PATH, limit=1_001, expect=422)["detail"]


@pytest.mark.parametrize(
    "path", ["/sessions/nowhere/events", "/sessions/a%00b", f"{PATH}/9", "/nothing"]
)
def test_what_does_not_exist_is_a_404_in_json(api, path):
    assert (
        "There is no" in (detail := api.get(path, expect=404)["detail"]) or "has no event" in detail
    )


def test_a_viewer_reads_but_does_not_write():
    viewer = Api.with_role("viewer")
    assert viewer.get(PATH)["events"] == []
    assert viewer.post(PATH, {"events": [message()]}, 403)["code"] == "role_required"


def test_an_agent_cannot_speak_as_its_operator():
    agent = Api.with_role("agent")
    agent.post(PATH, {"events": [message()]})
    for event_type in ("FEEDBACK", "SUMMARY"):
        agent.post(PATH, {"events": [message() | {"event_type": event_type}]}, 403)
    agent.post("/sessions/notes/feedback", {"text": "Go on."}, 403)
