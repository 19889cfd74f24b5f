"""Anthropic's Messages."""

from sessions_app.llm.protocols.anthropic import history, parse, reader, request, writer
from sessions_app.llm.protocols.protocol import Protocol, bearer

ANTHROPIC_VERSION = "2023-06-01"


def _headers(key: str) -> dict[str, str]:
    """Send the key in both headers, since compatible servers differ in which they read."""
    version = {"anthropic-version": ANTHROPIC_VERSION}
    return bearer(key) | version | ({"x-api-key": key} if key else {})


PROTOCOL = Protocol(
    name="anthropic",
    title="Anthropic Messages",
    provider_url="https://api.anthropic.com",
    path="/v1/messages",
    models_path="/v1/models?limit=1000",
    url_endings=("/v1/messages", "/v1"),
    reply_tokens=request.DEFAULT_MAX_TOKENS,
    needs_output_limit=True,
    headers=_headers,
    body=request.body,
    reader=reader.AnthropicReader,
    payloads_of=parse.payloads_of,
    family="anthropic",
    history=history.AnthropicHistory(),
    writer=writer.AnthropicWriter,
)
