"""As much of a Chat Completions request and reply as the stand-in needs."""

import secrets
from dataclasses import dataclass

from pydantic import BaseModel, Field

from sessions_app.values import JsonObject, dumps


class Function(BaseModel):
    name: str
    arguments: str = ""


class WireTool(BaseModel):
    """A tool that is on offer or, with an id, a call to it."""

    id: str = ""
    function: Function


class WirePart(BaseModel):
    text: str = ""


class ChatMessage(BaseModel):
    role: str
    content: str | list[WirePart] | None = None
    tool_calls: list[WireTool] | None = None
    tool_call_id: str = ""

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content)
        return self.content or ""


class ChatRequest(BaseModel):
    model: str = ""
    messages: list[ChatMessage] = Field(min_length=1)
    tools: list[WireTool] = []
    stream: bool = False

    @property
    def system(self) -> str:
        return self.messages[0].text if self.messages[0].role == "system" else ""


@dataclass(frozen=True)
class Answer:
    text: str
    calls: tuple[tuple[str, JsonObject], ...] = ()
    """Each a tool's name and its arguments."""

    @property
    def finish(self) -> str:
        return "tool_calls" if self.calls else "stop"

    def message(self) -> JsonObject:
        calls = [
            {
                "id": f"call_{secrets.token_hex(6)}",
                "type": "function",
                "function": {"name": name, "arguments": dumps(arguments)},
            }
            for name, arguments in self.calls
        ]
        message = {"role": "assistant", "content": self.text}
        return message | {"tool_calls": calls} if calls else message
