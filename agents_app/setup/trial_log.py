"""A log that is held only in memory, so that a test's requests are built as a step's are."""

import secrets

from sessions_app.context.derive import request_for
from sessions_app.context.projection import VERSION, project
from sessions_app.context.window import window_of
from sessions_app.log.append import CONSOLE
from sessions_app.log.event import Draft, Event
from sessions_app.log.packing import MAX_PAYLOAD_CHARS, pack
from sessions_app.log.payloads import AssistantMsg, Instructions, ModelCall, ToolCall, ToolResult
from sessions_app.log.registry import Payload
from sessions_app.messages import Reply, Request


class TrialLog:
    def __init__(self, instructions: Instructions) -> None:
        self._events: list[Event] = []
        self.add(instructions)

    def add(self, *payloads: Payload) -> None:
        for payload in payloads:
            # Whole, however large, so that nothing is written to blob storage.
            event = pack(Draft(payload, inline_chars=MAX_PAYLOAD_CHARS), CONSOLE)
            event.seq = len(self._events) + 1
            self._events.append(event)

    def add_turn(self, reply: Reply, result: str) -> None:
        """Add a reply with its calls, under ids of our own, and this result for each."""
        self.add(
            ModelCall(
                purpose="step",
                model="",
                built_at=len(self._events),
                projection=VERSION,
                digest="",
                estimate=0,
            )
        )
        self.add(AssistantMsg(text=reply.text, thinking=reply.thinking, layout=reply.layout))
        calls = [
            ToolCall(call_id=f"call_{secrets.token_hex(6)}", name=c.name, arguments=c.arguments)
            for c in reply.calls
        ]
        self.add(*calls, *(ToolResult(call_id=call.call_id, text=result) for call in calls))

    def request(self) -> Request:
        return request_for(project(window_of(self._events)))
