"""What a model's output means, in any protocol: answer, reasoning and calls."""

import json
import math
import re
from functools import reduce
from typing import Any

from sessions_app.messages import ProposedCall
from sessions_app.values import JsonObject, well_formed

OPEN, CLOSE = "<think>", "</think>"
MAX_ARGUMENT_DEPTH = 50
CUT_OFF = "The reply ended before this call was complete, so it was not run."
REFUSED = "The provider refused or filtered this reply, so none of its calls was run."

_TURN = "<|start|>assistant"
_ANALYSIS, _FINAL = "<|channel|>analysis<|message|>", "<|channel|>final<|message|>"
_CHANNEL_END = re.compile(r"<\|end\|>|(?=<\|(?:start|channel)\|>)")
REASONING_TAGS = {
    OPEN: re.compile(CLOSE),
    "<thought>": re.compile("</thought>"),
    "<thinking>": re.compile("</thinking>"),
    "[THINK]": re.compile(r"\[/THINK]"),
    _ANALYSIS: _CHANNEL_END,
    _TURN + _ANALYSIS: _CHANNEL_END,
}
"""Each tag that opens reasoning, with what closes it. The channels are those of gpt-oss."""
_OPENING = re.compile(rf"\s*+({'|'.join(map(re.escape, REASONING_TAGS))})")
_FINAL_CHANNEL = re.compile(rf"\s*+(?:{re.escape(_TURN)})?{re.escape(_FINAL)}")
_FINAL_ENDS = ("<|return|>", "<|end|>")
# A server that strips special tokens leaves only the channels' names, run into their text.
_BARE_ANALYSIS, _BARE_FINAL = re.compile(r"analysis(?=[A-Z])"), "assistantfinal"
_OPENINGS = (*REASONING_TAGS, _FINAL, _TURN + _FINAL, "analysis")

CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
# The call markup of Qwen and Hermes, Claude, Llama, Mistral, DeepSeek, Kimi and gpt-oss.
CALL_MARKUP = re.compile(
    r"<(?:tool_call|function_call)s?>\s*+(?:[{\[<]|[\w-]++\s*+[<({]|\Z)"
    r"|<function=[\w-]|<invoke name=|<\|python_tag\|>|\[TOOL_CALLS\]|<｜(?:tool▁call|DSML｜)"
    r"|<\|tool_call_begin\|>\s*+(?:functions\.|[\w-]++:\d|[{<]|\Z)"
    r"|(?:(?m:^) *+|commentary |analysis |assistant |\|> ?)to=functions\.[\w-]"
    r"|to=functions\.[\w-]++\s*+(?:json|code)?\s*+(?:\{|<\|)"
)
_NAME = r'"name"\s*:\s*"[^"]+"\s*,\s*'
_ID = r'(?:"(?:call_)?id"\s*:\s*"[^"]*"\s*,\s*)*+'
_TYPE = r'"type"\s*:\s*"(?:function|function_call|tool|tool_call|tool_use)"\s*,\s*'
BARE_CALL = re.compile(
    r"\s*+(?:```\w*\s*+)?(?:<tool_call>\s*+)?(?:\[\s*+)?\{\s*+"
    rf'(?:{_NAME}"(?:arguments|parameters)"|{_ID}{_TYPE}{_ID}(?:"function"\s*:\s*\{{\s*)?'
    rf'{_NAME}{_ID}"(?:arguments|parameters|input|args)")\s*:'
)
# Gemini's and Gemma's. With prose both before and after it, it is an example, not a call.
_TOOL_FENCE = r"```tool_(?:code|call)\s"
FENCED_CALL = re.compile(
    rf"\A\s*+{_TOOL_FENCE}|{_TOOL_FENCE}(?:[^`]|`(?!``))*+(?:```\s*+)?(?:\Z|```tool_)"
)


def wrote_call_as_text(text: str) -> bool:
    """Whether the model tried to call a tool in its answer. Markup quoted as code is not a try."""
    unquoted = CODE.sub(" code ", text)
    return bool(BARE_CALL.match(text) or FENCED_CALL.search(text) or CALL_MARKUP.search(unquoted))


def split_thinking(text: str) -> tuple[str, str]:
    """Part the reasoning that opens a reply from the answer. Tags that the answer mentions stay."""
    thought, at = _opened_by_the_prompt(text)
    thoughts = [thought]
    while opening := _OPENING.match(text, at):
        closing = REASONING_TAGS[opening[1]].search(text, opening.end())
        end, at = closing.span() if closing else (len(text), len(text))
        thoughts.append(text[opening.end() : end])
    answer = text[at:].lstrip() if at else text
    if final := _FINAL_CHANNEL.match(answer):
        answer = reduce(str.removesuffix, _FINAL_ENDS, answer[final.end() :].rstrip())
    return "\n\n".join(filter(None, map(str.strip, thoughts))), answer


def _opened_by_the_prompt(text: str) -> tuple[str, int]:
    """Return reasoning that has no opening tag, and where it ends.

    A chat template may write that tag into the prompt.
    """
    if text.startswith("analysis") and (end := text.find(_BARE_FINAL)) > 0:
        return text[len("analysis") : end], end + len(_BARE_FINAL)
    before, closed, _ = text.partition(CLOSE)
    if not closed or _OPENING.match(text) or OPEN in before or before.endswith("`"):
        return "", 0
    return before, len(before) + len(CLOSE)


def answer_so_far(text: str) -> str:
    """The answer within a reply that is still arriving, less any tag that is only half there."""
    _, answer = split_thinking(text)
    begun = answer.lstrip()
    if _BARE_ANALYSIS.match(answer) or any(tag.startswith(begun) for tag in _OPENINGS):
        return ""
    start = answer.rfind("<", -len(_FINAL_ENDS[0]))
    if start >= 0 and any(tag.startswith(answer[start:]) for tag in (CLOSE, *_FINAL_ENDS)):
        answer = answer[:start]
    return well_formed(answer)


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
