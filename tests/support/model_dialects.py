"""How each protocol writes a scripted answer: as one document, as a stream, or as an error."""

import hashlib
import json

from tests.support.model_answers import fail
from tests.support.model_rules import anthropic_violations, openai_violations


def pieces(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def sign(thinking):
    return hashlib.sha256(thinking.encode()).hexdigest()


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
        return self._envelope(body, "chat.completion", [choice]) | self._usage(usage)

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
            yield self._envelope(body, "chat.completion.chunk", []) | self._usage(usage)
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

    def _usage(self, usage):
        if not usage:
            return {}
        names = ("prompt_tokens", "completion_tokens", "total_tokens")
        return {"usage": dict(zip(names, (*usage, sum(usage)), strict=True))}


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
        if answer.reasoning:
            signature = sign(answer.reasoning)
            content += [{"type": "thinking", "thinking": answer.reasoning, "signature": signature}]
        if answer.text:
            content += [{"type": "text", "text": answer.text}]
        content += [self._call(call, json.loads(call.arguments)) for call in answer.calls]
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

        if answer.reasoning:
            signature = {"type": "signature_delta", "signature": sign(answer.reasoning)}
            thinking = deltas("thinking_delta", "thinking", answer.reasoning)
            yield {"type": "thinking", "thinking": "", "signature": ""}, [*thinking, signature]
        if answer.text:
            yield {"type": "text", "text": ""}, deltas("text_delta", "text", answer.text)
        for call in answer.calls:
            yield self._call(call, {}), deltas("input_json_delta", "partial_json", call.arguments)

    def _message(self, body, content, stop_reason, usage):
        message = {
            "id": "msg_1",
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


DIALECTS = {"/v1/chat/completions": ChatCompletions(), "/v1/messages": Messages()}
