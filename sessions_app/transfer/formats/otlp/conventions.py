"""Reads what a span says, by the GenAI conventions or by OpenInference."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sessions_app.errors import Invalid
from sessions_app.llm.protocols.chat_completions.parse import tools_of
from sessions_app.log.payloads import AssistantMsg, Instructions, ModelCall, ToolCall, ToolResult
from sessions_app.log.registry import Payload
from sessions_app.messages import ToolSpec
from sessions_app.transfer.formats import chat
from sessions_app.transfer.formats.otlp.spans import Span
from sessions_app.transfer.formats.transcript import model_call
from sessions_app.values import JsonObject

Kind = Literal["chat", "tool", "agent"]

NO_CONTENT = (
    "These spans hold no messages, since content capture is off. For OpenTelemetry's own "
    "instrumentations, set OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental and "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY. For Pydantic AI, leave "
    "include_content on. For OpenInference, unset the OPENINFERENCE_HIDE_ variables."
)

_KINDS: dict[str, Kind] = {
    **{"chat": "chat", "generate_content": "chat", "text_completion": "chat", "LLM": "chat"},
    **{"execute_tool": "tool", "TOOL": "tool", "invoke_agent": "agent", "AGENT": "agent"},
}
_CONVERSATION = ("pydantic_ai.root_conversation_id", "gen_ai.conversation.id", "session.id")
_USAGE = {
    "prompt_tokens": ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
    "output_tokens": ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    "cached_tokens": ("gen_ai.usage.cache_read.input_tokens",),
    "cache_write_input_tokens": ("gen_ai.usage.cache_creation.input_tokens",),
}
_TOKEN_COUNTS = ("prompt", "completion", "prompt_details.cache_read", "prompt_details.cache_write")
"""OpenInference's names for the same four."""
_FINISHES = {"length": "length", "max_tokens": "length", "content_filter": "refusal"}
_HIDDEN = "__REDACTED__"
"""What OpenInference sends in place of content that it was told to hide."""
_WORDED = {"content", "arguments", "response", "result", "uri"}


@dataclass(frozen=True)
class Chat:
    """A model call. Its messages are a system prompt, an input, a result or one whole reply."""

    messages: list[list[Payload]]
    reply: list[Payload]
    tools: tuple[ToolSpec, ...]
    call: ModelCall


@dataclass(frozen=True)
class ToolRun:
    call: ToolCall
    """Its `call_id` is empty if the span names none."""
    result: ToolResult
    has_result: bool


def kind_of(span: Span) -> Kind | None:
    named = _first(span, "gen_ai.operation.name", "openinference.span.kind", "llm.request.type")
    if named is None and _first(span, "gen_ai.input.messages", "gen_ai.output.messages"):
        return "chat"
    return _KINDS.get(str(named))


def conversation_of(spans: Iterable[Span]) -> str:
    """Return the outermost span's id for the conversation. A sub-agent may have one of its own."""
    return _outermost(spans, *_CONVERSATION)


def user_of(spans: Iterable[Span]) -> str:
    return _outermost(spans, "user.id", "enduser.id")


def tool_above(span: Span, others: Mapping[str, Span]) -> str:
    """Return the id of the tool's span within which a sub-agent's ran, if `others` show one."""
    for _ in range(100):
        if span.parent not in others:
            break
        if kind_of(span := others[span.parent]) == "tool":
            return span.id
    return ""


def read_chat(span: Span, notes: Counter[str]) -> Chat:
    system = _genai(span, "gen_ai.system_instructions", role="system")
    asked = _genai(span, "gen_ai.input.messages") or _flat(span, "llm.input_messages", "user")
    said = _genai(span, "gen_ai.output.messages")[:1]  # Each further one is another choice.
    said = said or _flat(span, "llm.output_messages", "assistant")
    messages = _grouped([*system, *(asked or _flat(span, "gen_ai.prompt", "user"))], notes)
    replies = _grouped(said or _flat(span, "gen_ai.completion", "assistant"), notes)
    reply = [each for message in replies for each in message if _is_reply(each)]

    usage = {
        key: _first(span, *names, f"llm.token_count.{other}")
        for (key, names), other in zip(_USAGE.items(), _TOKEN_COUNTS, strict=True)
    }
    reason = _first(span, "gen_ai.response.finish_reasons", "llm.finish_reason")
    reason = reason[0] if isinstance(reason, list) else reason
    call = model_call(
        _first(span, "gen_ai.response.model", "gen_ai.request.model", "llm.model_name"),
        usage,
        _first(span, "llm.cost.total", "gen_ai.usage.cost"),
        latency_ms=min((span.end - span.start) // 10**6, 2**31) if span.start else 0,
        finish="" if span.error else _FINISHES.get(str(reason), "stop"),
        error=span.error,
    )
    return Chat(messages, reply, _tools(span), call)


def read_tool_run(span: Span) -> ToolRun:
    call_id = _first(span, "gen_ai.tool.call.id", "tool_call.id", "tool.id")
    arguments = chat.decoded(_first(span, "gen_ai.tool.call.arguments", "input.value"))
    name = _first(span, "gen_ai.tool.name", "tool.name") or span.name
    if not isinstance(arguments, dict | None):
        arguments = {"input": arguments}
    calls = [{"id": call_id, "name": name, "arguments": arguments}]
    [call] = chat.payloads_of({"role": "assistant", "tool_calls": calls}, Counter())
    output = _first(span, "gen_ai.tool.call.result", "output.value")
    answer = {"role": "tool", "content": span.error if output is None else output}
    text = chat.payloads_of(answer, Counter())[0].content()
    assert isinstance(call, ToolCall)
    result = ToolResult(
        call_id=call.call_id,
        text=text,
        is_error=bool(span.error),
        latency_ms=min((span.end - span.start) // 10**6, 2**31) if span.start else None,
    )
    return ToolRun(call, result, has_result=output is not None or bool(span.error))


def call_answered(run: ToolRun, calls: Sequence[ToolCall], *, loosely: bool = True) -> int | None:
    """Return the place of the call that a span ran. OpenInference gives only its name and input."""
    if run.call.call_id:
        return next((n for n, call in enumerate(calls) if call.call_id == run.call.call_id), None)
    named = [n for n, call in enumerate(calls) if call.name == run.call.name]
    exact = [n for n in named if calls[n].arguments == run.call.arguments]
    return next(iter(exact or (named if loosely else ())), None)


def _first(span: Span, *keys: str) -> Any:
    values = (span.attributes.get(key) for key in keys)
    return next((value for value in values if value not in (None, [], _HIDDEN)), None)


def _outermost(spans: Iterable[Span], *keys: str) -> str:
    named = (_first(span, *keys) for span in sorted(spans, key=lambda span: span.start))
    return str(next(filter(None, named), ""))


def _genai(span: Span, key: str, role: str = "") -> list[JsonObject]:
    """Return the messages of an attribute, or none if they are only outlines with no words."""
    given = chat.decoded(_first(span, key))
    if not given:
        return []
    if role:
        given = [{"role": role, "parts": given if isinstance(given, list) else [given]}]
    if not isinstance(given, list):
        raise Invalid(f"`{key}` is not a list of messages. A limit on attributes may have cut it")
    parts = (part for message in given for part in message.get("parts") or [message])
    if not any(isinstance(part, str) or _WORDED & part.keys() for part in parts):
        return []
    return [each | {"content": each.get("parts", each.get("content"))} for each in given]


def _flat(span: Span, prefix: str, role: str) -> list[JsonObject]:
    """Return the messages that are spelt out as one attribute for each field."""
    messages = []
    for fields in _numbered(span.attributes, prefix, "message"):
        parts = [
            {"image_url": part["image.image.url"]} if "image.image.url" in part else part
            for part in _numbered(fields, "contents", "message_content")
            if part.keys() & {"text", "image.image.url"}
        ]
        calls = [
            {key.removeprefix("function."): value for key, value in call.items()}
            for call in _numbered(fields, "tool_calls", "tool_call")
        ]
        has_text = any(part.get("type") == "text" for part in parts)
        content = [*parts, fields["content"]] if "content" in fields and not has_text else parts
        call_id = fields.get("tool_call_id")
        if content or calls or call_id:
            implied = "tool" if call_id else "assistant" if calls else role
            said = {"content": content, "tool_calls": calls, "tool_call_id": call_id}
            messages.append(said | {"role": fields.get("role", implied)})
    return messages


def _numbered(attributes: JsonObject, prefix: str, wrapper: str) -> list[JsonObject]:
    """Gather `PREFIX.N.WRAPPER.KEY` into a list of objects."""
    items: dict[int, JsonObject] = {}
    for key, value in attributes.items():
        if key.startswith(f"{prefix}.") and value != _HIDDEN:
            number, _, rest = key.removeprefix(f"{prefix}.").partition(".")
            if number.isdecimal():
                items.setdefault(int(number), {})[rest.removeprefix(f"{wrapper}.")] = value
    return [items[number] for number in sorted(items)]


def _tools(span: Span) -> tuple[ToolSpec, ...]:
    schemas = (each.get("json_schema") for each in _numbered(span.attributes, "llm.tools", "tool"))
    defined = chat.decoded(_first(span, "gen_ai.tool.definitions"))
    return tools_of({"tools": defined or [chat.decoded(each) for each in schemas if each]})


def _grouped(given: list[JsonObject], notes: Counter[str]) -> list[list[Payload]]:
    """Give each result a message of its own, and join the pieces of a prompt or of a reply."""
    messages: list[list[Payload]] = []
    for payload in _payloads(given, notes):
        last = messages[-1] if messages else [None]
        match last[0], payload:
            case Instructions(text=before), Instructions(text=text):
                messages[-1] = [Instructions(text=f"{before}\n\n{text}")]
            case AssistantMsg() as before, AssistantMsg():
                text = "\n".join(filter(None, (before.text, payload.text)))
                thinking = before.thinking + payload.thinking
                messages[-1][0] = AssistantMsg(text=text, thinking=thinking)
            case ToolCall(), AssistantMsg():
                messages[-1].insert(0, payload)
            case AssistantMsg() | ToolCall(), ToolCall():
                messages[-1].append(payload)
            case _:
                messages.append([payload])
    return messages


def _payloads(messages: list[JsonObject], notes: Counter[str]) -> Iterator[Payload]:
    for message in messages:
        yield from chat.payloads_of(message | {"role": chat.role_of(message)}, notes)


def _is_reply(payload: Payload) -> bool:
    return isinstance(payload, AssistantMsg | ToolCall)
