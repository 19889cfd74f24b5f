"""Reads what a client says in its headers, and picks those that go on to the model's server."""

from collections.abc import Mapping
from dataclasses import dataclass, field

SESSION_HEADER = "X-Harness-Session"
TOKEN_HEADER = "X-Harness-Token"

TITLES = "titles"
_KEYS = ("authorization", "x-api-key", "api-key")
_OWN_SESSIONS = ("x-claude-code-session-id", "session-id", "session_id")
_PROTOCOL = (
    *("anthropic-", "x-claude-code-"),
    *("openai-beta", "x-openai-", "x-codex-", "originator", "session-id", "thread-id"),
)
_ACCOUNT = (
    *_KEYS,
    "chatgpt-account-id",
    "openai-organization",
    "openai-project",
    "user-agent",
    "x-app",
)


@dataclass(frozen=True)
class Caller:
    token: str = field(default="", repr=False)
    """The console's."""
    keys: tuple[str, ...] = field(default=(), repr=False)
    """The client's own credentials for the provider, if it sent any beside the token."""
    own_session: str = ""
    """The id that a coding agent gives its session."""
    sub_agent: str = ""
    protocol_headers: dict[str, str] = field(default_factory=dict, hash=False)
    account_headers: dict[str, str] = field(default_factory=dict, repr=False, hash=False)
    """Forwarded only with `client_key`."""
    query: str = ""

    @classmethod
    def of(cls, headers: Mapping[str, str], query: str = "") -> "Caller":
        given = {n.lower(): v for n, v in headers.items() if v.isascii() and v.isprintable()}
        keys = [key for name in _KEYS if (key := _key_in(name, given.get(name, "")))]
        token = given.get(TOKEN_HEADER.lower(), "").strip()
        session = next(filter(None, map(given.get, _OWN_SESSIONS)), "")
        thread = given.get("thread-id", session)
        if '"thread_title"' in given.get("x-codex-turn-metadata", ""):
            # Codex asks for each title under a new id, and need not say whose title it is.
            session = thread = given.get("x-codex-parent-thread-id", TITLES)
        own_keys = tuple(key for key in keys if key != token) if token else ()
        token = token or next(iter(keys), "")
        given = {name: value for name, value in given.items() if not (token and token in value)}
        return cls(
            token=token,
            keys=own_keys,
            own_session=session,
            sub_agent=given.get("x-claude-code-agent-id") or (thread if thread != session else ""),
            protocol_headers={n: v for n, v in given.items() if n.startswith(_PROTOCOL)},
            account_headers={n: v for n, v in given.items() if n in _ACCOUNT},
            query=query,
        )


def _key_in(name: str, value: str) -> str:
    scheme, _, secret = value.partition(" ")
    if name == "authorization":
        return secret.strip() if scheme.lower() == "bearer" else ""
    return value.strip()
