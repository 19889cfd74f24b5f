"""Pins every word that a model reads, since `harness verify` rebuilds past requests from them.

To change a prompt, register a new version beside the old one, and add its words to the golden
file. Never edit or remove what is there.
"""

import ast
import inspect
import json
import textwrap
from importlib import import_module
from pathlib import Path

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command

from harness_site.cli import APPS
from sessions_app.context import rebuild
from sessions_app.context.model_calls import call_model
from sessions_app.llm.protocols import PROTOCOLS
from sessions_app.llm.spec import Connection, ModelSpec
from sessions_app.log.append import append
from sessions_app.log.registry import PAYLOAD_TYPES, Payload
from sessions_app.messages import Message, Request

GOLDEN = Path(__file__).parent / "golden"
# Besides the modules of rebuilders and protocols, these put words into requests.
WORDY_MODULES = (
    "agents_app.gateway.render",
    "agents_app.gateway.shapes",
    "sessions_app.context.derive",
    "sessions_app.context.entries",
    "sessions_app.context.projection",
    "sessions_app.context.transcript",
    "sessions_app.context.turns",
    "sessions_app.llm.schemas",
    "sessions_app.llm.turns",
)


def golden(name):
    return json.loads((GOLDEN / name).read_text(encoding="utf-8"))


def phrases_in(node):
    """Each string of several words, other than docstrings and what is raised."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        if " " in node.value and any(map(str.isalpha, node.value)):
            yield node.value
    elif not isinstance(node, ast.Raise):
        for child in ast.iter_child_nodes(node):
            if not (isinstance(node, ast.Expr) and isinstance(child, ast.Constant)):
                yield from phrases_in(child)


def phrases():
    builders = (*rebuild.REBUILDERS.values(), *(each.body for each in PROTOCOLS.values()))
    modules = {*WORDY_MODULES, *(function.__module__ for function in builders)}
    sources = (inspect.getsource(import_module(name)) for name in modules)
    return {each for source in sources for each in phrases_in(ast.parse(source))}


def noted_types():
    own = (each for each in PAYLOAD_TYPES.values() if each.__module__.startswith(APPS))
    return [each for each in own if each.note is not Payload.note]


def test_the_phrases_that_requests_are_built_from_are_those_pinned():
    assert phrases() == set(golden("phrases.json"))


def test_each_note_reads_as_it_always_has():
    for event_type, payload, note in golden("notes.json"):
        assert PAYLOAD_TYPES[event_type].model_validate(payload).note() == note


def test_every_note_and_each_of_its_phrases_is_pinned():
    for each in noted_types():
        pinned = [note or "" for name, _, note in golden("notes.json") if name == each.event_type]
        source = ast.parse(textwrap.dedent(inspect.getsource(each.note)))

        assert pinned, each.event_type
        assert [p for p in phrases_in(source) if not any(p in note for note in pinned)] == []


def test_calls_made_with_two_versions_of_a_prompt_both_verify(session, model, monkeypatch, capsys):
    monkeypatch.setattr(rebuild, "REBUILDERS", dict(rebuild.REBUILDERS))
    connection = Connection("main", ModelSpec(base_url=f"{model.url}/v1", model="scripted"))
    for version, prompt in enumerate(["Name it.", "Give it a short name."], 1):
        request = Request(connection.profile, prompt, (Message("user", "A fleet."),))
        rebuild.rebuilder("title", version)(lambda session, call, request=request: request)
        facts = {"purpose": "title", "version": version, "built_at": 0, "estimate": 9}
        append(session, call_model(connection, request, **facts).draft())

    call_command("verify", session.name)

    assert "2 requests rebuilt exactly" in capsys.readouterr().out
    assert len({request["messages"][0]["content"] for request in model.requests}) == 2


def test_a_version_cannot_be_registered_twice():
    with pytest.raises(ImproperlyConfigured):
        rebuild.rebuilder("summary", 1)(lambda session, call: {})
