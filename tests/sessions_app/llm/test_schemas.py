"""A tool's schema is sent in a form that providers take, and that allows all that it allowed."""

import json

import pytest
from jsonschema import Draft202012Validator

from sessions_app.llm.client import request_body
from sessions_app.llm.schemas import portable
from sessions_app.llm.spec import ModelSpec
from sessions_app.messages import Call, Message, ModelProfile, Request, ToolSpec

TEXT, NUMBER = {"type": "string"}, {"type": "number"}
BY_ID = {"properties": {"kind": {"const": "id"}, "id": NUMBER}, "required": ["kind", "id"]}
BY_NAME = {"properties": {"kind": {"const": "name"}, "name": TEXT}, "required": ["kind", "name"]}


@pytest.mark.parametrize("key", ["anyOf", "oneOf"])
def test_alternatives_become_one_object_that_takes_each(key):
    sent = portable(
        {key: [BY_ID, {"$ref": "#/$defs/n"}], "$defs": {"n": BY_NAME}}, inline_refs=True
    )
    assert sent.keys() == {"properties", "required"} and sent["required"] == ["kind"]
    takes = Draft202012Validator(sent).is_valid
    assert takes({"kind": "id", "id": 1}) and takes({"kind": "name", "name": "a"})
    assert not takes({"kind": "other"})


def test_every_part_of_an_intersection_is_required():
    parts = [{"properties": {name: TEXT}, "required": [name]} for name in "ab"]
    sent = portable({"allOf": parts}, inline_refs=False)
    assert sent == {"properties": {"a": TEXT, "b": TEXT}, "required": ["a", "b"]}


def test_a_pattern_that_may_be_refused_moves_to_the_description_and_nothing_else_does():
    others = {"pattern": TEXT | {"pattern": "^a+$"}, "rule": {"default": {"pattern": r"\p{L}"}}}
    schema = {"properties": others | {"names": {"items": TEXT | {"pattern": r"^\p{L}+$"}}}}
    sent = portable(schema, inline_refs=False)["properties"]
    assert sent.pop("names")["items"] == TEXT | {"description": r"Must match the pattern ^\p{L}+$"}
    assert sent == others


def test_references_that_loop_double_or_lead_nowhere_are_inlined_within_a_limit():
    def fan(level):
        return {"properties": {name: {"$ref": f"#/$defs/{level + 1}"} for name in "abcdef"}}

    definitions = {str(level): fan(level) for level in range(40)}
    odd = {"self": {"$ref": "#"}, "far": {"$ref": "http://example.com/x"}}
    schema = {"$defs": definitions, "properties": odd | fan(0)["properties"]}
    sent = json.dumps(portable(schema, inline_refs=True))
    assert "$ref" not in sent and len(sent) < 50_000


def test_a_profile_from_an_older_log_still_gives_the_older_request():
    profile = ModelProfile(name="main", protocol="openai", model="gemini-3-pro")
    asked = Message("assistant", calls=(Call("call_1", "find", {}),))
    messages = (Message("user", "Go."), asked, Message("tool", "Done.", call_id="call_1"))
    tool = ToolSpec(name="find", parameters={"anyOf": [BY_ID]})
    body = request_body(Request(profile, "", messages, (tool,)))
    assert "anyOf" in body["tools"][0]["function"]["parameters"] and "stream_options" in body
    assert body["messages"][1]["tool_calls"][0].keys() == {"id", "type", "function"}
    assert body["messages"][2]["tool_call_id"] == "call_1"


def test_call_ids_that_end_alike_stay_apart_at_nine_characters():
    ids = ["a_123456789", "b_123456789", "123456789", "-"]
    asked = Message("assistant", calls=tuple(Call(each, "find", {}) for each in ids))
    results = (Message("tool", each, call_id=each) for each in ids)
    request = Request(ModelSpec(model="m").profile("main"), "", (asked, *results))
    _, reply, *answers = request_body(request)["messages"]
    sent = [call["id"] for call in reply["tool_calls"]]
    assert len(set(sent)) == 4 and all(len(each) == 9 and each.isalnum() for each in sent)
    assert [answer["tool_call_id"] for answer in answers] == sent
