"""A model server, and a short way to put one question to it."""

import pytest

from sessions_app.llm.client import complete
from sessions_app.llm.spec import Connection, ModelSpec
from sessions_app.messages import Message, Request, ToolSpec
from tests.support.model_server import ModelServer


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server
    assert server.violations == []


@pytest.fixture(params=["openai", "responses", "anthropic"])
def protocol(request):
    return request.param


@pytest.fixture
def ask(server):
    def ask(protocol="openai", *, history=(), key="", on_progress=None, **spec):
        defaults = {"protocol": protocol, "base_url": server.url + "/v1", "model": "m"}
        connection = Connection("main", ModelSpec(**defaults | spec), key)
        messages = (Message("user", "Weather in Oslo?"), *history)
        request = Request(connection.profile, "Be brief.", messages, (ToolSpec(name="weather"),))
        return complete(connection, request, on_progress)

    return ask
