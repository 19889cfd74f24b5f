"""What a client may be shown of the answer of the model's server."""

import httpx2

from sessions_app.llm.spec import Connection
from sessions_app.values import JsonObject

_PASSED_ON = (
    *("content-type", "retry-after", "x-should-retry", "x-request-id", "x-ratelimit-"),
    *("request-id", "anthropic-ratelimit-", "x-codex-", "x-models-etag", "openai-model"),
)
SHORTEST_KEY = 8
FAILED_IN_A_CALL = "The model's server failed in mid-reply. The session's log has its words."


def headers_for_client(response: httpx2.Response) -> dict[str, str]:
    headers = response.headers.items()
    return {name: value for name, value in headers if name.startswith(_PASSED_ON)}


def without_key(connection: Connection, content: bytes) -> bytes:
    """Some servers quote the key that they refuse, and the client is not meant to have it."""
    key = connection.api_key.strip().encode()
    return content.replace(key, b"[key]") if len(key) >= SHORTEST_KEY else content


def error_of(body: JsonObject) -> JsonObject:
    """Return the error in a body or an event, without any piece of the reply that is beside it."""
    error = body.get("error") or body
    return error if isinstance(error, dict) else {"message": str(error)}


def quotes_a_call(body: JsonObject) -> bool:
    """Groq returns a call that it rejects inside the error, and some clients run it from there."""
    return "failed_generation" in error_of(body)


def without_words(body: JsonObject) -> JsonObject:
    """Keep of an error that may quote a call only what tells a client whether to retry."""
    labels = {key: value for key, value in error_of(body).items() if key in ("type", "code")}
    return {"error": labels | {"message": FAILED_IN_A_CALL}}


def with_query(path: str, query: str) -> str:
    """Add the one part of a client's query that belongs to a protocol."""
    return f"{path}?beta=true" if "beta=true" in query.split("&") else path
