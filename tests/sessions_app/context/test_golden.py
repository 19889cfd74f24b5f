"""Pins projection version 1. If this fails, recorded requests no longer verify: add a version."""

import json
from pathlib import Path

import pytest

from sessions_app.context import projection
from sessions_app.context.checkpoints import record_checkpoint
from sessions_app.context.derive import derive_context, request_for
from sessions_app.context.summariser import SummaryPart, _request
from sessions_app.llm.client import request_body
from sessions_app.log.append import append
from sessions_app.log.payloads import (
    AssistantMsg,
    Feedback,
    Notice,
    Observation,
    OrderRetired,
    State,
    Summary,
    UserMsg,
)
from sessions_app.log.payloads.limits import Limits
from sessions_app.messages import Thinking, ToolSpec
from tests.support.logs import answered, called, instructions, interleaved_reply, result

GOLDEN = Path(__file__).parent / "golden"


def requests_of_a_varied_log(session, protocol, prompt_version=1):
    setup = instructions(protocol, max_tokens=3_000, tool_result_chars=120)
    setup = setup.model_copy(update={"tools": (ToolSpec(name="check", description="Look."),)})
    thinking = Thinking(text="Hm.", source="thinking", sealed={"signature": "S"}, model="scripted")
    checking = AssistantMsg(text="Checking.", thinking=(thinking,))
    if protocol == "responses":
        checking = interleaved_reply(protocol, "Checking. Both of them.", calls=2)
    append(
        session,
        setup,
        Feedback(text="Never email suppliers.", order_id="one"),
        State(values={"target": 8}),
        UserMsg(text="How are we doing?"),
        AssistantMsg(text="Well."),
    )
    record_checkpoint(session, Summary(text="- All was well.", through=5, method="model"))
    append(
        session,
        Observation(text='{"capacity": 97}', source="get_status"),
        Feedback(text="Look at i-1."),
        answered(built_at=7),
        checking,
        called("a", id="i-1"),
        called("a", id="i-2"),
        result("a", " ".join(f"offer-{number}" for number in range(100))),
        OrderRetired(order_id="one", text="Never email suppliers."),
        result("stray", "Late."),
        UserMsg(text="数" * 400),
        Notice(text="It is noon.", kind="wake"),
    )
    part = SummaryPart(after=5, through=15, room=2_000, limits=Limits(), checkpoint=6)
    return {
        "step": request_body(request_for(derive_context(session))),
        "summary": request_body(_request(session, setup.model, part, prompt_version)),
    }


@pytest.mark.parametrize("protocol", ["openai", "anthropic", "responses"])
def test_a_released_projection_never_changes(session, protocol):
    golden = GOLDEN / f"v{projection.VERSION}-{protocol}.json"
    built = json.dumps(requests_of_a_varied_log(session, protocol), indent=1, ensure_ascii=False)
    assert built + "\n" == golden.read_text(encoding="utf-8")


def test_the_second_summary_prompt_never_changes(session):
    built = requests_of_a_varied_log(session, "openai", prompt_version=2)["summary"]
    assert built == json.loads((GOLDEN / "summary-v2-openai.json").read_text(encoding="utf-8"))
