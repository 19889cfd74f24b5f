"""Streams with calls of every kind, as servers mangle them, and what the SDKs make of a stream."""

import json
from contextlib import suppress

import anthropic
import httpx2
import openai

from tests.support.model_dialects import DIALECTS, pieces
from tests.support.model_server import calls, interleaved, say, server_sent, think

MARK = "~"
"""Is in every two characters of a call's id, name and arguments, and nowhere else."""
WORD = "~a~b~c~d~"
PATHS = {"openai": "/chat/completions", "anthropic": "/messages", "responses": "/responses"}


def mangled(protocol, random):
    """Return a reply's events, some of them repeated, lost, cut short or ended by an error."""
    made = [(f"~t~{n}~", json.dumps({"~": WORD}), f"~i~{n}~") for n in range(random.randint(1, 3))]
    parts = [think("Let me see."), say("Here goes."), say("More."), *map(calls, made)]
    parts = random.sample(parts, len(parts)) if random.random() < 0.3 else parts
    finish = random.choice(["stop"] * 6 + ["length", "refusal"])
    answer = interleaved(*parts, chunk_size=random.randint(3, 20), finish=finish)
    body = {"model": "scripted", "stream_options": {"include_usage": True}}
    events = _VARIED[protocol](DIALECTS[f"/v1{PATHS[protocol]}"], body, answer, random)
    for _ in range(random.choice([0, 0, 1, 1, 2])):
        start = random.randrange(len(events))
        stop = start + random.choice([1, 1, 2, 5])
        match random.choice(["repeat", "repeat", "lose", "cut", "fail"]):
            case "repeat":
                events[stop:stop] = events[start:stop]
            case "lose" if len(events) > 1 and "content_part.added" not in str(events[start]):
                # Without that one, the SDK fails on the text, whether or not a gateway is between.
                del events[start]
            case "cut":
                events = events[:stop]
            case "fail":
                events = [*events[:stop], _failure(protocol, events[:stop])]
    return events


def rechunked(events, random):
    text = "".join(map(server_sent, events)).replace("\n", random.choice(["\n", "\r\n"]))
    return pieces(text.encode(), random.choice([7, 60, 500, 100_000]))


def _failure(protocol, sent):
    """An error that quotes the call, once one has begun."""
    said = [event for event in sent if isinstance(event, dict)]
    begun = any(MARK in json.dumps(event.get("choices", [event])[:1]) for event in _bare(said))
    error = {"type": "api_error", "message": f"Bad: {WORD}" if begun else "Overloaded."}
    call = {"name": WORD, "arguments": WORD}
    return {
        "openai": {"error": error, "choices": [{"delta": {"tool_calls": [{"function": call}]}}]},
        "anthropic": {"type": "error", "error": error | {"failed_generation": WORD}},
        "responses": {"type": "response.failed", "response": {"error": error, "output": [call]}},
    }[protocol]


def _bare(events):
    for event in events:
        firsts = [each["delta"] for each in event.get("choices", ()) if not each["index"]]
        yield {"choices": firsts} if "choices" in event else event


def _chat(dialect, body, answer, random):
    events = list(dialect.events(body, answer, (9, 9)))
    kind = random.choice(["function", "function", "custom", "older", "novel", "further"])
    for choice in (choice for event in events[:-1] for choice in event["choices"]):
        # A server that parses calls out of the text has their tokens before it has the calls.
        choice["logprobs"] = {"content": [{"token": WORD, "logprob": 0, "top_logprobs": []}]}
        for call in choice["delta"].get("tool_calls", ()):
            function = call["function"]
            if kind == "custom":
                call["custom"] = call.pop("function")
                function["input"] = function.pop("arguments")
            if kind in ("custom", "novel") and "type" in call:
                call["type"] = kind
            if kind == "older":
                choice["delta"] = {} if call["index"] else {"function_call": function}
            choice["index"] = int(kind == "further")
    return events


def _messages(dialect, body, answer, random):
    events = list(dialect.events(body, answer, (9, 9)))
    for block in (event["content_block"] for event in events if "content_block" in event):
        if block["type"] == "tool_use" and random.random() < 0.2:
            block["type"] = "novel_tool_use"
    if random.random() < 0.1:
        events[0]["message"]["content"] = dialect.document(body, answer, None)["content"]
        del events[1:-2]
    return events


def _responses(dialect, body, answer, random):
    events = dialect.events(body, answer, (9, 9))
    kind = random.choice(["function_call", "function_call", "custom_tool_call", "novel_call"])
    for item in (event["item"] for event in events if "item" in event):
        if item["type"] == "function_call" and kind != "function_call":
            item |= {"type": kind, "input": item.pop("arguments")}
    for event in events:
        if kind != "function_call":
            event["type"] = event["type"].replace("function_call_arguments", f"{kind}_input")
    listed = events[-1]["response"]["output"]
    match random.randrange(8):
        case 0:
            listed.clear()
        case 1:
            listed.reverse()
        case 2:
            events[0]["response"]["output"] = listed
        case 3:
            del events[1:-1]
    return events


_VARIED = {"openai": _chat, "anthropic": _messages, "responses": _responses}


class Accumulator:
    """Reads a stream with an official SDK, and returns its calls as (name, arguments)."""

    def __init__(self):
        def respond(request):
            headers = {"content-type": "text/event-stream"}
            return httpx2.Response(200, content=self._content, headers=headers)

        http = httpx2.Client(transport=httpx2.MockTransport(respond), trust_env=False)
        access = {"base_url": "http://testserver", "api_key": "none", "http_client": http}
        self._openai, self._anthropic = openai.OpenAI(**access), anthropic.Anthropic(**access)

    def calls_in(self, protocol, content):
        self._content = content
        return getattr(self, f"_{protocol}_calls")()

    def _openai_calls(self):
        with self._openai.chat.completions.stream(model="m", messages=[]) as stream:
            message = stream.until_done().current_completion_snapshot.choices[0].message.to_dict()
        made = [call.get("function") or call["custom"] for call in message.get("tool_calls") or ()]
        return [_call(each) for each in filter(None, [*made, message.get("function_call")])]

    def _anthropic_calls(self):
        create = self._anthropic.messages
        with create.stream(model="m", messages=[], max_tokens=9) as stream:
            blocks = [block.to_dict(warnings=False) for block in stream.get_final_message().content]
        return [(it["name"], it["input"]) for it in blocks if it["type"].endswith("tool_use")]

    def _responses_calls(self):
        """Codex acts on each item as it is done, and the SDKs on the last event's list."""
        with self._openai.responses.stream(model="m", input="") as stream:
            events = list(stream)
        done = [event.item for event in events if event.type == "response.output_item.done"]
        streamed, listed = (
            [_call(item.to_dict(warnings=False)) for item in each if item.type.endswith("_call")]
            for each in (done, events[-1].response.output)
        )
        assert streamed == listed
        return listed


def _call(written):
    with suppress(KeyError):
        return written["name"], json.loads(written["arguments"] or "{}")
    return written["name"], {"input": written["input"]}
