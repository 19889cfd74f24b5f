"""A model call over real HTTP: progress, cancelling, retries, time-outs, limits and keys."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sessions_app.errors import ModelError
from sessions_app.llm import client, transport
from sessions_app.llm.errors import AccessRefused, ContextOverflow
from sessions_app.llm.spec import Connection, ModelSpec
from sessions_app.messages import Message, Request
from tests.support.model_server import calls, fail, say, stream

KEY = "sk-" + "a1" * 20


@pytest.fixture(autouse=True)
def quick_backoff(monkeypatch):
    monkeypatch.setattr(client, "FIRST_BACKOFF_SECONDS", 0.001)


@pytest.fixture
def hold():
    """Blocks the server until the test is over."""
    over = threading.Event()
    yield lambda *_: over.wait(30) and say("Too late.")
    over.set()


def test_the_server_gets_exactly_the_request_body(server, protocol):
    spec = ModelSpec(
        protocol=protocol, base_url=server.url + "/v1", model="m", extra_body={"top_k": 20}
    )
    request = Request(spec.profile("main"), "Be brief.", (Message("user", "你好 \ud83d"),))
    reply = client.complete(Connection("main", spec, ""), request)
    assert server.requests == [client.request_body(request)]
    assert server.requests[0]["top_k"] == 20
    assert reply.usage.input == server.count(server.requests[0])


def test_progress_shows_the_answer_so_far_and_never_the_reasoning(server, ask, protocol):
    server.script(say("<think>Cold?</think>It is mild.", reasoning="Hm.", chunk_size=3))
    seen = []
    reply = ask(protocol, on_progress=seen.append)
    assert all("It is mild.".startswith(text) for text in seen)
    assert len(set(seen)) > 3
    assert reply.text == seen[-1] == "It is mild."
    assert [piece.text for piece in reply.thinking] == ["Hm.", "Cold?"]


@pytest.mark.parametrize("kind", [KeyboardInterrupt, ValueError, ModelError, StopIteration])
def test_an_exception_from_progress_hangs_up_and_passes_through(server, ask, protocol, kind):
    server.script(say("word " * 5000).pausing(lambda sent: server.hung_up.wait(0.01)))
    cancelled = kind("Stop")

    def cancel(text):
        if text:
            raise cancelled

    with pytest.raises(kind) as raised:
        ask(protocol, on_progress=cancel)
    assert raised.value is cancelled
    assert cancelled.args == ("Stop",)
    assert server.hung_up.wait(10)
    assert len(server.requests) == 1


@pytest.mark.parametrize("waiting_for", ["the server", "a retry"])
def test_a_call_can_be_cancelled_while_it_waits(server, ask, hold, waiting_for):
    server.script(hold if waiting_for == "the server" else fail(429, retry_after=3600))
    ticks = []

    def cancel(text):
        ticks.extend(server.requests)
        if len(ticks) == 3:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        ask(on_progress=cancel)
    assert len(server.requests) == 1


def test_calls_from_many_threads_are_in_flight_together(server, ask):
    everyone = threading.Barrier(6, timeout=30)

    def answer(body):
        everyone.wait()
        return say(body["model"])

    server.respond = answer
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda name: ask(model=name).text, "abcdef")) == list("abcdef")


@pytest.mark.parametrize(
    "trouble",
    [
        fail(408),
        fail(429, "Rate limit reached."),
        fail(429, "You exceeded your current quota. Please retry in 2s."),
        fail(503, retry_after=None),
        fail(529, retry_after="Wed, 21 Oct 2015 07:28:00 GMT"),
        fail(502, body="<h1>Bad gateway</h1>", retry_after="soon"),
        say("Half of an answer that stops.", chunk_size=2).breaking_off(after=5),
        stream(),
        stream({"choices": [{"delta": {"content": "No finish reason"}}]}, "[DONE]"),
        stream({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}),
        stream({"choices": [{"delta": {}, "finish_reason": "error"}]}),
    ],
)
def test_passing_trouble_is_retried_and_leaves_no_trace(server, ask, protocol, trouble):
    server.script(trouble, say("Mild."))
    reply = ask(protocol)
    assert (reply.text, reply.retries, len(server.requests)) == ("Mild.", 1, 2)


def test_retries_happen_in_one_layer_and_are_counted_on_the_error(server, ask, protocol):
    server.respond = lambda body: fail(500, "Out of memory")
    with pytest.raises(ModelError, match=r"'main'.*500: Out of memory\. Tried 3 times") as raised:
        ask(protocol, retries=2)
    assert type(raised.value) is ModelError
    assert (raised.value.retries, len(server.requests)) == (2, 3)


@pytest.mark.parametrize(("stated", "waited"), [(7, 7), (3600, 60), (-1, 0)])
def test_retry_after_is_obeyed_up_to_a_cap(server, ask, monkeypatch, stated, waited):
    waits = []
    monkeypatch.setattr(client.RetryingCall, "_sleep", lambda self, seconds: waits.append(seconds))
    server.script(fail(429, retry_after=stated))
    ask()
    assert waits == [waited]


def test_a_break_after_the_finish_reason_loses_only_the_usage(server, ask):
    server.script(say("Mild.").breaking_off(after=3))
    reply = ask()
    assert (reply.text, reply.usage, reply.retries) == ("Mild.", None, 0)


def test_a_server_that_stays_on_the_line_after_its_last_event_is_left(server, ask, hold):
    last = {"choices": [{"delta": {"content": "Mild."}, "finish_reason": "stop"}]}
    released = []
    server.script(stream(last, "[DONE]").pausing(lambda n: n == 2 and released.append(hold())))
    assert ask().text == "Mild."
    assert not released


def test_a_stalled_stream_times_out(server, ask, protocol, hold):
    server.script(say("Mild.").pausing(hold))
    with pytest.raises(ModelError, match="stall_timeout"):
        ask(protocol, stall_timeout=0.1, retries=0)


def test_a_stream_that_drips_for_ever_meets_the_total_timeout(server, ask):
    server.script(say("word " * 9000).pausing(lambda sent: server.hung_up.wait(0.01)))
    with pytest.raises(ModelError, match=r"within 0\.3 s \(timeout\)"):
        ask(timeout="300ms")


@pytest.mark.parametrize(
    ("answer", "limit"),
    [
        (say("x" * 1_000_001, chunk_size=100_000), "1,000,000 characters"),
        (say("", reasoning="x" * 1_000_001, plain=True), "1,000,000 characters"),
        (calls(*[("weather", {})] * 129), "128 tool calls"),
        (stream("x" * 9 * 2**20), "8 MB"),
    ],
)
def test_an_endless_reply_is_refused_and_not_retried(server, ask, protocol, answer, limit):
    server.script(answer)
    with pytest.raises(ModelError, match=limit):
        ask(protocol)
    assert len(server.requests) == 1


@pytest.mark.parametrize("status", [200, 500])
def test_an_oversized_response_is_not_read_to_its_end(server, ask, protocol, monkeypatch, status):
    monkeypatch.setattr(transport, "MAX_RESPONSE_BYTES", 2**20)
    server.script(fail(status, body="x" * 2**21))
    with pytest.raises(ModelError, match="limit of 1 MB"):
        ask(protocol)


def test_a_request_past_the_window_is_an_overflow(server, ask, protocol):
    server.window = 300
    with pytest.raises(ContextOverflow) as raised:
        ask(protocol, history=[Message("user", "word " * 400)])
    assert (raised.value.window, len(server.requests)) == (
        None if protocol == "responses" else 300,
        1,
    )


def test_a_refused_connection_asks_whether_the_server_runs(ask, protocol):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(ModelError, match=f"connect to {url}. Is the server running"):
            ask(protocol, base_url=url)


def test_https_to_a_plain_server_is_explained(server, ask):
    with pytest.raises(ModelError, match="No secure connection"):
        ask(base_url=server.url.replace("http", "https"))


def test_a_missing_v1_is_pointed_out(server, ask):
    with pytest.raises(ModelError, match=f"try {server.url}/v1"):
        ask(base_url=server.url)


@pytest.mark.parametrize(
    "answer", [fail(200, body="<html>Sign in</html>"), fail(200, body={}), stream("[1]")]
)
def test_an_answer_in_no_protocol_is_explained(server, ask, protocol, answer):
    server.script(answer)
    with pytest.raises(ModelError, match=f"not in the {protocol} protocol"):
        ask(protocol)


def test_nothing_from_the_environment_reaches_the_server(server, ask, protocol, monkeypatch):
    for maker in ("OPENAI", "ANTHROPIC"):
        for name in ("API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID"):
            monkeypatch.setenv(f"{maker}_{name}", "ambient")
        monkeypatch.setenv(f"{maker}_BASE_URL", server.url + "/ambient")
        monkeypatch.setenv(f"{maker}_CUSTOM_HEADERS", "Authorization: ambient\nX-Team: ambient")
    transport._client.cache_clear()
    ask(protocol)
    ask(protocol, key=KEY + "\n", headers={"X-Title": "Fleet"})
    keyless, keyed = server.headers
    assert "ambient" not in str(server.headers)
    assert not {"authorization", "x-api-key"} & keyless.keys()
    assert (keyed["authorization"], keyed["x-title"]) == (f"Bearer {KEY}", "Fleet")


def test_a_redirect_is_not_followed(server, ask, protocol):
    server.script(fail(307, headers={"Location": server.url + "/v1/messages"}))
    with pytest.raises(ModelError, match="Redirects are not followed"):
        ask(protocol, key=KEY)
    assert len(server.requests) == 1


def test_a_refused_key_is_not_retried_or_repeated(server, ask, protocol):
    server.script(fail(401, f"Incorrect API key: {KEY}"))
    with pytest.raises(AccessRefused, match="key in MAIN_KEY was refused") as raised:
        ask(protocol, key=KEY, api_key_env="MAIN_KEY")
    assert KEY not in str(raised.value)
    assert len(server.requests) == 1


def test_a_key_that_cannot_be_a_header_is_refused_before_sending(server, ask):
    with pytest.raises(AccessRefused, match="line break"):
        ask(key="one\r\ntwo")
    assert server.requests == []
