"""What a client may be shown of the answer of the model's server."""

import httpx2

from sessions_app.llm.spec import Connection

_PASSED_ON: tuple[str, ...] = (
    "content-type",
    "retry-after",
    "x-should-retry",
    "x-request-id",
    "x-ratelimit-",
)
_PASSED_ON += ("request-id", "anthropic-ratelimit-", "x-codex-", "x-models-etag", "openai-model")
SHORTEST_KEY = 8


def headers_for_client(response: httpx2.Response) -> dict[str, str]:
    headers = response.headers.items()
    return {name: value for name, value in headers if name.startswith(_PASSED_ON)}


def without_key(connection: Connection, content: bytes) -> bytes:
    """Some servers quote the key that they refuse, and the client is not meant to have it."""
    key = connection.api_key.strip().encode()
    return content.replace(key, b"[key]") if len(key) >= SHORTEST_KEY else content


def with_query(path: str, query: str) -> str:
    """Add the one part of a client's query that belongs to a protocol."""
    return f"{path}?beta=true" if "beta=true" in query.split("&") else path
