import asyncio
import json
import sys
import threading
from datetime import date
from enum import Enum

import pytest
from pydantic import BaseModel

from agents_app.oversight.approvals import pending
from sessions_app.errors import Invalid
from tests.agents_app.tools.runs import offered, result_of
from tests.support.agents import make_agent, said

pytestmark = pytest.mark.usefixtures("db")

released, cancelled = threading.Event(), threading.Event()


class Size(Enum):
    SMALL = "small"


class Disk(BaseModel):
    gigabytes: int


def order(title: str, size: Size, disk: Disk, due: date, count: int = 1):
    """Order a machine."""
    return {"title": title, "size": size.name, "disk": disk.gigabytes * count, "day": due.day}


async def echo(**arguments):
    await asyncio.sleep(0)
    return arguments


def give(what):
    return {
        "nothing": None,
        "odd": {"day": date(2027, 1, 2), "load": float("nan"), "set": {1}},
        "half": "a\ud800",
        "binary": b"\xff",
        "long": "é" * 51,
    }[what]


def misbehave(how):
    if how == "exit":
        sys.exit(2)
    raise TimeoutError("The disk is slow.")


def hang():
    released.wait()


async def hang_politely():
    try:
        await asyncio.sleep(600)
    finally:
        cancelled.set()


def opaque(lock: threading.Event | None = None, /):
    return "Ran."


def tool(function, keys=""):
    return f'[[agents.fleet.tools]]\nname = "it"\npython = "{__name__}:{function}"\n{keys}'


def test_a_signature_gives_the_schema_and_the_function_gets_its_own_types(model):
    agent = make_agent(model, tool("order"))
    arguments = {"title": "a", "size": "small", "disk": {"gigabytes": 4}, "due": "2027-01-02"}

    result = result_of(agent, model, "it", **arguments, count=2)

    assert json.loads(result.text) == {"title": "a", "size": "SMALL", "disk": 8, "day": 2}
    spec = offered(model)["it"]
    assert spec["description"] == "Order a machine."
    assert spec["parameters"]["required"] == ["title", "size", "disk", "due"]
    assert result_of(agent, model, "it", **arguments | {"size": "vast"}).outcome == "refused"
    assert "valid date" in result_of(agent, model, "it", **arguments | {"due": "soon"}).text


def test_a_signature_that_gives_no_schema_needs_parameters(model):
    with pytest.raises(Invalid, match=r"tools\[0\].python: .* add `parameters`"):
        make_agent(model, tool("opaque"))
    agent = make_agent(model, tool("opaque", "parameters = {}"))
    assert result_of(agent, model, "it").text == "Ran."


@pytest.mark.parametrize(("name", "cause"), [("gone", "Cannot import"), ("released", "not a func")])
def test_apply_names_a_function_that_is_not_there(model, name, cause):
    with pytest.raises(Invalid, match=cause):
        make_agent(model, tool(name))


def test_a_module_is_found_in_the_agents_folders(model, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "beside_the_file.py").write_text("def greet(): return 'Hello.'")
    table = tool("greet").replace(__name__, "beside_the_file")
    agent = make_agent(model, f'folders = ["{tmp_path}"]\n{table}')

    assert result_of(agent, model, "it").text == "Hello."


def test_an_async_function_is_awaited_and_its_answer_selected_from(model):
    agent = make_agent(model, tool("echo", 'select = "a"'))

    assert result_of(agent, model, "it", a=1, b=2).text == '{"a":1,"b":2}'
    assert said(model.requests[-1], "tool") == ["1"]


@pytest.mark.parametrize(
    ("what", "text"),
    [
        ("nothing", "null"),
        ("odd", '{"day":"2027-01-02","load":"NaN","set":[1]}'),
        ("half", "a\ufffd"),
        ("binary", "The tool ran, but its answer is not JSON"),
        ("long", "The tool ran, but its answer was over the limit of 100 bytes."),
    ],
)
def test_whatever_a_function_returns_becomes_text(model, what, text):
    agent = make_agent(model, tool("give", "max_bytes = 100"))
    assert result_of(agent, model, "it", what=what).text.startswith(text)


@pytest.mark.parametrize(
    ("how", "text"), [("exit", "SystemExit: 2"), ("raise", "TimeoutError: The disk is slow.")]
)
def test_an_exception_is_an_error_result(model, how, text):
    result = result_of(make_agent(model, tool("misbehave")), model, "it", how=how)
    assert (result.text, result.is_error, result.outcome) == (text, True, None)


def test_a_write_that_hangs_is_left_behind_and_not_repeated(model):
    agent = make_agent(model, tool("hang", 'timeout = "100ms"'))
    try:
        assert result_of(agent, model, "it").outcome == "unknown"
        assert "must settle it first" in result_of(agent, model, "it").text
        assert pending().count() == 1
    finally:
        released.set()


def test_a_coroutine_that_hangs_is_cancelled(model):
    agent = make_agent(model, tool("hang_politely", 'timeout = "1s"\neffect = "read"'))

    assert result_of(agent, model, "it").text == "No answer within 1s."
    assert cancelled.wait(30)


def test_keep_keys_lets_a_value_reach_the_model(model):
    value = "hunter2-" * 3
    agent = make_agent(model, tool("echo"))
    assert value not in result_of(agent, model, "it", password=value).text

    agent = make_agent(model, tool("echo", 'keep_keys = ["password"]'))
    assert json.loads(result_of(agent, model, "it", password=value).text) == {"password": value}
