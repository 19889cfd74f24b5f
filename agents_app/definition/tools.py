"""An agent's tools and MCP servers, as the agent file gives them."""

import re
from hashlib import sha256
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

import jmespath
from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from agents_app.definition.fields import (
    Duration,
    HeaderName,
    HeaderValue,
    TableOrJson,
    ToolName,
    Variable,
)
from sessions_app.values import JsonObject, Value

Effect = Literal["read", "write", "destructive"]
Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]

EFFECT_OF_METHOD: dict[str, Effect] = {"GET": "read", "DELETE": "destructive"}
PLACEHOLDER = re.compile(r"\{([A-Za-z_][\w-]*)\}")
_WORDS = r"[A-Za-z0-9-]+(?:{}[A-Za-z0-9-]+)*"
_CONSOLE_SECRETS = {"HARNESS_SECRET_KEY", "HARNESS_DATABASE_URL", "HARNESS_REDIS_URL"}


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or not url.isprintable():
        raise ValueError("Expected an http or https address")
    if "{" in parts.netloc or parts.port == 0:
        raise ValueError("The host and port must be fixed; only the path and query take arguments")
    return url


def _jmespath(expression: str) -> str:
    try:
        jmespath.compile(expression or "@")
    except jmespath.exceptions.JMESPathError as error:
        raise ValueError(f"Not JMESPath: {str(error).splitlines()[0]}") from None
    return expression


Selection = Annotated[str, Field(max_length=4000), AfterValidator(_jmespath)]
WebAddress = Annotated[str, Field(max_length=4000), AfterValidator(_web_address)]


class ToolSettings(Value):
    """What tools and MCP servers have in common."""

    url: WebAddress | None = None
    bearer_env: Variable | None = None
    headers: dict[HeaderName, HeaderValue] = {}
    timeout: Duration = Field(30, gt=0, le=3600)
    max_bytes: int = Field(8_000_000, ge=1, le=8_000_000)
    keep_keys: tuple[str, ...] = ()


class ToolDefinition(ToolSettings):
    name: ToolName
    description: str = ""
    python: str | None = Field(None, pattern=r"^[\w.]+:[\w.]+$")
    method: Annotated[Method, BeforeValidator(lambda word: str(word).upper())] = "POST"
    parameters: TableOrJson | None = None
    select: Selection | None = None
    effect: Effect | None = None

    @field_validator("parameters")
    @classmethod
    def _is_a_schema(cls, schema: JsonObject | None) -> JsonObject | None:
        from jsonschema import Draft202012Validator, SchemaError

        if schema is None:
            return None
        try:
            Draft202012Validator.check_schema(schema)
        except SchemaError as error:
            raise ValueError(f"Not a JSON Schema at {error.json_path}: {error.message}") from None
        if schema.get("type", "object") != "object":
            raise ValueError('A tool\'s parameters must have type = "object"')
        return {"type": "object", "properties": {}} | schema

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.url is None) == (self.python is None):
            raise ValueError("A tool needs either `url` or `python`")
        if self.python and (unused := self.model_fields_set & {"method", "bearer_env", "headers"}):
            raise ValueError(f"`{min(unused)}` applies only to a tool with a `url`")
        if self.parameters is not None:
            for name in self.placeholders:
                if name not in self.parameters["properties"]:
                    raise ValueError(f"The url has {{{name}}}, which is not among the parameters")
        return self

    @property
    def placeholders(self) -> list[str]:
        return list(dict.fromkeys(PLACEHOLDER.findall(self.url or "")))

    @property
    def resolved_effect(self) -> Effect:
        return self.effect or EFFECT_OF_METHOD.get(self.method, "write")


class McpServer(ToolSettings):
    name: str
    command: tuple[str, ...] | None = Field(None, min_length=1)
    start_timeout: Duration = Field(30, gt=0, le=3600)
    keep_alive: Duration = Field(3600, gt=0)
    env: dict[Variable, str] = {}
    pass_env: tuple[Variable, ...] = ()
    effect: Effect | None = None
    effects: dict[str, Effect] = {}
    """By the server's own tool names. A tool with no effect given asks before every call."""
    tools: tuple[str, ...] | None = None
    """Offer only these."""
    oauth: bool = False

    @field_validator("name")
    @classmethod
    def _is_a_prefix(cls, name: str) -> str:
        if len(name) > 32 or not re.fullmatch(_WORDS.format("_"), name):
            raise ValueError("Expected up to 32 letters, digits and -, with single _ between them")
        return name

    @field_validator("command", mode="before")
    @classmethod
    def _is_a_list(cls, command: object) -> object:
        if isinstance(command, str):
            raise ValueError('Expected a list such as ["python", "server.py"]: no shell is used')
        return command

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.url is None) == (self.command is None):
            raise ValueError("An MCP server needs either `url` or `command`")
        others = {"bearer_env", "headers", "oauth"} if self.command else {"env", "pass_env"}
        if unused := self.model_fields_set & others:
            raise ValueError(f"`{min(unused)}` does not apply to this kind of server")
        if self.oauth and (self.bearer_env or "authorization" in map(str.lower, self.headers)):
            raise ValueError("Give `oauth` or a bearer token, not both")
        if secrets := _CONSOLE_SECRETS.intersection(self.pass_env):
            raise ValueError(f"{min(secrets)} is the console's own secret, and is never passed on")
        if self.tools is not None and (unused := self.effects.keys() - self.tools):
            raise ValueError(f"`effects` has {min(unused)}, which is not among `tools`")
        return self

    @property
    def prefix(self) -> str:
        return f"{self.name}__"

    def name_for(self, own_name: str) -> str:
        """What the model and the rules call one of its tools. No other tool can affect it."""
        name = self.prefix + own_name.replace(".", "__")
        if len(name) <= 64 and re.fullmatch(_WORDS.format("[_.]"), own_name):
            return name
        # No name above has three underscores in a row, so the two kinds cannot collide.
        digest = sha256(own_name.encode(errors="replace")).hexdigest()[:10]
        return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:51]}___{digest}"

    def offers(self, name: str) -> bool:
        """Whether the agent would get a tool of this name from it."""
        if self.tools is None:
            return name.startswith(self.prefix)
        return name in map(self.name_for, self.tools)

    def effect_of(self, name: str) -> Effect | None:
        given = (effect for own, effect in self.effects.items() if self.name_for(own) == name)
        return next(given, self.effect)
