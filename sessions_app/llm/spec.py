"""One `[models.NAME]` table of the agent file, and a connection made from it."""

import json
import re
from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, field_validator, model_validator

from sessions_app.durations import seconds_in
from sessions_app.llm.protocols import PROTOCOLS
from sessions_app.llm.protocols.protocol import Protocol
from sessions_app.messages import MaxTokensField, ModelProfile, SendReasoning
from sessions_app.values import JsonObject, Value

OPENAI_HOSTS = ("api.openai.com", ".openai.azure.com")
OPENAI_REASONING_MODEL = re.compile(r"o\d|gpt-[5-9]")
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
else:
    ProtocolName = Literal[*PROTOCOLS]


class Prices(Value):
    """US dollars per million tokens. Cached tokens cost the same as input unless stated."""

    input: Price
    output: Price
    cache_read: Price | None = None
    cache_write: Price | None = None


class ModelSpec(Value):
    protocol: ProtocolName = "openai"
    base_url: str | None = Field(default=None, max_length=2000)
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
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("must hold no password, query or fragment; a key goes in api_key_env")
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
    def _check_extra_body(cls, extra: JsonObject) -> JsonObject:
        if taken := sorted(CONSOLE_FIELDS & extra.keys()):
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
        url = (self.base_url or self.wire.provider_url).rstrip("/")
        return reduce(str.removesuffix, self.wire.url_endings, url)

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def is_local(self) -> bool:
        return bool(re.fullmatch(r"localhost|::1|127(\.\d+){3}", self.host))

    @property
    def reply_tokens(self) -> int:
        """The room to keep free in the context window for the reply."""
        extra = self.extra_body
        stated = extra.get("max_completion_tokens", extra.get("max_tokens", self.max_output_tokens))
        if isinstance(stated, int) and stated > 0:
            return stated
        usual = self.wire.reply_tokens
        return min(usual, self.context_window // 4) if self.context_window else usual

    def profile(self, name: str) -> ModelProfile:
        """Settle every default that depends on the address, which a profile does not hold."""
        needs_limit = self.wire.needs_output_limit
        # Ollama ignores the newer field in silence, so it goes only where it is needed.
        is_openai = self.host.endswith(OPENAI_HOSTS) or OPENAI_REASONING_MODEL.match(self.model)
        usual_field: MaxTokensField = "max_completion_tokens" if is_openai else "max_tokens"
        is_deepseek = self.host == "api.deepseek.com"
        return ModelProfile(
            name=name,
            protocol=self.protocol,
            model=self.model,
            max_output_tokens=self.reply_tokens if needs_limit else self.max_output_tokens,
            max_tokens_field=self.max_tokens_field or usual_field,
            strict_alternation=self.strict_alternation,
            send_reasoning=self.send_reasoning or ("always" if is_deepseek else "with_calls"),
            vision=self.vision,
            prompt_cache=self.prompt_cache,
            extra_body=self.extra_body,
        )


@dataclass(frozen=True)
class Connection:
    name: str
    spec: ModelSpec
    api_key: str = field(default="", repr=False)

    @property
    def profile(self) -> ModelProfile:
        return self.spec.profile(self.name)
