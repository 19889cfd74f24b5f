"""What a client may be shown of the answer of the model's server."""

import httpx2

from sessions_app.llm.spec import Connection

_PASSED_ON = ("content-type", "retry-after", "x-should-retry", "x-request-id", "x-ratelimit-")
SHORTEST_KEY = 8


def headers_for_client(response: httpx2.Response) -> dict[str, str]:
    headers = response.headers.items()
    return {name: value for name, value in headers if name.startswith(_PASSED_ON)}


def without_key(connection: Connection, content: bytes) -> bytes:
    """Some servers quote the key that they refuse, and the client is not meant to have it."""
    key = connection.api_key.strip().encode()
    return content.replace(key, b"[key]") if len(key) >= SHORTEST_KEY else content
