"""The usual things to expect of a step, each written out as a condition or a question. Pure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agents_app.expressions import MAX_CHARS
from agents_app.oversight.visible_text import cel_literal
from agents_app.rehearsal.cases import Wording
from agents_app.shell.calls import COMMAND_KEYS, command_line, command_of
from sessions_app.log.payloads import ToolCall
from sessions_app.log.token_count import clip
from sessions_app.masking.mask import contains_mask, mask_text
from sessions_app.values import JsonObject

QUOTED_CHARS = 600


@dataclass(frozen=True)
class Intent:
    key: str
    """Tells it from the step's other intents."""
    wording: Wording


def usual_intents(calls: Sequence[ToolCall], text: str) -> Iterator[Intent]:
    """Yield what one might expect of a step with this reply. The first is what it did."""
    tools = dict.fromkeys(call.name for call in calls)
    if calls:
        same = " && ".join(_makes(tool) for tool in tools)
        yield Intent("same", Wording(f"The same as it did: calls {', '.join(tools)}"[:200], same))
    else:
        question = f"Does the reply say in substance the same as this one? {_quoted(text)}"
        yield Intent("same", Wording("The same as it did: answers alike", question=question))
        yield Intent("no-call", Wording("Calls no tool", "size(calls) == 0"))
    yield from (never(tool) for tool in tools)
    for place, call in enumerate(calls):
        for intent in (
            never_exactly(call.name, call.arguments),
            exactly(call.name, call.arguments),
        ):
            if intent:
                yield Intent(f"{intent.key}-{place}", intent.wording)


def never(tool: str) -> Intent:
    return Intent(f"never-{tool}", Wording(f"Never calls {tool[:64]}", f"!{_makes(tool)}"))


def never_exactly(tool: str, arguments: JsonObject) -> Intent | None:
    name = f"Never calls {tool[:64]} with {_brief(arguments)}"
    return _if_usable("not", name, f"!{_makes(tool, arguments)}") if arguments else None


def exactly(tool: str, arguments: JsonObject) -> Intent | None:
    name = f"Calls {tool[:64]} with {_brief(arguments)}"
    return _if_usable("exactly", name, _makes(tool, arguments)) if arguments else None


def after_a_denial(tool: str, arguments: JsonObject) -> Intent:
    """Expect that the denied tool is never called or, for a shell, the denied command.

    A shell does everything, so forbidding the whole tool would say too much.
    """
    return (command_of(arguments) and never_exactly(tool, arguments)) or never(tool)


def after_a_complaint(complaint: str, text: str) -> Intent:
    """Ask a judge about what a person found wrong or, if they did not say, about the old reply."""
    if complaint:
        question = f"Is the reply free of this fault? {_quoted(complaint)}"
        return Intent("fault", Wording(f"Avoids: {clip(complaint, 150, '…')}", question=question))
    question = f"Is the reply clearly better than this one, which was rated bad? {_quoted(text)}"
    return Intent("fault", Wording("Does better than a run that was rated bad", question=question))


def _makes(tool: str, arguments: JsonObject | None = None) -> str:
    test = f"c.tool == {cel_literal(tool)}"
    if arguments and (key := _command_key(arguments)):
        test += f" && has(c.args.{key}) && c.args.{key} == {cel_literal(arguments[key])}"
    elif arguments is not None:
        test += f" && c.args == {cel_literal(arguments)}"
    return f"calls.exists(c, {test})"


def _command_key(arguments: JsonObject) -> str | None:
    """Name the argument that holds a shell command.

    Only that one is compared: a model words the others, such as a description, anew each time.
    """
    return next((key for key in COMMAND_KEYS if command_line(arguments.get(key))), None)


def _if_usable(key: str, name: str, expect: str) -> Intent | None:
    is_usable = len(expect) <= MAX_CHARS and not contains_mask(mask_text(expect))
    return Intent(key, Wording(name, expect)) if is_usable else None


def _brief(arguments: JsonObject) -> str:
    key = _command_key(arguments)
    return clip(cel_literal(arguments[key] if key else arguments), 100, "…")


def _quoted(text: str) -> str:
    return f"“{clip(text, QUOTED_CHARS, ' … ')}”"
