"""Builds the command line and environment that send a program's model calls to the gateway.

No file of the program's is changed, and the token is only ever in the environment.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from urllib.parse import urlsplit

from agents_app.setup.clients.endpoint import TOKEN_HEADER, TOKEN_VARIABLE, Endpoint, Family
from sessions_app.errors import Invalid

Variables = dict[str, str]

_LAUNCHERS = {"npx", "npm", "pnpm", "pnpx", "yarn", "bunx", "node", "env", "nice", "nohup", "time"}
_PROGRAM = re.compile(r"(claude|codex)(-code)?(\.exe|\.js|\.cmd|@[\w.^~-]+)?")
_CLAUDE_PROVIDERS = tuple(
    f"CLAUDE_CODE_USE_{name}"
    for name in (
        *("BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "GATEWAY"),
        *("ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD"),
    )
)
_OTHER_ROUTES = (*_CLAUDE_PROVIDERS, "ANTHROPIC_UNIX_SOCKET", "OPENAI_WEBSOCKET_BASE_URL")
_OWN_KEYS = (
    *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
    *("OPENAI_API_KEY", "CODEX_API_KEY"),
)


@dataclass(frozen=True)
class Pointing:
    """What one kind of client needs, to call the gateway."""

    variables: Variables
    options: tuple[str, ...] = ()


@dataclass(frozen=True)
class Program:
    """A program that has settings of its own, and names its own sessions."""

    title: str
    family: Family
    point: Callable[[Endpoint, str, Mapping[str, str]], Pointing]
    bypasses: re.Pattern[str]
    """The arguments with which its model calls would go elsewhere."""


def _point_sdks(endpoint: Endpoint, token: str, environment: Mapping[str, str]) -> Pointing:
    """Point both families at the gateway, so that a mismatch is an error and not a way round."""
    variables = {
        "ANTHROPIC_BASE_URL": endpoint.url,
        "OPENAI_BASE_URL": f"{endpoint.url}/v1",
        "OPENAI_API_BASE": f"{endpoint.url}/v1",  # LangChain reads this one first.
    }
    if endpoint.client_key:
        for name in ("ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS"):
            variables[name] = _with_token(environment.get(name, ""), token)
        return Pointing(variables)
    return Pointing(
        variables
        | {
            "ANTHROPIC_API_KEY": token,
            "OPENAI_API_KEY": token,
            # For a Claude Code that the program starts, as the Claude Agent SDK does.
            "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1",
            # The Agents SDK would send its traces to OpenAI, with the token as their key.
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
        }
    )


def _point_claude(endpoint: Endpoint, token: str, environment: Mapping[str, str]) -> Pointing:
    """The `env` of Claude Code's settings files outranks the environment, so it is overruled."""
    variables = {"ANTHROPIC_BASE_URL": endpoint.url}
    if not endpoint.client_picks_model:
        variables["ANTHROPIC_MODEL"] = endpoint.models["anthropic"]
    if not endpoint.client_key:
        # Given ANTHROPIC_API_KEY, it would ask whether to use each new token.
        host = {"ANTHROPIC_AUTH_TOKEN": token, "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1"}
        return Pointing(variables | host)
    # Managed by its host, it would also ignore its own login.
    route = dict.fromkeys(_CLAUDE_PROVIDERS, "") | {"ANTHROPIC_BASE_URL": endpoint.url}
    headers = _with_token(environment.get("ANTHROPIC_CUSTOM_HEADERS", ""), token)
    return Pointing(
        variables | {"ANTHROPIC_CUSTOM_HEADERS": headers},
        ("--settings", json.dumps({"env": route})),
    )


def _point_codex(endpoint: Endpoint, token: str, environment: Mapping[str, str]) -> Pointing:
    credential = f'env_key="{TOKEN_VARIABLE}"'
    if endpoint.client_key:
        has_key = environment.get("OPENAI_API_KEY")
        own = 'env_key="OPENAI_API_KEY"' if has_key else "requires_openai_auth=true"
        credential = f'{own},env_http_headers={{{TOKEN_HEADER}="{TOKEN_VARIABLE}"}}'
    provider = f'{{name="Harness Console",base_url="{endpoint.url}/v1",{credential}}}'
    settings = [
        'model_provider="harness"',
        f"model_providers.harness={provider}",
        # Or its newer models reach the shell only from JavaScript, where no rule sees a command.
        'features.code_mode.direct_only_tool_namespaces=["functions"]',
    ]
    if not endpoint.client_picks_model:
        settings.append(f"model={json.dumps(endpoint.models['openai'], ensure_ascii=False)}")
    options = tuple(word for setting in settings for word in ("-c", setting))
    return Pointing({TOKEN_VARIABLE: token}, options)


PROGRAMS = {
    "claude": Program(
        "Claude Code",
        "anthropic",
        _point_claude,
        re.compile(r"--(cloud|environment|desktop|bg|background)(=|$)"),
    ),
    "codex": Program(
        "Codex",
        "openai",
        _point_codex,
        re.compile(
            r"--(cloud|remote|oss)(=|$)|(-c=?|--config=)?(model_provider\s*=|features\.code_mode\.direct_)"
        ),
    ),
}


def program_in(command: Sequence[str]) -> tuple[Program | None, int]:
    """Find the program that a command runs, even through `npx`, and where its arguments begin."""
    words = [PurePath(word).name for word in command]
    for place, word in enumerate(words if words[0] in _LAUNCHERS else words[:1]):
        if named := _PROGRAM.fullmatch(word):
            return PROGRAMS[named[1]], place + 1
    return None, len(command)


def launch(
    command: Sequence[str], endpoint: Endpoint, token: str, environment: Mapping[str, str]
) -> tuple[list[str], Variables]:
    """Return the command to run in this one's place, and its whole environment."""
    program, start = program_in(command)
    if program:
        endpoint.require(program.family, program.title)
    pointing = (program.point if program else _point_sdks)(endpoint, token, environment)
    for word in command[start:]:
        # Of two `--settings`, Claude Code reads only the last.
        replaces_ours = word.partition("=")[0] == "--settings" and "--settings" in pointing.options
        if program and (program.bypasses.match(word) or replaces_ours):
            raise Invalid(
                f"With {word[:60]}, {program.title}'s calls could miss the gateway or its rules. "
                "Leave it out.",
                code="gateway_bypassed",
            )
    dropped = _OTHER_ROUTES if endpoint.client_key else (*_OTHER_ROUTES, *_OWN_KEYS)
    kept = {name: value for name, value in environment.items() if name not in dropped}
    variables = kept | _unproxied(endpoint, environment) | pointing.variables
    return [*command[:start], *pointing.options, *command[start:]], variables


def _with_token(headers: str, token: str) -> str:
    others = [line for line in headers.splitlines() if TOKEN_HEADER.lower() not in line.lower()]
    return "\n".join([*others, f"{TOKEN_HEADER}: {token}"])


def _unproxied(endpoint: Endpoint, environment: Mapping[str, str]) -> Variables:
    """Exempt a console on this machine from a proxy, which could not reach it."""
    host = urlsplit(endpoint.url).hostname
    exempt = environment.get("no_proxy") or environment.get("NO_PROXY")
    if host not in ("127.0.0.1", "localhost", "::1") or exempt == "*":
        return {}
    return dict.fromkeys(("no_proxy", "NO_PROXY"), f"{exempt},{host}" if exempt else host)
