"""A model's table is checked when it is read, and prices its calls."""

import datetime

import pytest
from pydantic import ValidationError

from sessions_app.llm.cost import cost_of
from sessions_app.llm.spec import Connection, ModelSpec
from sessions_app.messages import Usage


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"modle": "m"}, "Extra inputs"),
        ({"base_url": "localhost:8080"}, "http or https"),
        ({"base_url": "http://localhost:port"}, "Port"),
        ({"base_url": "http://me:secret@localhost"}, "no password"),
        ({"base_url": "http://localhost?api-version=1&key=x"}, "other than api-version"),
        ({"provider": "acme"}, "'azure'"),
        ({"protocol": "responses", "extra_body": {"store": True}}, "cannot set store"),
        ({"api_key_env": "sk-" + "a1" * 20}, "not the key itself"),
        ({"headers": {"Authorization": "Bearer x"}}, "is set from api_key"),
        ({"headers": {"X-Title": "a\r\nb"}}, "one line"),
        ({"extra_body": {"messages": []}}, "cannot set messages"),
        ({"extra_body": {"day": datetime.date(2027, 1, 1)}}, "only JSON"),
        ({"context_window": 2000, "max_output_tokens": 2000}, "less than context_window"),
        ({"timeout": "soon"}, "Expected a duration"),
        ({"timeout": 0}, "greater than 0"),
    ],
)
def test_a_mistake_is_named(fields, complaint):
    with pytest.raises(ValidationError, match=complaint):
        ModelSpec(model="m", **fields)


@pytest.mark.parametrize(
    ("fields", "room"),
    [
        ({}, 4096),
        ({"protocol": "anthropic"}, 8192),
        ({"context_window": 2000}, 500),
        ({"context_window": 2000, "max_output_tokens": 900}, 900),
        ({"extra_body": {"max_tokens": 64}}, 64),
        ({"protocol": "responses", "extra_body": {"max_output_tokens": 64}}, 64),
        ({"extra_body": {"max_output_tokens": 64, "store": True, "input": 1}}, 4096),
    ],
)
def test_room_for_the_reply_fits_the_window(fields, room):
    assert ModelSpec(model="m", **fields).reply_tokens == room


@pytest.mark.parametrize(
    ("protocol", "written", "url"),
    [
        ("openai", None, "https://api.openai.com/v1"),
        ("openai", "http://localhost/v1/chat/completions", "http://localhost/v1"),
        ("responses", "https://a.openai.azure.com/", "https://a.openai.azure.com/openai/v1"),
        ("anthropic", "http://localhost/v1/", "http://localhost"),
    ],
)
def test_an_address_works_as_people_write_it(protocol, written, url):
    assert ModelSpec(model="m", protocol=protocol, base_url=written).url == url


def test_a_spec_survives_being_stored():
    spec = ModelSpec(model="m", timeout="2m", prices={"input": 1, "output": 2})
    assert ModelSpec.model_validate_json(spec.model_dump_json()) == spec
    assert spec.timeout == 120


def test_a_connection_does_not_show_its_key():
    assert "hidden" not in repr(Connection("main", ModelSpec(model="m"), "hidden"))


def test_own_prices_come_first_and_count_cached_tokens_apart():
    spec = ModelSpec(model="gpt-4o", prices={"input": 2, "output": 10, "cache_read": 1})
    usage = Usage(input=1_000_000, output=100_000, cache_read=500_000, cache_write=100_000)
    assert cost_of(spec, usage, billed=99) == pytest.approx(0.8 + 0.5 + 0.2 + 1)


@pytest.mark.parametrize(
    ("fields", "known"),
    [
        ({"model": "gpt-4o"}, True),
        ({"model": "claude-sonnet-4-5", "protocol": "anthropic"}, True),
        ({"model": "deepseek-chat", "base_url": "https://api.deepseek.com"}, True),
        ({"model": "gpt-4o", "base_url": "http://localhost:4000/v1"}, True),
        ({"model": "deepseek-chat", "base_url": "http://gpu-box:8000/v1"}, False),
        ({"model": "unheard-of"}, False),
    ],
)
def test_published_prices_apply_only_to_a_model_that_is_paid_for(fields, known):
    cost = cost_of(ModelSpec(**fields), Usage(input=1000, output=100, cache_read=500))
    assert 0 < cost < 0.1 if known else cost is None


@pytest.mark.parametrize(
    ("model", "window", "limit"),
    [
        ("claude-opus-5", None, 32_000),
        ("claude-opus-5", 16_000, 4000),
        ("claude-sonnet-4-5", None, 8192),
        ("claude-3-5-haiku-latest", None, 8192),
    ],
)
def test_a_claude_that_thinks_unasked_gets_room_to(model, window, limit):
    spec = ModelSpec(protocol="anthropic", model=model, context_window=window)
    assert spec.profile("main").max_output_tokens == limit


@pytest.mark.parametrize(
    ("address", "provider"),
    [
        ("https://a.openai.azure.com", "azure"),
        ("https://a.cognitiveservices.azure.com/openai/v1", "azure"),
        ("https://a.services.ai.azure.com/openai/v1", "azure"),
        ("https://proxy.example/openai?api-version=preview", "azure"),
        ("https://generativelanguage.googleapis.com/v1beta/openai/", "gemini"),
        ("https://api.mistral.ai/v1", "mistral"),
        ("https://openrouter.ai/api/v1", "openrouter"),
        ("http://gpu-box:11434/v1", "ollama"),
        ("http://gpu-box:8000/v1", ""),
    ],
)
def test_an_address_reveals_its_provider(address, provider):
    assert ModelSpec(model="m", base_url=address).served_by.name == provider
