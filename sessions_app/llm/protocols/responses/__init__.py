"""OpenAI's Responses API."""

from sessions_app.llm.protocols.protocol import Protocol, bearer
from sessions_app.llm.protocols.responses import history, parse, reader, request, writer

PROTOCOL = Protocol(
    name="responses",
    title="Responses",
    provider_url="https://api.openai.com/v1",
    path="/responses",
    models_path="/models",
    url_endings=("/responses", "/chat/completions"),
    reply_tokens=16_384,  # Reasoning counts against it.
    needs_output_limit=False,
    headers=bearer,
    body=request.body,
    reader=reader.ResponsesReader,
    payloads_of=parse.payloads_of,
    family="openai",
    history=history.ResponsesHistory(),
    writer=writer.ResponsesWriter,
    limit_fields=("max_output_tokens",),
    own_fields=request.OWN_FIELDS,
)
