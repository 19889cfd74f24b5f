"""Each provider's way of saying no becomes the right exception, with advice."""

import json

import pytest

from sessions_app.errors import ModelError
from sessions_app.llm.diagnosis import diagnose
from sessions_app.llm.errors import AccessRefused, ContextOverflow, PicturesRefused, SealsRefused
from sessions_app.llm.spec import Connection, ModelSpec
from tests.support.model_server import fail, stream

VLLM = {"object": "error", "message": "This model's maximum context length is 4096 tokens."}
LLAMA_CPP = {"type": "exceed_context_size_error", "n_prompt_tokens": 9000, "n_ctx": 8192}
GEMINI_OVERFLOW = "The input token count (9000) exceeds the maximum number of tokens allowed (3000)"
GROQ_RATE = "Request too large for model `m` on tokens per minute (TPM): Limit 6000, Requested 6294"


def gemini_rate_limit(delay):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay}]
    message = "You exceeded your current quota, please check your plan and billing details."
    return [{"error": {"code": 429, "message": message, "details": details}}]


@pytest.mark.parametrize(
    ("answer", "window"),
    [
        (fail(400, "Too much.", code="context_length_exceeded"), None),
        (fail(400, body=VLLM), 4096),
        (fail(400, "Try increasing it.", **LLAMA_CPP), 8192),
        (fail(400, "prompt is too long: 210000 tokens > 200000 maximum"), 200_000),
        (fail(400, "input length and `max_tokens` exceed context limit: 900 + 200 > 1000"), 1000),
        (fail(400, body=[{"error": {"code": 400, "message": GEMINI_OVERFLOW}}]), 3000),
        (fail(400, "Input is too long for requested model."), None),
        (fail(400, "This model's maximum prompt length is 3000 but the request has 9000."), 3000),
        (fail(400, "Prompt has 9000 tokens, too large for model with 3000 maximum context"), 3000),
        (fail(413, body="<h1>Request Entity Too Large</h1>"), None),
        (stream({"error": {"code": 500, **LLAMA_CPP}}), 8192),
    ],
)
def test_an_overflow_is_recognised_with_its_window(server, ask, protocol, answer, window):
    server.script(answer)
    with pytest.raises(ContextOverflow) as raised:
        ask(protocol)
    assert (raised.value.window, raised.value.retries) == (window, 0)


@pytest.mark.parametrize(
    ("answer", "sentence"),
    [
        (fail(429, code="insufficient_quota"), "used up"),
        (fail(429, "This request would exceed your account's monthly spend limit."), "used up"),
        (fail(400, "API key not valid.", details=[{"reason": "API_KEY_INVALID"}]), "MAIN_KEY"),
        (fail(402, "Insufficient Balance"), "used up"),
        (fail(400, "Your credit balance is too low."), "used up"),
        (fail(401), "MAIN_KEY is not set"),
        (fail(403), "MAIN_KEY is not set"),
        (stream({"error": {"code": 402, "message": "Add credits."}}), "Add credits"),
    ],
)
def test_a_spent_quota_or_a_bad_key_refuses_access(server, ask, protocol, answer, sentence):
    server.script(fail(500), answer)
    with pytest.raises(AccessRefused, match=sentence) as raised:
        ask(protocol, api_key_env="MAIN_KEY")
    assert raised.value.retries == 1


@pytest.mark.parametrize(
    ("answer", "advice"),
    [
        (fail(404, body={"error": "model 'm' not found"}), "has a model called 'm'"),
        (fail(500, "Conversation roles must alternate"), "strict_alternation = true"),
        (fail(400, "Use 'max_completion_tokens' instead."), "max_tokens_field"),
        (fail(400, "The `reasoning_content` must be passed back."), 'send_reasoning = "always"'),
        (fail(400, "Function tools are not supported. Please use /v1/responses."), '"responses"'),
        (fail(404, "This model is only supported in v1/responses."), 'protocol = "responses"'),
        (fail(400, "Encrypted content is not supported with this model."), '"never"'),
        (fail(400, "cache_control: Extra inputs are not permitted"), "prompt_cache = false"),
        (fail(400, "unknown variant `image_url`"), "vision = false"),
        (fail(400, "Provider returned error", metadata={"raw": "Bad schema"}), "Bad schema"),
        (fail(403, "Your input was flagged by moderation."), "flagged"),
    ],
)
def test_a_lasting_error_says_what_to_change_and_is_not_retried(server, ask, answer, advice):
    server.script(answer)
    with pytest.raises(ModelError, match=advice) as raised:
        ask()
    assert type(raised.value) is (PicturesRefused if "vision" in advice else ModelError)
    assert len(server.requests) == 1


def test_a_servers_message_is_quoted_on_one_short_printable_line(server, ask):
    server.script(fail(400, "Bad\n\x1b[31m\ud83d" + "x" * 5000))
    with pytest.raises(ModelError) as raised:
        ask()
    assert str(raised.value).isprintable()
    assert len(str(raised.value)) < 500


@pytest.mark.parametrize(
    "answer",
    [
        fail(429, body=gemini_rate_limit("0s"), retry_after=None),
        fail(429, "You exceeded your current quota of requests per minute."),
        fail(413, GROQ_RATE, code="rate_limit_exceeded"),
    ],
)
def test_a_limit_per_minute_is_retried_however_it_is_worded(server, ask, answer):
    server.script(answer)
    assert ask().retries == 1


def test_the_wait_is_read_from_the_body_when_no_header_states_it():
    connection = Connection("main", ModelSpec(model="m"))
    assert diagnose(connection, 429, json.dumps(gemini_rate_limit("37s")), {}).retry_after == 37


def test_a_request_that_no_minute_has_room_for_names_the_window_that_would_fit(server, ask):
    server.script(fail(413, GROQ_RATE))
    with pytest.raises(ModelError, match="context_window to 6000"):
        ask(retries=0)


@pytest.mark.parametrize(
    "answer",
    [
        fail(400, "messages.1.content.0: Invalid `signature` in `thinking` block"),
        fail(400, "`thinking` or `redacted_thinking` blocks in the message cannot be modified."),
        fail(400, "messages.1.content.0: Invalid `data` in `redacted_thinking` block"),
        fail(400, "It could not be decrypted.", code="invalid_encrypted_content"),
        fail(400, "Item 'fc_1' was provided without its required 'reasoning' item: 'rs_1'."),
        fail(404, "Item with id 'rs_1' not found. Items are not persisted."),
        fail(400, body=[{"error": {"code": 400, "message": "Corrupted thought signature."}}]),
    ],
)
def test_refused_signatures_are_recognised(server, ask, protocol, answer):
    server.script(answer)
    with pytest.raises(SealsRefused):
        ask(protocol)


@pytest.mark.parametrize(
    ("answer", "is_outage", "is_unexplained"),
    [
        (fail(503), True, False),
        (fail(429), True, False),
        (fail(429, code="insufficient_quota"), True, False),
        (fail(401), False, False),
        (fail(400, "Nein."), False, True),
        (fail(413, "Nein."), False, True),
        (fail(400, "prompt is too long"), False, False),
        (fail(400, "Conversation roles must alternate"), False, False),
        (fail(422, "Nein."), False, False),
    ],
)
def test_an_error_says_whether_another_model_or_a_smaller_request_might_do(
    server, ask, answer, is_outage, is_unexplained
):
    server.script(answer, answer)
    with pytest.raises(ModelError) as raised:
        ask(retries=1)
    assert (raised.value.is_outage, raised.value.is_unexplained) == (is_outage, is_unexplained)


def test_running_out_of_time_is_an_outage(ask):
    with pytest.raises(ModelError) as raised:
        ask(timeout=1e-9)
    assert raised.value.is_outage
