from base64 import b64encode

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from sessions_app.context import window
from sessions_app.context.checkpoints import record_checkpoint, reset_context
from sessions_app.context.derive import derive_context, derive_messages, request_for
from sessions_app.context.projection import ContextTooLarge
from sessions_app.llm.client import request_body
from sessions_app.log import table
from sessions_app.log.append import append
from sessions_app.log.payloads import (
    AssistantMsg,
    Feedback,
    Image,
    Instructions,
    Summary,
    SystemAction,
    UserMsg,
)
from sessions_app.messages import Thinking, Usage
from tests.support.caches import as_another_process
from tests.support.logs import answered, called, instructions, prose, result

HELLO = UserMsg(text="Hello")


def outline(session, at=None):
    """Each message as its role and its last line, or the ids of its calls."""
    return [
        (m["role"], *([c["id"] for c in m.get("tool_calls", [])] or m["content"].splitlines()[-1:]))
        for m in derive_messages(session, at)
    ]


def test_the_context_at_an_earlier_point_ignores_what_came_later(session):
    append(session, instructions(), HELLO, AssistantMsg(text="Hi"), Summary(text="Greetings."))

    assert outline(session, at=0) == []
    assert outline(session, at=2) == [("system", "Keep the fleet healthy."), ("user", "Hello")]
    assert outline(session)[1:] == [("user", "Greetings.")]


def test_system_actions_are_not_for_the_model(session):
    append(session, HELLO, SystemAction(action="deployed"))
    assert outline(session) == [("user", "Hello")]


def test_feedback_between_a_call_and_its_result_is_sent_after_both(session):
    append(session, HELLO, called("a"), Feedback(text="Stop!"), result("a"))
    assert outline(session)[1:] == [("assistant", "a"), ("tool", "ok"), ("user", "Stop!")]


def test_input_logged_while_the_model_answered_follows_the_answer_and_its_results(session):
    append(session, HELLO, Feedback(text="Late"), answered(built_at=1), called("a"), result("a"))
    assert outline(session)[1:] == [("assistant", "a"), ("tool", "ok"), ("user", "Late")]


def test_results_are_sent_in_the_order_of_their_calls(session):
    append(session, HELLO, called("a"), called("b"), result("b", "B"), result("a", "A"))
    assert outline(session)[1:] == [("assistant", "a", "b"), ("tool", "A"), ("tool", "B")]


def test_a_call_without_a_result_and_a_result_without_a_call_are_both_made_legal(session):
    append(session, result("nobody", "Stray"), called("a"), HELLO)

    assert outline(session) == [
        ("user", "Stray"),
        ("assistant", "a"),
        ("tool", "No result was recorded for this call."),
        ("user", "Hello"),
    ]


def test_reused_and_illegal_call_ids_are_replaced(session):
    append(session, HELLO, called("a"), result("a", "1"), called("a"), called("é" * 50, "x.y z"))
    append(session, result("a", "2"), result("é" * 50, "3"))

    messages = derive_messages(session)

    assert [m["content"] for m in messages if m["role"] == "tool"] == ["1", "2", "3"]
    assert outline(session)[3] == ("assistant", "call_4_0", "call_5_0")
    assert messages[3]["tool_calls"][1]["function"]["name"] == "x_y_z"


@pytest.mark.parametrize(("size", "limit"), [(5_000, 1_000), (50_000, 1_000), (5_000, 300)])
def test_a_tool_result_is_cut_to_its_head_and_tail_with_a_pointer(session, size, limit):
    text = f"HEAD {prose(size)} TAIL"
    append(session, instructions(tool_result_chars=limit), HELLO, called("a"), result("a", text))

    sent = derive_messages(session)[-1]["content"]

    assert limit - 5 < len(sent) <= limit
    assert (sent[:4], sent[-4:]) == ("HEAD", "TAIL")
    assert "read_event(seq=4)" in sent


def test_one_huge_message_is_clipped_with_a_pointer(session):
    append(session, instructions(max_tokens=6_000), UserMsg(text=f"HEAD {prose(200_000)} TAIL"))

    context = derive_context(session)

    [entry] = context.entries
    assert (entry.message.text[:4], entry.message.text[-4:]) == ("HEAD", "TAIL")
    assert "read_event(seq=2)" in entry.message.text
    assert 1_500 < context.tokens <= 2_100
    assert "at most 2,000 tokens" in entry.clipped


def test_a_session_with_no_agent_shows_the_newest_events_after_a_note(session):
    append(session, *[UserMsg(text=f"{prose(1_000)} #{number}") for number in range(1, 401)])

    context, (note, *kept) = derive_context(session), derive_messages(session)

    assert 24_000 < context.tokens <= 30_000
    assert note["content"] == f"[{400 - len(kept)} earlier events are left out of this context.]"
    assert kept[-1]["content"].endswith("#400")


def test_two_parallel_calls_stay_or_go_whole_wherever_the_context_is_cut(session):
    append(session, instructions(max_tokens=1_200), HELLO, called("a"), called("b"))
    append(session, result("a", "A " + prose(900)), result("b", "B " + prose(900)))

    seen = set()
    for _ in range(70):
        append(session, UserMsg(text=prose(70)))
        messages = derive_messages(session)
        calls = sum(len(message.get("tool_calls", [])) for message in messages)
        seen.add(
            (
                calls,
                sum("A " in m["content"] or "B " in m["content"] for m in messages if m["content"]),
            )
        )

    assert seen == {(2, 2), (0, 0)}


def test_instructions_over_the_cap_are_a_clear_error(session, api):
    append(session, Instructions(text=prose(200_000)), HELLO)

    with pytest.raises(ContextTooLarge) as refused:
        derive_context(session)
    assert refused.value.code == "context_too_large"
    assert api.get("/sessions/notes/context", expect=409)["code"] == "context_too_large"


def test_the_count_rests_on_the_providers_and_estimates_only_what_came_after(session):
    append(session, instructions(), UserMsg(text=prose(4_000)))
    estimate = derive_context(session).estimate
    append(
        session, answered(2, estimate, usage=Usage(input=700, output=2)), AssistantMsg(text="Ok")
    )

    context = derive_context(session)

    assert context.anchored
    assert 700 < context.tokens < 715


def test_a_harsher_tokenizer_is_remembered_across_a_summary(session):
    append(session, instructions(), HELLO, UserMsg(text=prose(8_000)))
    estimate = derive_context(session).estimate
    append(session, answered(3, estimate, usage=Usage(input=estimate * 2, output=2)))
    record_checkpoint(session, Summary(text="Hello.", through=2))

    context = derive_context(session)

    assert not context.anchored
    assert context.tokens == context.estimate * 2


def test_a_picture_is_sent_with_its_message(session):
    data = b64encode(b"\x89PNG pixels").decode()
    append(session, UserMsg(text="Look.", images=(Image(media_type="image/png", data=data),)))

    assert f"data:image/png;base64,{data}" in str(derive_messages(session))
    assert derive_context(session).tokens > 1_600


class TestSignedReasoning:
    def think(self, session, text="Let me see."):
        signed = Thinking(
            text=text, source="thinking", sealed={"signature": "SIG"}, model="scripted"
        )
        append(session, instructions("anthropic"), UserMsg(text="Old"), HELLO, answered(3))
        append(
            session, AssistantMsg(text="Checking.", thinking=(signed,)), called("a"), result("a")
        )

    def blocks(self, session):
        body = request_body(request_for(derive_context(session)))
        return [block["type"] for block in body["messages"][-2]["content"]]

    def test_it_is_sent_back_within_its_epoch(self, session):
        self.think(session)
        assert self.blocks(session) == ["thinking", "text", "tool_use"]

    def test_it_is_left_out_after_a_summary(self, session):
        self.think(session)
        record_checkpoint(session, Summary(text="Old.", through=2))
        assert self.blocks(session) == ["text", "tool_use"]

    def test_it_is_left_out_after_new_instructions_or_tools(self, session):
        self.think(session)
        append(session, instructions("anthropic", max_tokens=20_000))
        assert self.blocks(session) == ["text", "tool_use"]

    def test_it_is_left_out_if_masking_changed_it(self, session):
        self.think(session, "The key is sk-" + "a1B2" * 12)
        assert self.blocks(session) == ["text", "tool_use"]


@pytest.mark.parametrize("checkpointed", [True, False])
def test_the_cost_of_a_context_does_not_grow_with_the_log(session, monkeypatch, checkpointed):
    @as_another_process()
    def rows_read():
        counts = []
        with monkeypatch.context() as patch, CaptureQueriesContext(connection) as queries:
            real = table.select
            patch.setattr(
                table, "select", lambda *given: counts.append(len(found := real(*given))) or found
            )
            derive_context(session)
        return sum(counts), len(queries)

    def grow(count):
        append(session, *[UserMsg(text=prose(1_000))] * count)
        if checkpointed:
            reset_context(session, actor="test")
            append(session, HELLO)

    append(session, instructions())
    grow(300)
    short = rows_read()
    grow(3_000)

    assert rows_read() == short
    assert bool(window.latest_checkpoint(session, session.last_seq)) == checkpointed


def test_events_that_no_model_reads_never_leave_the_database(session, monkeypatch):
    append(session, HELLO, *[SystemAction(action="ping")] * 500)
    fetched, real = [], table.select
    monkeypatch.setattr(table, "select", lambda *by: fetched.extend(found := real(*by)) or found)

    assert outline(session) == [("user", "Hello")]
    assert [event.seq for event in fetched] == [1]


def test_a_message_that_follows_a_batch_too_large_to_keep_stays(session):
    ids = "abcdefgh"
    append(session, instructions(max_tokens=1_200), HELLO, *map(called, ids))
    append(session, *(result(each, prose(1_000)) for each in ids), UserMsg(text="And now?"))

    assert outline(session)[-1] == ("user", "And now?")
