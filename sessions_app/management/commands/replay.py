"""`harness replay`"""

import json
from argparse import ArgumentParser
from typing import Any

from sessions_app.context.derive import chat_messages, derive_context
from sessions_app.log.read import find_session
from sessions_app.management.base import ConsoleCommand
from sessions_app.values import JsonObject, inert


class Command(ConsoleCommand):
    help = "Print a session's context as it is, or as it was."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("session")
        parser.add_argument("--at", type=int, metavar="SEQ", help="once this event was stored")
        parser.add_argument("--json", action="store_true", help="in Chat Completions form")

    def handle(self, *, session: str, at: int | None, **options: Any) -> None:
        context = derive_context(find_session(session), at)
        messages = chat_messages(context)
        if options["json"]:
            self.stdout.write(
                json.dumps({"messages": messages, "tokens": context.tokens}, indent=2)
            )
            return
        for message in messages:
            self.stdout.write(inert(_readable(message)) + "\n\n")
        self.tell(
            f"{len(messages)} messages, about {context.tokens:,} tokens, at event {context.at}."
        )


def _readable(message: JsonObject) -> str:
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "\n".join(part.get("text", "[image]") for part in content)
    calls = [
        f"{call['id']}: {call['function']['name']} {call['function']['arguments']}"
        for call in message.get("tool_calls", ())
    ]
    heading = f"── {message['role']} {message.get('tool_call_id', '')}".rstrip()
    return "\n".join(filter(None, [heading, content, *calls]))
