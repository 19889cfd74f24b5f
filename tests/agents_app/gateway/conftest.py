"""An external agent, and clients that reach it through the real ASGI application."""

import asyncio
from functools import partial

import httpx2
import pytest

from agents_app.models import Agent
from harness_site.asgi import application
from sessions_app.access.tokens import create_token
from sessions_app.log.read import find_session
from sessions_app.models import Role
from tests.agents_app.gateway.sdks import Chat, Messages, Responses
from tests.agents_app.gateway.streams import PATHS
from tests.support.agents import apply_text
from tests.support.model_dialects import DIALECTS

PATH = "/gateway/support/v1"


class Gateway:
    def __init__(self, model, runner):
        self.model = model
        self.runner = runner
        self.define()
        self.token = create_token("client", Role.AGENT, "support")
        transport = httpx2.ASGITransport(application)
        self.http = httpx2.AsyncClient(transport=transport, base_url="http://testserver")

    def define(self, extra="", model_extra="", name="support"):
        apply_text(f"""
            [models.main]
            base_url = "{self.model.url}/v1"
            model = "scripted"
            {model_extra}
            [agents.{name}]
            model = "main"
            external = true
            {extra}
        """)
        return Agent.objects.get(name=name)

    def request(self, method="POST", path=f"{PATH}/chat/completions", headers=(), **options):
        headers = {"authorization": f"Bearer {self.token}"} | dict(headers)
        return self.http.request(method, path, headers=headers, **options)

    def send(self, *arguments, **options):
        return self.runner.run(self.request(*arguments, **options))

    def ask(self, messages, *, session=None, headers=(), **parameters):
        named = {"x-harness-session": session} if session else {}
        body = {"model": "any", "messages": messages, **parameters}
        return self.send(json=body, headers=named | dict(headers))

    def post(self, protocol, body, *, session="s", headers=()):
        """Send any body in any protocol."""
        named = {"x-harness-session": session} if session else {}
        return self.send(path=PATH + PATHS[protocol], json=body, headers=named | dict(headers))

    def customer(self, system="Be kind.", **options):
        return Customer(self, [{"role": "system", "content": system}], options)

    @property
    def forwarded(self):
        return self.model.requests[-1]["messages"]


class Customer:
    """A client that keeps its own history, and sends all of it each time."""

    def __init__(self, gateway, history, options):
        self.gateway, self.history, self.options = gateway, history, options

    def say(self, text, *answers):
        self.history.append({"role": "user", "content": text})
        return self.send(*answers)

    def give_results(self, *answers):
        for call in self.history[-1]["tool_calls"]:
            self.history.append({"role": "tool", "tool_call_id": call["id"], "content": "found"})
        return self.send(*answers)

    def send(self, *answers, **options):
        self.gateway.model.script(*answers)
        response = self.gateway.ask(self.history, **self.options | options)
        if "x-harness-session" in response.headers:
            self.session = find_session(response.headers["x-harness-session"])
        if response.is_success:
            self.history.append(response.json()["choices"][0]["message"])
        return response


@pytest.fixture(scope="module")
def runner():
    with asyncio.Runner() as runner:
        yield runner


@pytest.fixture
def gateway(db, model, runner):
    return Gateway(model, runner)


@pytest.fixture
def lenient(monkeypatch):
    """A server that takes what providers take and the console itself never sends."""
    for dialect in DIALECTS.values():
        monkeypatch.setattr(dialect, "violations", lambda body: [])


@pytest.fixture(params=[Chat, Messages, Responses], ids=lambda kind: kind.protocol)
def sdk(request, gateway):
    """A streaming client of an agent that has no rules until `sdk.define` gives it some."""
    client = request.param(gateway)
    client.define = partial(gateway.define, model_extra=f'protocol = "{client.protocol}"')
    client.define()
    return client
