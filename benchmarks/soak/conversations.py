"""A customer's conversation through the gateway: a question, a tool's result, and a last remark."""

import json
from typing import Any

import httpx2

from agents_app.gateway.routing import gateway_path
from benchmarks.live.outside import REMARK
from benchmarks.soak.world import PROTOCOLS, SUPPORT
from sessions_app.errors import Conflict
from sessions_app.llm.protocols import protocol_named

Json = dict[str, Any]

CALLS = 3
"""In one conversation."""
CONVERSATIONS_PER_CUSTOMER = 2

_PROMPT = "You answer the customers of a shop. Look an order up before you say where it is. " * 8
_TOOL = {"name": "find_order", "description": "Where an order is."}
_SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}
_PARAMETERS: dict[str, Json] = {
    "openai": {"tools": [{"type": "function", "function": _TOOL | {"parameters": _SCHEMA}}]},
    "anthropic": {
        "system": _PROMPT,
        "max_tokens": 500,
        "tools": [_TOOL | {"input_schema": _SCHEMA}],
    },
    "responses": {
        "instructions": _PROMPT,
        "tools": [_TOOL | {"type": "function", "parameters": _SCHEMA}],
    },
}


def converse(http: httpx2.Client, number: int) -> None:
    """Hold a conversation that the gateway must find by its history. Its last reply streams."""
    protocol = PROTOCOLS[number % len(PROTOCOLS)]
    customer = f"customer-{number // CONVERSATIONS_PER_CUSTOMER}"
    user = {"metadata": {"user_id": customer}} if protocol == "anthropic" else {"user": customer}
    history: list[Json] = [{"role": "system", "content": _PROMPT}] if protocol == "openai" else []

    def ask(message: Json, *, stream: bool = False) -> httpx2.Response:
        history.append(message)
        said = {"input" if protocol == "responses" else "messages": history}
        body = {"model": protocol, "stream": stream} | _PARAMETERS[protocol] | user | said
        answer = http.post(f"/gateway/{SUPPORT}{gateway_path(protocol_named(protocol))}", json=body)
        if answer.status_code != 200:
            raise Conflict(f"The gateway answered {answer.status_code}: {answer.text[:300]}")
        if not stream:
            history.extend(_reply(protocol, answer.json()))
        return answer

    ask({"role": "user", "content": f"Where is order {number}? It should have come on Monday."})
    order = json.dumps({"order": number, "state": "shipped", "depot": f"north-{number % 40}"})
    ask(_result(protocol, history[-1], order))
    if REMARK[:20] not in ask({"role": "user", "content": "Thank you."}, stream=True).text:
        raise Conflict(f"The conversation {number} ended without its reply.")


def _reply(protocol: str, answer: Json) -> list[Json]:
    if protocol == "openai":
        return [answer["choices"][0]["message"]]
    if protocol == "anthropic":
        return [{"role": "assistant", "content": answer["content"]}]
    return list(answer["output"])


def _result(protocol: str, asking: Json, text: str) -> Json:
    if protocol == "openai":
        return {"role": "tool", "tool_call_id": asking["tool_calls"][0]["id"], "content": text}
    if protocol == "anthropic":
        block = {"type": "tool_result", "tool_use_id": asking["content"][-1]["id"], "content": text}
        return {"role": "user", "content": [block]}
    return {"type": "function_call_output", "call_id": asking["call_id"], "output": text}
