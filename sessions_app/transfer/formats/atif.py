"""The Agent Trajectory Interchange Format, which Harbor and others write."""

from collections import Counter
from collections.abc import Iterator

from sessions_app.log.payloads import Observation
from sessions_app.log.registry import Payload
from sessions_app.transfer.formats import chat
from sessions_app.transfer.formats.transcript import (
    Content,
    Message,
    Reading,
    Transcript,
    expecting,
    model_call,
    picked,
    time_of,
)
from sessions_app.transfer.json_file import JsonValue, items_of
from sessions_app.values import JsonObject

_ERROR_FLAGS = ("is_error", "tool_result_is_error")
"""The format has no flag of its own. Writers put these in `extra`."""


def is_document(fields: JsonObject) -> bool:
    return str(fields.get("schema_version")).startswith("ATIF") and "steps" in fields


def read(record: JsonValue, reading: Reading) -> Iterator[Transcript]:
    line, fields = record
    # Several trajectories may share a `session_id`, so that identifies none.
    details = picked(fields, "session_id", "trajectory_id", "notes", "extra")
    with expecting(line, "`agent`"):
        details["agent"] = picked(fields.get("agent") or {}, "name", "version", "model_name")
    messages = _messages(line, fields, "", reading.notes)
    yield Transcript(line, "atif", Content(details, fields["steps"]), messages, details=details)


def _messages(
    line: int, fields: JsonObject, sub_agent: str, notes: Counter[str]
) -> Iterator[Message]:
    with expecting(line, "A trajectory"):
        agent = fields.get("agent") or {}
        embedded = {
            each.get("trajectory_id") or place: each
            for place, each in enumerate(fields.get("subagent_trajectories") or ())
        }
        tools = chat.frame_of({"tools": agent.get("tool_definitions")}, notes)
    yield Message(line, tools, sub_agent=sub_agent)
    for number, (at, step) in enumerate(items_of(fields.get("steps"), line), 1):
        with expecting(at, f"Step {number}"):
            said = _said(at, step, agent, notes)
            said.sub_agent = sub_agent
            results = (step.get("observation") or {}).get("results") or ()
            seen = [each for result in results for each in _seen(result, step, notes)]
            refs = [ref for each in results for ref in each.get("subagent_trajectory_ref") or ()]
            called = [(key := ref.get("trajectory_id"), embedded.pop(key, None)) for ref in refs]
        yield said
        for key, trajectory in called:
            if trajectory:
                yield from _messages(at, trajectory, f"{sub_agent}/{key}", notes)
            else:
                notes["A sub-agent in another file is a session of its own, if imported."] += 1
        yield Message(at, seen, sub_agent=sub_agent)
    for key, trajectory in embedded.items():
        yield from _messages(line, trajectory, f"{sub_agent}/{key}", notes)


def _said(line: int, step: JsonObject, agent: JsonObject, notes: Counter[str]) -> Message:
    calls = [
        {"id": c.get("tool_call_id"), "name": c["function_name"], "arguments": c.get("arguments")}
        for c in step.get("tool_calls") or ()
    ]
    role = "assistant" if step["source"] == "agent" else step["source"]
    message = {"role": role, "content": step.get("message"), "tool_calls": calls}
    payloads = chat.payloads_of(message | picked(step, "reasoning_content"), notes)
    said = Message(line, payloads, time_of(step))
    if metrics := step.get("metrics"):
        model = step.get("model_name") or agent.get("model_name")
        said.step = model_call(model, metrics, metrics.get("cost_usd"))
    return said


def _seen(result: JsonObject, step: JsonObject, notes: Counter[str]) -> list[Payload]:
    calls, extra = step.get("tool_calls") or (), result.get("extra") or {}
    call_id = result.get("source_call_id")
    if not call_id and len(calls) == len(step["observation"]["results"]) == 1:
        call_id = step["tool_calls"][0].get("tool_call_id")
    is_error = any(extra.get(flag) is True for flag in _ERROR_FLAGS)
    message = {"role": "tool", "tool_call_id": call_id, "content": result.get("content")}
    answer, *images = chat.payloads_of(message | {"is_error": is_error}, notes)
    if not call_id:
        answer = Observation(text=answer.content(), is_error=is_error)
    return [answer, *images]
