import gzip
import json
from itertools import permutations

import pytest
from django.core.management import call_command

from sessions_app.models import Session
from tests.support.agents import events, work
from tests.support.leaks import holders_of
from tests.support.pages import markup, signed_in
from tests.support.spans import FIRST, HISTORY, LAST, TOOL, batch, chat, span, text
from tests.support.transfers import spoken_in

PATH = "/otlp/support/v1/traces"
THREAD = [
    "user: Is there room at noon?",
    'seats({"hour": 12})',
    "error No such crossing",
    "assistant: We do not sail then.",
]


def export(gateway, *spans):
    answer = gateway.send(path=PATH, json=batch(*spans))
    assert answer.status_code == 200, answer.text
    return answer.json()


def traced():
    return Session.objects.get(is_traced=True)


def test_spans_become_a_thread_with_errors_times_usage_and_cost(api, gateway, capsys):
    gateway.define(model_extra="prices = { input = 1, output = 10 }")

    assert export(gateway, LAST, span(9, {"http.method": "GET"}), TOOL, FIRST) == {}
    work()

    served = api.get(f"/sessions/{traced().name}")
    assert spoken_in(api, served["name"]) == THREAD
    assert (served["tokens"], served["cost"], served["duration"]) == (2200, 0.004, 2.5)
    assert (served["title"], served["signals"]) == ("Is there room at noon?", {"tool_errors": 1})
    call_command("verify", served["name"])
    assert "2 requests rebuilt exactly" in capsys.readouterr().out


@pytest.mark.parametrize("order", list(permutations((FIRST, TOOL, LAST))))
def test_in_any_order_and_twice_each_message_is_logged_once(api, gateway, order):
    for each in order * 2:
        export(gateway, each)

    thread = spoken_in(api, traced().name)
    assert [line.replace("->", "error") for line in thread] == THREAD
    assert len(events(traced(), "MODEL_CALL")) == 2


@pytest.mark.parametrize("named", [{}, {"gen_ai.conversation.id": "ferry 7"}])
def test_the_next_turn_joins_the_conversation_by_its_id_or_its_history(api, gateway, named):
    turn = [text("user", "And at one?"), text("assistant", "Yes.")]
    export(gateway, chat(3, HISTORY[:4], HISTORY[4], named))

    export(gateway, chat(4, [*HISTORY, turn[0]], turn[1], named, trace=2))

    assert spoken_in(api, traced().name)[3:] == [THREAD[3], "user: And at one?", "assistant: Yes."]


def test_it_can_be_watched_but_not_steered(api, gateway):
    api.post(
        "/sessions/support/feedback", {"text": "Be brief.", "standing": True, "agent_wide": True}
    )
    export(gateway, FIRST, TOOL, LAST)
    name = traced().name

    refusal = api.post(f"/sessions/{name}/feedback", {"text": "Stop."}, expect=409)

    assert refusal["code"] == "session_not_steerable"
    assert "watched but not steered" in markup(signed_in("operator").get(f"/sessions/{name}/"))
    assert events(traced(), "FEEDBACK") == []


def test_with_content_capture_off_it_says_once_how_to_turn_that_on(gateway):
    export(gateway, *(span(n, {"gen_ai.operation.name": "chat"}) for n in (1, 2)))

    [notice] = events(traced(), "NOTICE")
    assert "CAPTURE_MESSAGE_CONTENT" in notice.body.text


def test_a_span_that_cannot_be_read_is_reported_and_the_rest_go_in(api, gateway):
    cut = span(7, {"gen_ai.operation.name": "chat", "gen_ai.input.messages": '[{"role": "us'})

    answer = export(gateway, FIRST, TOOL, LAST, cut)["partialSuccess"]

    assert answer["rejectedSpans"] == "1" and "limit on attributes" in answer["errorMessage"]
    assert spoken_in(api, traced().name) == THREAD


def test_secrets_are_masked_and_a_user_can_be_forgotten(api, gateway):
    key = "sk-ant-api03-" + "a1B2c3D4" * 10
    said = [text("user", f"I am a quokka, and my key is {key}")]
    export(gateway, chat(1, said, text("assistant", "Hello"), {"user.id": "zoe"}))
    assert holders_of(key) == set()

    api.post("/forget", {"scope": "user:zoe"})
    work()

    assert holders_of("quokka") == set()


def test_gzip_is_read_and_a_bad_batch_is_refused(api, gateway):
    def status(content, kind="application/json", **headers):
        sent = {"content-type": kind} | {k.replace("_", "-"): v for k, v in headers.items()}
        return gateway.send(path=PATH, content=content, headers=sent).status_code

    deep = '{"resourceSpans":' + "[" * 50_000 + "]" * 50_000 + "}"
    many = json.dumps(batch(*[span(1, {"gen_ai.operation.name": "chat"})] * 2001))

    assert status(gzip.compress(json.dumps(batch(FIRST)).encode()), content_encoding="gzip") == 200
    assert status(gzip.compress(b" " * 40_000_000), content_encoding="gzip") == 413
    assert status(many) == 413
    assert {status(deep), status(b"\xff\xff", "application/x-protobuf"), status("", "text/x")} == {
        400
    }
    assert status("{}", authorization="Bearer wrong") == 401
    gateway.define(name="other")
    assert gateway.send(path="/otlp/other/v1/traces", json=batch(FIRST)).status_code == 403
