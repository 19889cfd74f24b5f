"""How each protocol writes a scripted answer: as one document, as a stream, or as an error."""

import hashlib
import itertools
import json
from uuid import uuid4

from tests.support.model_answers import fail
from tests.support.model_rules import anthropic_violations, openai_violations, responses_violations


def pieces(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def sign(thinking):
    return hashlib.sha256(thinking.encode()).hexdigest()


def counts(names, usage, answer):
    return dict(zip(names, (*usage, sum(usage) + answer.hidden_tokens), strict=True))


class ChatCompletions:
    violations = staticmethod(openai_violations)

    def error(self, failure):
        return {"error": {"message": failure.message, "type": "api_error", **failure.fields}}

    def overflow(self, tokens, window):
        message = f"This model's maximum context length is {window} tokens. You sent {tokens}."
        return fail(400, message, type="invalid_request_error", code="context_length_exceeded")

    def document(self, body, answer, usage):
        message = {"role": "assistant", "content": answer.text or None}
        if answer.reasoning:
            message["reasoning_content"] = answer.reasoning
        if answer.calls:
            message["tool_calls"] = [self._call(call, call.arguments) for call in answer.calls]
        choice = {"index": 0, "message": message, "finish_reason": self._finish(answer)}
        return self._envelope(body, "chat.completion", [choice]) | self._usage(usage, answer)

    def events(self, body, answer, usage):
        def chunk(delta, finish=None):
            choice = {"index": 0, "delta": delta, "finish_reason": finish}
            return self._envelope(body, "chat.completion.chunk", [choice])

        yield chunk({"role": "assistant", "content": ""})
        for piece in pieces(answer.reasoning, answer.chunk_size):
            yield chunk({"reasoning_content": piece})
        for piece in pieces(answer.text, answer.chunk_size):
            yield chunk({"content": piece})
        for index, call in enumerate(answer.calls):
            yield chunk({"tool_calls": [{"index": index, **self._call(call, "")}]})
            for piece in pieces(call.arguments, answer.chunk_size):
                yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        yield chunk({}, self._finish(answer))
        if usage and body.get("stream_options", {}).get("include_usage"):
            yield self._envelope(body, "chat.completion.chunk", []) | self._usage(usage, answer)
        yield "[DONE]"

    def _envelope(self, body, kind, choices):
        return {
            "id": "chatcmpl-1",
            "object": kind,
            "created": 0,
            "model": body["model"],
            "choices": choices,
        }

    def _call(self, call, arguments):
        function = {"name": call.name, "arguments": arguments}
        return {"id": call.id, "type": "function", "function": function}

    def _finish(self, answer):
        ordinary = "tool_calls" if answer.calls else "stop"
        return {"stop": ordinary, "length": "length", "refusal": "content_filter"}[answer.finish]

    def _usage(self, usage, answer):
        if not usage:
            return {}
        names = ("prompt_tokens", "completion_tokens", "total_tokens")
        return {"usage": counts(names, usage, answer)}


class Messages:
    def violations(self, body):
        forged = [
            "a thinking block does not match its signature"
            for message in body.get("messages", [])
            for block in message["content"]
            if isinstance(block, dict) and block["type"] == "thinking"
            if block.get("signature") != sign(block["thinking"])
        ]
        return anthropic_violations(body) + forged

    def error(self, failure):
        error = {"type": "api_error", "message": failure.message, **failure.fields}
        return {"type": "error", "error": error}

    def overflow(self, tokens, window):
        message = f"prompt is too long: {tokens} tokens > {window} maximum"
        return fail(400, message, type="invalid_request_error")

    def document(self, body, answer, usage):
        content = []
        for kind, it in answer.blocks:
            if kind == "reasoning":
                content.append({"type": "thinking", "thinking": it, "signature": sign(it)})
            elif kind == "text":
                content.append({"type": "text", "text": it})
            else:
                content.append(self._call(it, json.loads(it.arguments)))
        return self._message(body, content, self._finish(answer), usage)

    def events(self, body, answer, usage):
        opening = self._message(body, [], None, usage and (usage[0], 1))
        yield {"type": "message_start", "message": opening}
        for index, (block, deltas) in enumerate(self._blocks(answer)):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            for delta in deltas:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        closing = {"type": "message_delta", "delta": {"stop_reason": self._finish(answer)}}
        yield closing | ({"usage": {"output_tokens": usage[1]}} if usage else {})
        yield {"type": "message_stop"}

    def _blocks(self, answer):
        def deltas(kind, key, text):
            return [{"type": kind, key: piece} for piece in pieces(text, answer.chunk_size)]

        for kind, it in answer.blocks:
            if kind == "reasoning":
                signature = {"type": "signature_delta", "signature": sign(it)}
                thinking = deltas("thinking_delta", "thinking", it)
                yield {"type": "thinking", "thinking": "", "signature": ""}, [*thinking, signature]
            elif kind == "text":
                yield {"type": "text", "text": ""}, deltas("text_delta", "text", it)
            else:
                yield self._call(it, {}), deltas("input_json_delta", "partial_json", it.arguments)

    def _message(self, body, content, stop_reason, usage):
        message = {
            "id": f"msg_{uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": stop_reason,
        }
        if usage:
            message["usage"] = {"input_tokens": usage[0], "output_tokens": usage[1]}
        return message

    def _call(self, call, arguments):
        return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}

    def _finish(self, answer):
        ordinary = "tool_use" if answer.calls else "end_turn"
        return {"stop": ordinary, "length": "max_tokens", "refusal": "refusal"}[answer.finish]


class Responses:
    def __init__(self):
        self._numbers = itertools.count(1)

    def violations(self, body):
        given = body.get("input")
        forged = [
            "encrypted reasoning could not be verified"
            for item in (given if isinstance(given, list) else ())
            if item.get("type") == "reasoning" and "encrypted_content" in item
            if item["encrypted_content"] != sign("".join(part["text"] for part in item["summary"]))
        ]
        return responses_violations(body) + forged

    error = ChatCompletions.error

    def overflow(self, tokens, window):
        message = "Your input exceeds the context window of this model."
        return fail(400, message, type="invalid_request_error", code="context_length_exceeded")

    def document(self, body, answer, usage):
        number = next(self._numbers)
        output = [
            self._item(body, kind, it, f"{number}_{place}")
            for place, (kind, it) in enumerate(answer.blocks)
        ]
        messages = [item for item in output if item["type"] == "message"]
        for message, phase in zip(messages, answer.phases, strict=False):
            message["phase"] = phase
        response = {"id": f"resp_{number}", "object": "response", "created_at": 0}
        response |= {"model": body["model"], "status": "completed", "output": output}
        response |= {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
        if answer.finish != "stop":
            reason = "max_output_tokens" if answer.finish == "length" else "content_filter"
            response |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
        if usage:
            names = ("input_tokens", "output_tokens", "total_tokens")
            response["usage"] = counts(names, usage, answer) | {
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens_details": {"reasoning_tokens": 0},
            }
        return response

    def events(self, body, answer, usage):
        response = self.document(body, answer, usage)
        opening = response | {"status": "in_progress", "output": [], "usage": None}
        events = [{"type": "response.created", "response": opening}]
        for place, item in enumerate(response["output"]):
            for kind, fields in self._streamed(item, answer.chunk_size):
                about = {} if "item" in fields else {"item_id": item["id"]}
                events.append(
                    {"type": f"response.{kind}", "output_index": place, **about, **fields}
                )
        events.append({"type": f"response.{response['status']}", "response": response})
        return [event | {"sequence_number": number} for number, event in enumerate(events)]

    def _item(self, body, kind, it, number):
        if kind == "reasoning":
            summary = [{"type": "summary_text", "text": it}]
            is_wanted = "reasoning.encrypted_content" in (body.get("include") or ())
            sealed = {"encrypted_content": sign(it)} if is_wanted else {}
            return {"type": "reasoning", "id": f"rs_{number}", "summary": summary, **sealed}
        if kind == "text":
            content = [{"type": "output_text", "text": it, "annotations": []}]
            item = {"type": "message", "id": f"msg_{number}", "role": "assistant"}
            return item | {"status": "completed", "content": content}
        item = {"type": "function_call", "id": f"fc_{number}", "status": "completed"}
        return item | {"call_id": it.id, "name": it.name, "arguments": it.arguments}

    def _streamed(self, item, size):
        if item["type"] == "reasoning":
            yield (
                "output_item.added",
                {"item": {"type": "reasoning", "id": item["id"], "summary": []}},
            )
            for piece in pieces(item["summary"][0]["text"], size):
                yield "reasoning_summary_text.delta", {"summary_index": 0, "delta": piece}
        elif item["type"] == "message":
            [part], place = item["content"], {"content_index": 0}
            yield "output_item.added", {"item": item | {"status": "in_progress", "content": []}}
            yield "content_part.added", {"part": part | {"text": ""}, **place}
            for piece in pieces(part["text"], size):
                yield "output_text.delta", {"delta": piece, "logprobs": [], **place}
            yield "output_text.done", {"text": part["text"], "logprobs": [], **place}
            yield "content_part.done", {"part": part, **place}
        else:
            yield "output_item.added", {"item": item | {"status": "in_progress", "arguments": ""}}
            for piece in pieces(item["arguments"], size):
                yield "function_call_arguments.delta", {"delta": piece}
            yield "function_call_arguments.done", {"arguments": item["arguments"]}
        yield "output_item.done", {"item": item}


DIALECTS = {
    "/v1/chat/completions": ChatCompletions(),
    "/v1/messages": Messages(),
    "/v1/responses": Responses(),
}
