"""Spans by the GenAI conventions, in OTLP's JSON."""

import json

START = 1_800_000_000 * 10**9


def text(role, content):
    return {"role": role, "parts": [{"type": "text", "content": content}]}


def asks(call_id, name, **arguments):
    part = {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}
    return {"role": "assistant", "parts": [part]}


def answers(call_id, response):
    part = {"type": "tool_call_response", "id": call_id, "response": response}
    return {"role": "tool", "parts": [part]}


def span(number, attributes, *, trace=1, **more):
    def typed(value):
        if isinstance(value, int):
            return {"intValue": value}
        return {"stringValue": value if isinstance(value, str) else json.dumps(value)}

    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{number:016x}",
        "startTimeUnixNano": START + number * 10**9,
        "endTimeUnixNano": START + number * 10**9 + 5 * 10**8,
        "attributes": [{"key": key, "value": typed(value)} for key, value in attributes.items()],
    } | more


def chat(number, history, reply, extra=(), **options):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "scripted",
        "gen_ai.input.messages": history,
        "gen_ai.output.messages": [reply],
        "gen_ai.usage.input_tokens": 1000,
        "gen_ai.usage.output_tokens": 100,
    }
    return span(number, attributes | dict(extra), **options)


def tool_run(number, call_id, name, result, **options):
    named = {"gen_ai.tool.call.id": call_id, "gen_ai.tool.name": name}
    ran = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.result": result}
    return span(number, named | ran, **options)


def batch(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


HISTORY = [
    text("system", "You run a ferry."),
    text("user", "Is there room at noon?"),
    asks("c1", "seats", hour=12),
    answers("c1", "No such crossing"),
    text("assistant", "We do not sail then."),
]
FIRST, LAST = chat(1, HISTORY[:2], HISTORY[2]), chat(3, HISTORY[:4], HISTORY[4])
TOOL = tool_run(2, "c1", "seats", "No such crossing", status={"code": 2})
