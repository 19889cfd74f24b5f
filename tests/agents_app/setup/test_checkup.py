"""The Test button, against a server that imitates what each provider is known to answer."""

import pytest

from agents_app.setup import checkup
from sessions_app.models import ModelConnection
from tests.support.model_server import call, fail, say

WORKS = (call("get_weather", city="Oslo"), say("Sleet, and 17 degrees."))
KEY = "sk-test-7f3a9c1d5e"


@pytest.fixture
def check(api, model):
    def check(**settings):
        table = {"base_url": f"{model.url}/v1", "model": "m"} | settings
        report = api.post("/models/new/test", {"settings": table})
        return report | {
            each["check"]: (each["result"], each["text"]) for each in report["findings"]
        }

    return check


def listing(**fields):
    return {"/v1/models": {"data": [{"id": "other", "max_model_len": 999}, {"id": "m", **fields}]}}


@pytest.mark.parametrize(
    "documents",
    [
        listing(max_model_len=32768),
        listing(context_length=32768, top_provider={"context_length": 8000}),
        listing(meta={"n_ctx": 32768, "n_ctx_train": 262144}),
        listing(meta={"n_ctx_train": 262144})
        | {"/props": {"default_generation_settings": {"n_ctx": 32768}}},
        listing() | {"/api/ps": {"models": [{"name": "m:latest", "context_length": 32768}]}},
        listing() | {"/api/v0/models": {"data": [{"id": "m", "loaded_context_length": 32768}]}},
    ],
    ids=["vLLM", "OpenRouter", "llama.cpp", "older llama.cpp", "Ollama", "LM Studio"],
)
def test_the_window_is_read_from_where_each_server_states_it(check, model, documents):
    model.documents = documents
    model.script(*WORKS)
    report = check()
    assert report["context_window"] == 32768 and len(model.requests) == 2
    assert [finding["result"] for finding in report["findings"]] == ["passed"] * 3
    assert not ModelConnection.objects.exists()


def test_anthropic_is_asked_in_its_own_way(check, model):
    model.documents = listing(max_input_tokens=200_000)
    model.script(*WORKS)
    assert check(protocol="anthropic", api_key=KEY)["context_window"] == 200_000
    assert model.fetched[0][1]["x-api-key"] == KEY


def test_a_server_that_cuts_a_prompt_in_silence_is_caught(check, model):
    model.script(*WORKS, say("OK", usage=4096))
    report = check(context_window=32768)
    assert report["context_window"] == 4096
    assert report["Context window"][0] == "warning"
    assert "read 4,096, with no error. That is less than the 32,768" in report["Context window"][1]


def test_a_window_is_learnt_from_a_refusal_and_never_guessed(check, model):
    model.script(*WORKS, say("OK"))
    report = check()
    assert report["context_window"] is None and report["tokens"] < 10_000
    model.window = 3000
    model.script(*WORKS)
    assert check()["context_window"] == 3000


@pytest.mark.parametrize(
    ("answers", "check_name", "words"),
    [
        ([fail(401, f"Bad key {KEY}")], "Connection", "was refused"),
        ([fail(404, "model 'm' not found")], "Connection", "has a model called 'm'"),
        ([fail(503, "Loading")], "Connection", "answered 503: Loading"),
        ([fail(400, "m does not support tools")], "Tool calling", "trained to call tools"),
        ([say("", finish="refusal")], "Tool calling", "refused or filtered"),
        ([say("It is sunny.")], "Tool calling", "wrote “It is sunny.” instead"),
        ([call("get_weather", town="Oslo")], "Tool calling", "does not fit the tool"),
        ([WORKS[0], fail(500, "roles must alternate")], "Tool calling", "strict_alternation"),
    ],
)
def test_a_failure_says_what_to_do(check, model, answers, check_name, words):
    model.script(*answers)
    report = check(api_key=KEY)
    assert report[check_name][0] == "failed" and words in report[check_name][1]
    assert KEY not in str(report)


def test_a_server_that_never_answers_is_given_up_on(check, model, monkeypatch):
    monkeypatch.setattr(checkup, "MAX_SECONDS", 0.2)
    model.script(say("Never finished. " * 9).pausing(lambda sent: model.hung_up.wait(1)))
    assert "may still be loading" in check()["Connection"][1]


def test_the_servers_list_leaves_out_what_cannot_chat_and_explains_its_absence(api, model):
    def offered(url, expect=200):
        return api.post("/models/new/offered", {"settings": {"base_url": url}}, expect)

    rows = [{"id": "b"}, {"id": "nomic-embed-text"}, {"id": 3}, "junk", {"id": "a"}]
    model.documents = {"/v1/models": {"data": rows}, "/page/models": "<html>"}
    assert offered(f"{model.url}/v1") == {"models": ["a", "b"]}
    assert "usually ends in /v1" in offered(model.url, 422)["detail"]
    assert "is not JSON" in offered(f"{model.url}/page", 422)["detail"]
    model.documents = {"/v1/models": (401, {"error": "No key"})}
    assert "An API key is needed" in offered(f"{model.url}/v1", 422)["detail"]


@pytest.mark.parametrize(
    ("provider", "row"),
    [
        ("groq", {"id": "m", "context_window": 32768}),
        ("mistral", {"id": "m", "max_context_length": 32768}),
        ("gemini", {"id": "models/m", "context_length": 32768}),
    ],
)
def test_a_hosted_providers_list_is_read_in_its_own_terms(check, model, provider, row):
    model.documents = {"/v1/models": {"data": [row]}}
    model.script(*WORKS)
    assert check(provider=provider)["context_window"] == 32768
