"""What a model's output means, in any protocol: answer, reasoning and calls."""

import json
import math
import re
from typing import Any

from sessions_app.messages import ProposedCall
from sessions_app.values import JsonObject

OPEN, CLOSE = "<think>", "</think>"
MAX_ARGUMENT_DEPTH = 50
CUT_OFF = "The reply ended before this call was complete, so it was not run."

REFUSED = "The provider refused or filtered this reply, so none of its calls was run."
CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
# The call markup of Qwen and Hermes, Claude, Llama, Mistral and DeepSeek.
CALL_MARKUP = re.compile(
    r"<(?:tool_call|function_call)s?>\s*(?:[{\[<]|[\w-]+\s*[<({]|\Z)"
    r"|<function=[\w-]|<invoke name=|<\|python_tag\|>|\[TOOL_CALLS\]|<｜(?:tool▁call|DSML｜)"
)
BARE_CALL = re.compile(
    r'\s*(?:```\w*\s*)?(?:<tool_call>\s*)?(?:\[\s*)?\{\s*"name"\s*:\s*"[^"]+"\s*,'
    r'\s*"(?:arguments|parameters)"\s*:'
)


def wrote_call_as_text(text: str) -> bool:
    """Whether the model tried to call a tool in its answer. Markup quoted as code is not a try."""
    return bool(BARE_CALL.match(text) or CALL_MARKUP.search(CODE.sub(" code ", text)))


def split_thinking(text: str) -> tuple[str, str]:
    """Part `<think>` reasoning from the answer. Tags that the answer only mentions stay in it."""
    thoughts = []
    before, closed, after = text.partition(CLOSE)
    if closed and OPEN not in before and not before.endswith("`"):
        # The chat template wrote the opening tag into the prompt.
        thoughts.append(before)
        text = after.lstrip()
    while text.lstrip().startswith(OPEN):
        thought, _, after = text.lstrip().removeprefix(OPEN).partition(CLOSE)
        thoughts.append(thought)
        text = after.lstrip()
    return "\n\n".join(thought.strip() for thought in thoughts).strip(), text


def answer_so_far(text: str) -> str:
    """The answer within a reply that is still arriving, less any tag that is only half there."""
    _, answer = split_thinking(text)
    start = answer.rfind("<", -len(CLOSE))
    if start >= 0 and any(tag.startswith(answer[start:]) for tag in (OPEN, CLOSE)):
        answer = answer[:start]
    return well_formed(answer)


def well_formed(text: str) -> str:
    """Join surrogate pairs that arrived in halves, and replace halves that have no partner."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def propose_call(
    provider_id: str, name: str, raw: str, *, cut_off: bool, refused: bool = False
) -> ProposedCall:
    raw = well_formed(raw)
    arguments: JsonObject = {}
    problem = ""
    if refused:
        problem = REFUSED
    elif cut_off:
        problem = CUT_OFF
    elif not name:
        problem = "The call names no tool."
    else:
        try:
            arguments = _parse_arguments(raw)
        except (ValueError, RecursionError) as error:
            problem = f"The arguments are not a valid JSON object: {error}."
    return ProposedCall(well_formed(provider_id), well_formed(name), arguments, raw, problem)


def _parse_arguments(raw: str) -> JsonObject:
    arguments = json.loads(raw.strip() or "{}", strict=False)
    if not isinstance(arguments, dict):
        raise ValueError("expected named arguments in braces")
    _check_storable(arguments, depth=1)
    return arguments


def _check_storable(value: Any, depth: int) -> None:
    """Python reads more than JSON can carry to the log, to a tool and back to the model."""
    if depth > MAX_ARGUMENT_DEPTH:
        raise ValueError(f"nested more than {MAX_ARGUMENT_DEPTH} deep")
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_storable(item, depth + 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError("a number is not finite")
    elif isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise ValueError("an integer needs more than 64 bits; write it as a string")
