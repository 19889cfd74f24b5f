"""Each provider's way of saying no becomes the right exception, with advice."""

import pytest

from sessions_app.errors import ModelError
from sessions_app.llm.errors import AccessRefused, ContextOverflow, PicturesRefused
from tests.support.model_server import fail, stream

VLLM = {"object": "error", "message": "This model's maximum context length is 4096 tokens."}
LLAMA_CPP = {"type": "exceed_context_size_error", "n_prompt_tokens": 9000, "n_ctx": 8192}


@pytest.mark.parametrize(
    ("answer", "window"),
    [
        (fail(400, "Too much.", code="context_length_exceeded"), None),
        (fail(400, body=VLLM), 4096),
        (fail(400, "Try increasing it.", **LLAMA_CPP), 8192),
        (fail(400, "prompt is too long: 210000 tokens > 200000 maximum"), 200_000),
        (fail(400, "input length and `max_tokens` exceed context limit: 900 + 200 > 1000"), 1000),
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
