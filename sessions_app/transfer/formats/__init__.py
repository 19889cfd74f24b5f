"""The formats of transcripts that an import reads, with one module for each."""

from sessions_app.transfer.formats import (
    atif,
    chat,
    chatgpt,
    claude_code,
    codex,
    langchain,
    mini_swe_agent,
    otlp,
    responses,
    sharegpt,
    swe_agent,
)
from sessions_app.transfer.formats.transcript import Format

CHAT = Format("Chat Completions or Anthropic messages", chat.read, is_document=chat.is_document)

FORMATS = (
    Format("Claude Code", claude_code.read, is_record=claude_code.is_record),
    Format("Codex", codex.read, is_record=codex.is_record),
    Format("OTLP JSON", otlp.read, is_record=otlp.is_record),
    Format("ChatGPT's export", chatgpt.read, is_document=chatgpt.is_document),
    Format("ATIF", atif.read, is_document=atif.is_document),
    Format("SWE-agent", swe_agent.read, is_document=swe_agent.is_document),
    Format(
        "mini-swe-agent", mini_swe_agent.read, mini_swe_agent.is_document, mini_swe_agent.is_message
    ),
    Format("ShareGPT", sharegpt.read, sharegpt.is_document, sharegpt.is_message),
    Format("LangChain and LangGraph", langchain.read, langchain.is_document, langchain.is_message),
    Format("Responses items", responses.read, responses.is_document, responses.is_message),
    CHAT,
)
"""The first that fits is used."""
