"""The official SDKs, in each protocol, streaming or not, as clients that keep their own history."""

import asyncio
import json
from dataclasses import dataclass, field
from itertools import pairwise

import anthropic
import openai
import pytest

from agents_app.gateway.client import in_thread
from agents_app.models import HeldRequest
from agents_app.oversight.approvals import decide, pending
from sessions_app.context.rebuild import rebuild
from sessions_app.llm.writer import WAITING
from sessions_app.log.read import find_session
from tests.support.agents import OPERATOR, events, types
from tests.support.model_server import call

SCHEMA = {"type": "object", "properties": {"table": {"type": "string"}}}
TOOL_NAMES = ("drop_table", "count_rows")
ASK = 'rules = [{ tool = "drop_table", then = "ask", reason = "It cannot be undone." }]'
DENY = 'rules = [{ tool = "drop_table", then = "deny", reason = "Never." }]'
DROP, COUNT = call("drop_table", table="customers"), call("count_rows", table="customers")


@dataclass
class Sdk:
    gateway: object
    streams: bool = True
    name: str = "s"
    history: list = field(default_factory=list)
    headers: dict = field(default_factory=dict)
    user: str = ""
    text: str = ""
    calls: list = field(default_factory=list)
    """Of the latest reply: (id, name, arguments)."""

    @property
    def session(self):
        return find_session(self.name)

    def connect(self, kind, ending=""):
        return kind(
            base_url=f"http://testserver/gateway/support{ending}",
            api_key=self.gateway.token,
            http_client=self.gateway.http,
            max_retries=0,
            default_headers=self.headers | ({"X-Harness-Session": self.name} if self.name else {}),
        )

    def say(self, text, *answers, meanwhile=()):
        self.history.append({"role": "user", "content": text})
        return self.send(*answers, meanwhile=meanwhile)

    def give_results(self, *answers, meanwhile=()):
        self.history += self.results([call_id for call_id, *_ in self.calls])
        return self.send(*answers, meanwhile=meanwhile)

    def send(self, *answers, meanwhile=()):
        """`meanwhile` are coroutine functions, each given the request's task, and run in order."""
        self.gateway.model.script(*answers)

        async def both():
            asking = asyncio.create_task(self.ask())
            for act in meanwhile:
                await act(asking)
            await asyncio.wait([asking])
            return None if asking.cancelled() else asking.result()

        self.gateway.runner.run(asyncio.wait_for(both(), 60))
        return [(name, arguments) for _, name, arguments in self.calls]


class Chat(Sdk):
    protocol = "openai"

    async def ask(self):
        api = self.connect(openai.AsyncOpenAI, "/v1").chat.completions
        tools = [
            {"type": "function", "function": {"name": name, "parameters": SCHEMA}}
            for name in TOOL_NAMES
        ]
        request = {"model": "scripted", "messages": self.history, "tools": tools}
        request |= {"user": self.user} if self.user else {}
        if self.streams:
            async with api.stream(**request) as stream:
                reply = await stream.get_final_completion()
        else:
            reply = await api.create(**request)
        message = reply.choices[0].message
        self.text = message.content or ""
        made = [(each.id, each.function) for each in message.tool_calls or ()]
        self.calls = [(key, it.name, json.loads(it.arguments)) for key, it in made]
        self.history.append(message.to_dict())

    def results(self, ids):
        return [{"role": "tool", "tool_call_id": each, "content": "Done."} for each in ids]


class Messages(Sdk):
    protocol = "anthropic"
    options = {}

    async def ask(self):
        api = self.connect(anthropic.AsyncAnthropic).messages
        tools = [{"name": name, "input_schema": SCHEMA} for name in TOOL_NAMES]
        request = {"model": "scripted", "messages": self.history, "tools": tools}
        request |= {"max_tokens": 100, "system": "Look after the database.", **self.options}
        request |= {"metadata": {"user_id": self.user}} if self.user else {}
        if self.streams:
            async with api.stream(**request) as stream:
                reply = await stream.get_final_message()
        else:
            reply = await api.create(**request)
        self.text = "".join(block.text for block in reply.content if block.type == "text")
        self.calls = [(b.id, b.name, b.input) for b in reply.content if b.type == "tool_use"]
        content = [block.model_dump(exclude_none=True) for block in reply.content]
        self.history.append({"role": "assistant", "content": content})

    def results(self, ids):
        blocks = [{"type": "tool_result", "tool_use_id": each, "content": "Done."} for each in ids]
        return [{"role": "user", "content": blocks}]


class Responses(Sdk):
    protocol = "responses"
    options = {"store": False, "include": ["reasoning.encrypted_content"]}

    async def ask(self):
        api = self.connect(openai.AsyncOpenAI, "/v1").responses
        tools = [{"type": "function", "name": name, "parameters": SCHEMA} for name in TOOL_NAMES]
        request = {"model": "scripted", "input": self.history, "tools": tools, **self.options}
        request["instructions"] = "Look after the database."
        request |= {"user": self.user} if self.user else {}
        if self.streams:
            async with api.stream(**request) as stream:
                self.reply = await stream.get_final_response()
        else:
            self.reply = await api.create(**request)
        self.text, output = self.reply.output_text, self.reply.output
        made = [item for item in output if item.type == "function_call"]
        self.calls = [(item.call_id, item.name, json.loads(item.arguments)) for item in made]
        self.history += [item.model_dump(exclude_none=True) for item in output]

    def results(self, ids):
        return [
            {"type": "function_call_output", "call_id": each, "output": "Done."} for each in ids
        ]


in_any_protocol = pytest.mark.parametrize("sdk", [Messages], indirect=True, ids=["anthropic"])
"""For behaviour that does not depend on the protocol."""


def history(request):
    return request.get("messages") or request["input"]


def assert_sound(sdk, model):
    """The model's history only grew, the log rebuilds it, and nothing is there twice."""
    sent = [json.dumps(history(request)) for request in model.requests]
    for earlier, later in pairwise(model.requests):
        assert history(later)[: len(history(earlier))] == history(earlier)
    assert not any(WAITING in each for each in sent)
    rebuilt = [rebuild(sdk.session, event.body) for event in events(sdk.session, "MODEL_CALL")]
    assert [each.body for each in rebuilt if each.verdict == "matches"] == model.requests
    assert "SYSTEM_ACTION" not in types(sdk.session)
    ids = [event.body.call_id for event in events(sdk.session, "TOOL_CALL")]
    assert len(ids) == len(set(ids))


def held():
    return HeldRequest.objects.first()


async def until(look, asking=None):
    """Return what `look` finds, once it finds something. The time-out keeps a failure finite."""
    async with asyncio.timeout(60):
        while not (found := await in_thread(look)):
            assert not (asking and asking.done()), asking.result() or "The request was not held."
            await asyncio.sleep(0.01)
    return found


def doing(act, when=lambda: pending().first()):
    async def once_it_is_held(asking):
        await in_thread(act, await until(when, asking))

    return once_it_is_held


def deciding(choice, **details):
    return doing(lambda approval: decide(approval, choice, actor=OPERATOR, **details))


async def hanging_up(asking):
    await until(lambda: HeldRequest.objects.exclude(lease_until=None).exists(), asking)
    asking.cancel()
    await until(lambda: HeldRequest.objects.filter(lease_until=None).exists())
