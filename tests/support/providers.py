"""Imitations of providers, for `ModelServer(provider=NAME)`: what each demands, and how it answers.

They follow the providers' SDKs, manuals and reported errors, and prove nothing about a live one.
"""

import json
import re
from dataclasses import dataclass, replace
from urllib.parse import parse_qs, urlsplit

from tests.support.model_answers import fail
from tests.support.model_dialects import DIALECTS, ChatCompletions, sign
from tests.support.model_rules import alternation_violations

PLACEHOLDER = "skip_thought_signature_validator"


def schemas_in(body):
    for tool in body.get("tools") or []:
        tool = tool.get("function", tool)
        yield tool["name"], tool.get("parameters") or tool.get("input_schema")


def replies_in(body):
    return [message for message in body.get("messages", []) if message["role"] == "assistant"]


def plain_schemas(body):
    for name, schema in schemas_in(body):
        if schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not"}:
            yield f"Invalid schema for function '{name}': it has anyOf or the like at the top level"
        if re.search(r'"pattern": "[^"]*\\p\{', json.dumps(schema)):
            yield f"Invalid schema for function '{name}': a pattern is not a 'regex'"


def openai_rules(body):
    if "messages" in body and body.get("tools") and re.match("gpt-[6-9]", body["model"]):
        yield "Function tools with reasoning_effort are not supported. Use /v1/responses."
    if body.get("include") and body["model"].startswith("gpt-4"):
        yield "Encrypted content is not supported with this model."
    if "input" in body and body.get("store") is not False:
        yield "The conversation would be stored."


def signed_calls(body):
    for message in replies_in(body):
        for first in message.get("tool_calls", [])[:1]:
            signature = first.get("extra_content", {}).get("google", {}).get("thought_signature")
            if not signature:
                yield "Function call is missing a thought_signature in functionCall parts."
            elif signature not in (PLACEHOLDER, sign(first["function"]["name"])):
                yield "Corrupted thought signature."


def mistral_rules(body):
    for message in replies_in(body):
        for each in message.get("tool_calls", []):
            if not re.fullmatch("[A-Za-z0-9]{9}", each["id"]):
                yield f"Tool call id was {each['id']} but must be a-z, A-Z, 0-9, with a length of 9"
    if "tool>user" in ">".join(message["role"] for message in body["messages"]):
        yield "Unexpected role 'user' after role 'tool'"
    if "stream_options" in body:
        yield "stream_options: Extra inputs are not permitted"


def no_reasoning_content(body):
    if any("reasoning_content" in message for message in replies_in(body)):
        yield "property 'reasoning_content' is unsupported"


def all_reasoning(body):
    if any("reasoning_content" not in message for message in replies_in(body)):
        yield "The `reasoning_content` in the thinking mode must be passed back to the API."


def cached_claude(body):
    if "claude" in body["model"] and "cache_control" not in body:
        yield "Nothing would be cached."


def ollama_rules(body):
    if "temperature" not in body:
        yield "The temperature would be 1.0."
    if any('"$ref"' in json.dumps(schema) for _, schema in schemas_in(body)):
        yield "A $ref would be dropped."


def strict_template(body):
    return [f"Roles must alternate: {problem}" for problem in alternation_violations(body)]


class Restyled(ChatCompletions):
    """Chat Completions, with each chunk's delta changed by `restyle`."""

    def restyle(self, delta):
        return delta

    def events(self, body, answer, usage):
        for event in super().events(body, answer, usage):
            for choice in event["choices"] if isinstance(event, dict) else ():
                choice["delta"] = self.restyle(choice["delta"])
            yield event


class ReasoningField(Restyled):
    def restyle(self, delta):
        return {key.removesuffix("_content"): value for key, value in delta.items()}


class Gemini(Restyled):
    """It shows no reasoning, counts it only in the total, and signs a reply's first call."""

    def restyle(self, delta):
        for each in delta.get("tool_calls", []):
            if each["index"] == 0 and (name := each["function"].get("name")):
                each["extra_content"] = {"google": {"thought_signature": sign(name)}}
        return {key: value for key, value in delta.items() if key != "reasoning_content"}

    def error(self, failure):
        return [{"error": {"code": failure.status, "message": failure.message}}]

    def _usage(self, usage, answer):
        counts = super()._usage(usage, answer)
        return counts and {"usage": counts["usage"] | {"completion_tokens": 1}}


class Mistral(Restyled):
    """Its reasoning is a typed part of `content`, in both directions."""

    def violations(self, body):
        def without_thinking(message):
            if not isinstance(parts := message["content"], list):
                return message
            return message | {"content": [part for part in parts if part["type"] != "thinking"]}

        return super().violations(body | {"messages": [*map(without_thinking, body["messages"])]})

    def restyle(self, delta):
        if thought := delta.get("reasoning_content"):
            return {
                "content": [{"type": "thinking", "thinking": [{"type": "text", "text": thought}]}]
            }
        return delta

    def events(self, body, answer, usage):
        return super().events(body | {"stream_options": {"include_usage": True}}, answer, usage)

    def error(self, failure):
        return {"object": "error", "message": failure.message}


@dataclass(frozen=True)
class Provider:
    model: str
    """One of its models that has all its quirks."""
    rules: tuple = ()
    root: str = "/v1"
    chat: ChatCompletions | None = None
    too_long: str = ""
    """Its words for an overflow, if they are not its protocol's usual ones."""
    key_header: str | None = "authorization"

    def dialect_at(self, target):
        path = urlsplit(target).path
        if not path.startswith(f"{self.root}/"):
            return None
        path = "/v1" + path.removeprefix(self.root)
        return (path == "/v1/chat/completions" and self.chat) or DIALECTS.get(path)

    def violations(self, body, headers):
        keyless = self.key_header and self.key_header not in headers
        return [each for rule in self.rules for each in rule(body)] + ["No key."] * bool(keyless)

    def overflow(self, tokens, window):
        return self.too_long and fail(400, self.too_long.format(tokens=tokens, window=window))


class Azure(Provider):
    def dialect_at(self, target):
        parts = urlsplit(target)
        versioned = {
            f"/openai/deployments/{self.model}/chat/completions": DIALECTS["/v1/chat/completions"],
            "/openai/responses": DIALECTS["/v1/responses"],
        }
        if "api-version" in parse_qs(parts.query):
            return versioned.get(parts.path)
        return super().dialect_at(target)


OPENAI = Provider("gpt-6", (plain_schemas, openai_rules))
LOCAL = Provider("qwen3", key_header=None)
PROVIDERS = {
    "openai": OPENAI,
    "azure": Azure("prod", OPENAI.rules, "/openai/v1", key_header="api-key"),
    "anthropic": Provider("claude-opus-5", (plain_schemas,), key_header="x-api-key"),
    "gemini": Provider(
        "gemini-3-pro",
        (signed_calls,),
        "/v1beta/openai",
        Gemini(),
        "The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window}).",
    ),
    "mistral": Provider(
        "magistral-medium",
        (mistral_rules, no_reasoning_content),
        chat=Mistral(),
        too_long="Prompt has {tokens} tokens, too large for model with {window} maximum context",
    ),
    "groq": Provider(
        "openai/gpt-oss-120b",
        (no_reasoning_content,),
        "/openai/v1",
        ReasoningField(),
        "Please reduce the length of the messages or completion.",
    ),
    "openrouter": Provider(
        "anthropic/claude-opus-5", (plain_schemas, cached_claude), "/api/v1", ReasoningField()
    ),
    "deepseek": Provider("deepseek-reasoner", (all_reasoning,), root=""),
    "ollama": replace(LOCAL, rules=(ollama_rules,), chat=ReasoningField()),
    "lm-studio": replace(
        LOCAL, too_long="The model is loaded with context length of only {window} tokens."
    ),
    "llama-cpp": replace(
        LOCAL,
        too_long="request ({tokens} tokens) exceeds the available context size ({window} tokens)",
    ),
    "vllm": LOCAL,
    "other": LOCAL,
    "strict template": replace(LOCAL, rules=(strict_template,)),
}
