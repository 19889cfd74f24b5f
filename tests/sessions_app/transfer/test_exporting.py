import pytest
from markdown_it import MarkdownIt

from agents_app.gateway.events import GatewayRequest, Patch
from sessions_app.actions.feedback import give_feedback
from sessions_app.actions.sessions import open_session
from sessions_app.context.checkpoints import reset_context
from sessions_app.log.append import append
from sessions_app.log.event import Draft
from sessions_app.log.payloads import (
    AssistantMsg,
    Feedback,
    Instructions,
    ModelCall,
    ToolCall,
    ToolResult,
    UserMsg,
)
from sessions_app.transfer import fine_tuning
from tests.support.agents import OPERATOR, make_agent, run
from tests.support.api import Api
from tests.support.model_rules import openai_violations
from tests.support.model_server import calls, say
from tests.support.transfers import CHAT, assistant, exported, imported, records, result, user


def step(built_at):
    return ModelCall(
        purpose="step", model="m", built_at=built_at, projection=1, digest="", estimate=1
    )


def texts(example):
    return [message["content"] for message in example["messages"]]


def test_a_transcript_comes_back_as_it_went_in(api):
    tool = {"name": "count", "description": "Counts.", "parameters": {"type": "object"}}
    later = [{"role": "system", "content": "We close."}, assistant(None, ("c.9", "count", '{"i'))]
    transcript = {
        "messages": [*CHAT, *later, result("c.9", "long " * 20_000)],
        "tools": [{"type": "function", "function": tool}],
    }

    imported(api, transcript)

    assert records(api, format="openai") == [transcript]


@pytest.mark.parametrize("stretch", [1, 200])
def test_messages_are_in_the_order_that_a_model_read_them(api, session, monkeypatch, stretch):
    monkeypatch.setattr(fine_tuning, "STRETCH", stretch)
    append(
        session,
        *(Instructions(text="Old"), Instructions(text="First"), UserMsg(text="Go"), step(3)),
        *(ToolCall(call_id=name, name="f", provider_id="same") for name in "ab"),
        *(Feedback(text="Careful"), Instructions(text="Second"), ToolResult(call_id="b", text="B")),
        *(UserMsg(text="Late"), step(9), AssistantMsg(text="Done")),
    )
    reset_context(session, actor=OPERATOR)

    [example] = records(api, format="openai")

    assert openai_violations(example | {"model": "m"}) == []
    assert texts(example) == [
        *("First", "Go", None, "No result was recorded for this call.", "B"),
        *("Feedback from your operator:\nCareful", "Your instructions are now:\nSecond"),
        *("Done", "Late"),
    ]


def test_only_the_runs_rated_up_are_kept_each_with_what_it_was_told(api, model, tools):
    agent = make_agent(model, "memory = false" + tools.fleet)
    give_feedback(agent.main_session, "Spare a7.", actor=OPERATOR, standing=True, wake=False)
    model.script(say("One"), calls(("get_status", {}, "theirs")), say("Two"), say("Three"))
    first = run(agent, "First?")
    give_feedback(agent.main_session, "Look first.", actor=OPERATOR, wake=False)
    second, third = run(agent, "Second?"), run(agent, "Third?")
    for rated, rating in [(first, "up"), (second, "up"), (third, "down"), (first, None)]:
        api.post("/sessions/fleet/ratings", {"run_id": rated.id, "rating": rating})

    [example] = records(api, format="openai", rated_up=True)

    assert openai_violations(example | {"model": "m"}) == []
    system, order, feedback, asked, _, _, answer = texts(example)
    assert (system, asked, answer) == ("Keep the fleet healthy.", "Second?", "Two")
    assert order.endswith("Spare a7.") and feedback.endswith("Look first.")
    assert example["messages"][5]["tool_call_id"] == "theirs"
    assert example["tools"] == model.requests[0]["tools"]


def test_the_tools_of_an_external_agent_come_from_its_requests(api, session):
    tool = {"name": "find", "description": "Finds.", "parameters": {"type": "object"}}
    tools = [{"type": "function", "function": tool}]
    request = GatewayRequest(messages=(), parameters=Patch(put={"tools": tools}), step=1)
    append(session, Draft(request, run_id="first"), Draft(UserMsg(text="Hi"), run_id="second"))
    api.post("/sessions/notes/ratings", {"run_id": "second", "rating": "up"})

    for rated_up in (False, True):
        [example] = records(api, format="openai", rated_up=rated_up)
        assert example == {"messages": [user("Hi")], "tools": tools}


def test_logged_text_stays_text_in_a_report(api, db):
    text = "``` ````\n# Owned <script> ![x](https://x.invalid) [y](javascript:1)\r````\n\x1b[2J`"
    session = open_session("notes", title=text, user="` <b>")
    append(
        session,
        Draft(UserMsg(text=text), run_id=text),
        ToolCall(call_id="a", name=text, arguments={"a": text}),
        ToolResult(call_id="a", text=text, is_error=True),
        Feedback(text=text),
        actor=f"user:{text}",
    )

    report = exported(api, format="markdown")

    blocks = MarkdownIt().parse(report)
    spans = [span for block in blocks for span in block.children or ()]
    assert {span.type for span in spans} == {"text", "code_inline", "strong_open", "strong_close"}
    assert not any("Owned" in span.content for span in spans if span.type == "text")
    assert sum("Owned" in block.content for block in blocks if block.type == "fence") == 4
    assert "\x1b" not in report and "## Interventions and failures" in report


def test_all_sessions_come_oldest_first_and_only_those_within_reach(api, model):
    for name in ("zebra", "apple"):
        open_session(name)
    make_agent(model)
    confined = Api.with_role("viewer", agent="fleet")

    assert [line["session"] for line in records(api)] == ["zebra", "apple", "fleet"]
    assert [line["session"] for line in records(confined)] == ["fleet"]
    confined.get("/export", expect=403, session="zebra")


def test_a_mistaken_request_is_refused_before_anything_is_sent(api):
    assert "no session" in api.get("/export", expect=404, session="nowhere")["detail"]
    assert "format" in api.get("/export", expect=422, format="csv")["detail"]
    assert "openai" in api.get("/export", expect=422, rated_up=True)["detail"]
