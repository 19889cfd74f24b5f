"""One `[models.NAME]` table of the agent file, and a connection made from it."""

import json
import re
from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from sessions_app.durations import seconds_in
from sessions_app.llm.protocols import PROTOCOLS
from sessions_app.llm.protocols.protocol import Protocol
from sessions_app.llm.providers import AZURE, PROVIDERS, Provider, azure_root, provider_at
from sessions_app.messages import MaxTokensField, ModelProfile, SendReasoning, ToolSchemas
from sessions_app.values import JsonObject, Value

OPENAI_REASONING_MODEL = re.compile(r"o\d|gpt-[5-9]")
OPENAI_PLAIN_MODEL = re.compile(r"gpt-[34]|chatgpt-|gpt-[\d.]+-chat")
"""These do not reason, and may refuse a request for encrypted reasoning."""
THINKING_CLAUDE = re.compile(r"claude-[a-z]+-(?![34]\b)")
"""From the fifth generation on, Claude thinks unasked, and that counts against `max_tokens`."""
THINKING_REPLY_TOKENS = 32_000
CONSOLE_FIELDS = {"model", "messages", "system", "tools", "stream"}
CREDENTIAL_HEADERS = {"authorization", "x-api-key", "api-key"}
MAX_EXTRA_BODY_CHARS = 100_000


def _to_seconds(value: Any) -> Any:
    is_duration = isinstance(value, str) and not value.replace(".", "").strip().isdigit()
    return seconds_in(value) if is_duration else value


Seconds = Annotated[float, Field(gt=0, le=86_400), BeforeValidator(_to_seconds)]
Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]


if TYPE_CHECKING:
    ProtocolName = str
    ProviderName = str
else:
    ProtocolName = Literal[*PROTOCOLS]
    ProviderName = Literal[*PROVIDERS]


class Prices(Value):
    """US dollars per million tokens. Cached tokens cost the same as input unless stated."""

    input: Price
    output: Price
    cache_read: Price | None = None
    cache_write: Price | None = None


class ModelSpec(Value):
    protocol: ProtocolName = "openai"
    base_url: str | None = Field(default=None, max_length=2000)
    provider: ProviderName | None = None
    model: str = Field(min_length=1, max_length=500)
    label: str = Field(default="", max_length=200)
    api_key_env: str | None = Field(default=None, max_length=200)
    headers: dict[str, str] = Field(default={}, max_length=20)
    context_window: int | None = Field(default=None, ge=256)
    max_output_tokens: int | None = Field(default=None, ge=1)
    max_tokens_field: MaxTokensField | None = None
    strict_alternation: bool = False
    send_reasoning: SendReasoning | None = None
    vision: bool = True
    prompt_cache: bool = True
    extra_body: JsonObject = {}
    timeout: Seconds = 600
    stall_timeout: Seconds = 300
    retries: int = Field(default=3, ge=0, le=10)
    prices: Prices | None = None

    @field_validator("base_url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        is_web = parts.scheme in {"http", "https"} and parts.hostname and parts.port != 0
        if not is_web or not url.isprintable() or " " in url:
            raise ValueError("must be an http or https address, such as http://127.0.0.1:8080/v1")
        is_plain = re.fullmatch(r"(api-version=[\w.-]{1,40})?", parts.query, re.ASCII)
        if "@" in parts.netloc or parts.fragment or not is_plain:
            raise ValueError(
                "must hold no password, fragment, or query other than api-version; "
                "a key goes in api_key_env"
            )
        return url

    @field_validator("api_key_env")
    @classmethod
    def _check_variable(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise ValueError("must be the name of an environment variable, not the key itself")
        return name

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if name.lower() in CREDENTIAL_HEADERS:
                raise ValueError(f"{name} is set from api_key or api_key_env")
            if not re.fullmatch(r"[\w-]{1,100}", name, re.ASCII):
                raise ValueError(f"{name!r} is not a header name")
            if not re.fullmatch(r"[ -~]{1,2000}", value):
                raise ValueError(f"{name} must be one line of 1 to 2,000 ASCII characters")
        return {name.lower(): value.strip() for name, value in headers.items()}

    @field_validator("extra_body")
    @classmethod
    def _check_extra_body(cls, extra: JsonObject, info: ValidationInfo) -> JsonObject:
        own = PROTOCOLS[info.data.get("protocol", "openai")].own_fields
        if taken := sorted(extra.keys() & {*CONSOLE_FIELDS, *own}):
            raise ValueError(f"cannot set {', '.join(taken)}, which the console fills in")
        try:
            size = len(json.dumps(extra, allow_nan=False))
        except (TypeError, ValueError):
            raise ValueError("must hold only JSON values: no dates, inf or nan") from None
        if size > MAX_EXTRA_BODY_CHARS:
            raise ValueError(f"must stay within {MAX_EXTRA_BODY_CHARS:,} characters")
        return extra

    @model_validator(mode="after")
    def _check_room(self) -> Self:
        if self.context_window and self.reply_tokens >= self.context_window:
            raise ValueError("max_output_tokens must be less than context_window")
        return self

    @property
    def wire(self) -> Protocol:
        return PROTOCOLS[self.protocol]

    @property
    def url(self) -> str:
        """The address to which the protocol's path is added, however much of it was written."""
        url, _, query = (self.base_url or self.wire.provider_url).partition("?")
        url = reduce(str.removesuffix, self.wire.url_endings, url.rstrip("/"))
        if self.served_by is AZURE and self.protocol != "anthropic":
            return azure_root(url, self.protocol, self.model, is_versioned=bool(query))
        return url

    def url_of(self, path: str) -> str:
        """Return the whole address of one of the server's paths, with Azure's `api-version`."""
        query = urlsplit(self.base_url or "").query
        return self.url + path + (query and ("&" if "?" in path else "?") + query)

    @property
    def served_by(self) -> Provider:
        if self.provider:
            return PROVIDERS[self.provider]
        return provider_at(self.base_url or self.wire.provider_url)

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def is_local(self) -> bool:
        return bool(re.fullmatch(r"localhost|::1|127(\.\d+){3}", self.host))

    @property
    def reply_tokens(self) -> int:
        """The room to keep free in the context window for the reply."""
        limits = (self.extra_body[key] for key in self.wire.limit_fields if key in self.extra_body)
        stated = next(limits, self.max_output_tokens)
        if isinstance(stated, int) and stated > 0:
            return stated
        usual = THINKING_REPLY_TOKENS if self._thinks_unasked() else self.wire.reply_tokens
        return min(usual, self.context_window // 4) if self.context_window else usual

    def profile(self, name: str) -> ModelProfile:
        """Settle every default that depends on the provider, which a profile does not name."""
        provider, is_chat = self.served_by, self.protocol == "openai"
        needs_limit = self.wire.needs_output_limit
        # Ollama ignores the newer field in silence, so it goes only where it is needed.
        is_openai = provider.takes_completion_tokens or OPENAI_REASONING_MODEL.match(self.model)
        usual_field: MaxTokensField = "max_completion_tokens" if is_openai else "max_tokens"
        is_decided = "strict_alternation" in self.model_fields_set
        is_gemini = provider.needs_signed_calls or self.model.startswith("gemini-")
        may_cache = self.prompt_cache and "claude" in self.model
        return ModelProfile(
            name=name,
            protocol=self.protocol,
            model=self.model,
            max_output_tokens=self.reply_tokens if needs_limit else self.max_output_tokens,
            max_tokens_field=self.max_tokens_field or usual_field,
            strict_alternation=self.strict_alternation
            if is_decided
            else provider.needs_alternation,
            send_reasoning=self.send_reasoning or self._usual_reasoning(),
            vision=self.vision,
            prompt_cache=self.prompt_cache,
            extra_body=self.extra_body,
            tool_schemas=self._tool_schemas(),
            short_call_ids=is_chat,
            signs_every_call=is_chat and is_gemini,
            sends_cache_control=provider.needs_cache_control and may_cache,
            omits_stream_options=provider.refuses_stream_options,
        )

    def _thinks_unasked(self) -> bool:
        return self.protocol == "anthropic" and bool(THINKING_CLAUDE.search(self.model))

    def _tool_schemas(self) -> ToolSchemas | None:
        """Say how to simplify schemas. An older Anthropic table is left to `instructions_for`."""
        if self.protocol == "anthropic" and not (self.provider or self._thinks_unasked()):
            return None
        return "inlined" if self.served_by.drops_schema_refs else "portable"

    def _usual_reasoning(self) -> SendReasoning:
        if self.protocol == "responses" and OPENAI_PLAIN_MODEL.match(self.model):
            return "never"
        return "always" if self.served_by.needs_all_reasoning else "with_calls"


@dataclass(frozen=True)
class Connection:
    name: str
    spec: ModelSpec
    api_key: str = field(default="", repr=False)

    @property
    def profile(self) -> ModelProfile:
        return self.spec.profile(self.name)
