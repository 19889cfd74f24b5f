"""OpenAI's Chat Completions, which most other servers imitate."""

from sessions_app.llm.protocols.chat_completions import history, parse, reader, request, writer
from sessions_app.llm.protocols.protocol import Protocol, bearer

PROTOCOL = Protocol(
    name="openai",
    title="Chat Completions",
    provider_url="https://api.openai.com/v1",
    path="/chat/completions",
    models_path="/models",
    url_endings=("/chat/completions",),
    reply_tokens=4096,
    needs_output_limit=False,
    headers=bearer,
    body=request.body,
    reader=reader.ChatCompletionsReader,
    payloads_of=parse.payloads_of,
    family="openai",
    history=history.ChatCompletionsHistory(),
    writer=writer.ChatCompletionsWriter,
    done_event={"choices": [{"finish_reason": "stop"}]},
)
