"""Text of several kinds, and shorthand for writing logs by hand."""

import json
from base64 import b64encode
from random import Random

from sessions_app.context import projection
from sessions_app.log.payloads import AssistantMsg, Instructions, ModelCall, ToolCall, ToolResult
from sessions_app.log.payloads.limits import Limits
from sessions_app.messages import Block, Layout, ModelProfile, Thinking

SENTENCE = "the fleet holds near its target while three instances load and prices stay low"


def prose(chars, seed=0):
    return " ".join(Random(seed).choices(SENTENCE.split(), k=chars // 4))[:chars]


def records(chars, seed=0):
    random = Random(seed)
    rows = [
        {"id": f"i-{random.getrandbits(24):x}", "usd": round(random.random(), 3)}
        for _ in range(chars // 28 + 1)
    ]
    return json.dumps(rows, separators=(",", ":"))


def chinese(chars, seed=0):
    return "".join(Random(seed).choices("集群容量接近目标三个实例正在加载价格保持低位。", k=chars))


def base64(chars, seed=0):
    return b64encode(Random(seed).randbytes(chars * 3 // 4)).decode()


TEXTS = (prose, records, chinese, base64)


def instructions(protocol="openai", **limits):
    profile = ModelProfile(name="main", protocol=protocol, model="scripted", max_output_tokens=100)
    return Instructions(text="Keep the fleet healthy.", model=profile, limits=Limits(**limits))


def answered(built_at, estimate=0, **facts):
    """The record of a step whose request was built at that `seq`."""
    fixed = {"purpose": "step", "model": "scripted", "projection": projection.VERSION, "digest": ""}
    return ModelCall(**fixed, built_at=built_at, estimate=estimate, **facts)


def interleaved_reply(protocol, text, calls):
    """A reply as that protocol's reader leaves it, with sealed reasoning before every block."""
    half = len(text) // 2
    rest = [Block(kind="text", chars=half), Block(kind="text", chars=len(text) - half)]
    rest[1:1] = [Block(kind="call")] * calls
    if protocol == "openai":
        signed = Block(kind="call", sealed={"extra_content": {"signature": "S"}})
        blocks, source = [Block(kind="text"), *[signed] * calls], "reasoning_details"
        seals = [{"type": "reasoning.text", "signature": "S"}]
    elif protocol == "anthropic":
        blocks, source = [b for block in rest for b in (Block(kind="thinking"), block)], "thinking"
        seals = [{"signature": f"S{n}"} for n in range(len(rest))]
    else:
        blocks, source = [], "summary_text"
        for n, block in enumerate(rest):
            phase = {"phase": "commentary"} if block.kind == "text" else {}
            named = block.model_copy(update={"sealed": {"id": f"item_{n}"} | phase})
            blocks += [Block(kind="thinking"), named]
        seals = [
            {"id": f"rs_{n}", "encrypted_content": "E", "parts": [3]} for n in range(len(rest))
        ]
    return AssistantMsg(
        text=text,
        thinking=[Thinking(text="Hm.", source=source, sealed=s, model="scripted") for s in seals],
        layout=Layout(model="scripted", protocol=protocol, blocks=blocks),
    )


def called(call_id, name="check", **arguments):
    return ToolCall(call_id=call_id, name=name, arguments=arguments)


def result(call_id, text="ok"):
    return ToolResult(call_id=call_id, text=text)
