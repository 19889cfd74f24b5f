"""Reading by event type: what a group hides is hidden everywhere, and so are its copies."""

import json
from urllib.parse import quote

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from agents_app.events import Trigger
from agents_app.oversight.alerts import acknowledge, raise_alert
from agents_app.oversight.approvals import decide, pending
from sessions_app.access.event_types import grantable_types
from sessions_app.access.groups import save_group
from sessions_app.access.policy import Principal
from sessions_app.access.tokens import create_token
from sessions_app.access.users import add_user
from sessions_app.actions.feedback import give_feedback
from sessions_app.actions.orders import retire_order
from sessions_app.actions.sessions import open_session
from sessions_app.context.checkpoints import record_checkpoint
from sessions_app.live import partial_replies
from sessions_app.live.viewer import Viewer
from sessions_app.log.append import append
from sessions_app.log.event import Event
from sessions_app.log.payloads import (
    AssistantMsg,
    ModelCall,
    Observation,
    Summary,
    ToolCall,
    ToolResult,
    UserMsg,
)
from sessions_app.log.read import head_seq
from sessions_app.models import Role, User
from tests.support.agents import OPERATOR, events, make_agent, run, work
from tests.support.api import Api
from tests.support.memories import keep
from tests.support.model_server import call, calls
from tests.support.pages import markup, next_message, words
from tests.support.routes import filled, routes
from tests.support.transfers import exported, records, upload

PLANTED = {
    "USER_MSG": "aardvark",
    "ASSISTANT_MSG": "bandicoot",
    "OBSERVATION": "capybara",
    "TOOL_CALL": "dugong",
    "TOOL_RESULT": "echidna",
    "FEEDBACK": "fennec",
    "INSTRUCTIONS": "fleet healthy",
}
RULE = '[[agents.fleet.rules]]\ntool = "stop_instance"\nthen = "ask"'


def reader(*types, all_but=None, role=Role.OPERATOR):
    """One client, with both the cookie of a person and a token in a group that reads these."""
    name = f"reader{User.objects.count()}"
    save_group(name, grantable_types() - set(all_but) if all_but else types, actor=OPERATOR)
    api = Api(create_token(name, role, groups=[name]))
    api.client.force_login(add_user(name, role, [name], actor=OPERATOR))
    return api


@pytest.fixture
def chat(db, model, tools):
    """A conversation that has a word planted in each type, and every kind of copy of those."""
    tools.answers |= {"/status": {"seen": "capybara"}, "/stop/dugong": {"stopped": "echidna"}}
    agent = make_agent(model, f'observe = "get_status"\nverdict = true\n{tools.fleet}{RULE}')
    chat = open_session("chat", agent="fleet", user="u1")
    everything = " ".join(PLANTED.values())
    keep("The aardvark met a bandicoot, a capybara, a dugong, an echidna and a fennec.", "user:u1")
    for _ in range(2):
        order = give_feedback(chat, "Feed the fennec.", actor=OPERATOR, standing=True, wake=False)
    retire_order(chat, order.payload["order_id"], actor=OPERATOR)

    stop, note = call("stop_instance", id="dugong"), call("update_state", changes={"a": "dugong"})
    model.script(calls(stop, note, text="The bandicoot thinks."))
    run(agent, "Mind the aardvark.", chat)
    model.script(
        calls(call("read_event", seq=events(chat, "USER_MSG")[0].seq)),
        call("verdict", verdict="act", reason="dugong"),
    )
    decide(pending().get(), "approve", actor=OPERATOR)
    work()

    acknowledge(raise_alert(agent, chat, "capybara dugong", key="old"), actor=OPERATOR)
    raise_alert(agent, chat, "capybara dugong", key="open")
    append(chat, Trigger(reason="USER_MSG 1", payload={"text": everything}, source="other"))
    record_checkpoint(chat, Summary(text=everything))
    model.script(stop)
    run(agent, session=chat)
    assert {"MEMORIES_RECALLED", "RUN_ENDED", "STATE"} <= {e.event_type for e in events(chat)}
    return chat


def all_that_is_read(api, chat, hidden):
    """The answer of every GET outside the admin, by address."""
    values = {"name": "chat", "approval_id": pending().get().pk, "run_id": pending().get().run_id}
    values["memory_id"] = events(chat, "MEMORIES_RECALLED")[0].payload["memories"][0]["id"]
    seqs = [events(chat, name)[0].seq for name in (*hidden, "SUMMARY")]
    seqs.append(events(chat, "MODEL_CALL")[-1].seq)
    asked = f"?after=0&through={head_seq(chat)}&scope=user:u1&id={values['approval_id']}"
    addresses = {"/", "/agents/fleet/", "/api/v1/export", "/api/v1/export?format=markdown"}
    addresses.add("/api/v1/search?limit=100")
    for path in ("/trace/", "/api/v1/trace"):
        addresses |= {f"{path}?session=chat&seq={seq}" for seq in seqs}
    # A session's search links to the same search of all sessions, with the words that it was sent.
    echo = "/search/?q=" + quote(" ".join(PLANTED.values()))
    for route in routes():
        if route.startswith(("/admin/", "/sign-")) or route.endswith("/stream"):
            continue
        search = "&q=" + "+".join(PLANTED.values()) if route.endswith("search") else ""
        addresses |= {filled(route, **values, seq=seq) + asked + search for seq in seqs}
    for address in sorted(addresses):
        answer = api.client.get(address)
        assert answer.status_code < 500, address
        yield address, answer.getvalue().decode().replace(echo, "")


def test_an_unrestricted_reader_would_find_every_planted_word(chat):
    api = reader(*grantable_types())
    for address in ("/sessions/chat/", "/api/v1/export"):
        text = api.client.get(address).getvalue().decode()
        assert all(word in text for word in PLANTED.values())
        assert "Hidden" not in text and '"withheld":true' not in text
    api.get("/sessions/chat/context")


@pytest.mark.parametrize(
    "hidden",
    [
        ("USER_MSG",),
        ("TOOL_CALL",),
        ("OBSERVATION", "INSTRUCTIONS"),
        ("FEEDBACK",),
        ("ASSISTANT_MSG", "TOOL_RESULT"),
    ],
    ids="+".join,
)
@pytest.mark.slow
def test_no_route_gives_away_a_hidden_type_or_a_copy_of_it(chat, hidden):
    for address, text in all_that_is_read(reader(all_but=hidden), chat, hidden):
        for event_type in hidden:
            assert PLANTED[event_type] not in text, address


def test_a_denied_event_is_a_placeholder_in_its_place(session):
    append(session, ToolCall(call_id="a", name="look"), ToolResult(call_id="a", text="Salary"))
    append(session, UserMsg(text="Salary"), AssistantMsg(text="Done."))
    api = reader("TOOL_CALL", "ASSISTANT_MSG")

    listed = api.get("/sessions/notes/events")["events"]
    assert [(each["seq"], each["withheld"]) for each in listed] == [
        *((1, False), (2, True), (3, True), (4, False))
    ]
    assert (listed[2]["event_type"], listed[2]["payload"]) == ("USER_MSG", {})
    page = words(markup(api.client.get("/sessions/notes/")))
    assert "Result Hidden" in page and "None yet" not in page and "Done." in page
    refusal = api.get("/sessions/notes/context", expect=403)
    assert refusal["code"] == "event_type_withheld" and "TOOL_RESULT, USER_MSG" in refusal["detail"]
    assert api.get("/sessions/notes/context", at=0)["messages"] is not None


def test_an_export_has_placeholders_that_can_be_neither_guessed_nor_imported(api, session):
    append(session, UserMsg(text="Yes"), AssistantMsg(text="Done."))
    restricted = reader("ASSISTANT_MSG")

    hidden, shown = records(restricted)
    assert (hidden["payload"], hidden.get("salt") or "", bool(shown["salt"])) == ({}, "", True)
    assert "Hidden" in exported(restricted, format="markdown")
    restricted.get("/export", expect=403, format="openai")
    renamed = "".join(json.dumps(each | {"session": "copy"}) + "\n" for each in (hidden, shown))
    assert "placeholders" in upload(api, renamed.encode(), expect=422)["detail"]


def test_hidden_events_neither_take_a_place_in_a_search_nor_sway_its_order(session):
    apart = [AssistantMsg(text="Nothing.")] * 5
    append(session, AssistantMsg(text="Lunch is ready."), UserMsg(text="Lunch merger"), *apart)
    append(session, AssistantMsg(text="Lunch is ready."))
    api = reader("ASSISTANT_MSG")

    def found(query, k=10):
        return [each["seq"] for each in api.get("/sessions/notes/search", q=query, k=k)["events"]]

    assert found("merger") == []
    assert found("lunch merger") == found("lunch zebra") == [8, 1]
    assert found("lunch merger", k=1) == [8]


def test_a_title_is_hidden_from_the_filter_too(db):
    open_session("chat", title="The merger")
    assert "/sessions/chat/" in markup(reader("USER_MSG").client.get("/?q=merger"))
    assert "/sessions/chat/" not in markup(reader("FEEDBACK").client.get("/?q=merger"))


def test_whoever_cannot_read_a_card_cannot_decide_it_or_ask_a_rule_about_it(chat):
    api, approval = reader(all_but=["OBSERVATION"]), pending().get()
    answer = {"decision": "approve"}

    assert api.get("/approvals")["approvals"] == []
    assert "Nothing needs a person" in markup(api.client.get("/inbox/"))
    api.post(f"/approvals/{approval.pk}", answer, expect=403)
    api.post("/approvals", answer | {"ids": [approval.pk]}, expect=403)
    api.post("/agents/fleet/backtests", {"tool": "*", "then": "ask"}, expect=403)
    form = answer | {"id": approval.pk, "text": "No.", "tool": "*", "then": "ask"}
    pages = (f"/inbox/approvals/{approval.pk}", "/inbox/batch", "/sessions/chat/deny-and-send")
    for page in (*pages, "/agents/fleet/rules/new/"):
        assert api.client.post(page, form).status_code == 403, page

    reader(all_but=["USER_MSG"]).post(f"/approvals/{approval.pk}", answer)


def test_the_socket_sends_neither_a_hidden_reply_nor_its_unfinished_words(session, settings):
    cookie = reader("USER_MSG").client.cookies[settings.SESSION_COOKIE_NAME].value
    append(session, UserMsg(text="Hello"), AssistantMsg(text="Salary"))
    partial_replies.publish(session, "Salary is up")
    message = str(next_message(Viewer.admit(cookie, "notes", 0)))
    partial_replies.publish(session, "")
    assert "Hello" in message and "Salary" not in message


def test_groups_add_up_and_an_empty_one_reads_nothing(db):
    for name, types in {"a": ["USER_MSG"], "b": ["FEEDBACK", "SUMMARY"], "empty": []}.items():
        save_group(name, types, actor=OPERATOR)

    def readable(*groups):
        name = f"user{User.objects.count()}"
        return Principal.of(add_user(name, Role.VIEWER, groups, actor=OPERATOR)).readable

    assert readable() is None
    assert readable("empty") == set()
    assert readable("a", "b", "empty") == {"USER_MSG", "FEEDBACK"}


def test_an_unknown_type_is_only_for_those_in_no_group(session):
    [stored] = append(session, UserMsg(text="Hello"))
    fields = {name: getattr(stored, name) for name in Event.__dataclass_fields__}
    unknown = Event(**fields | {"event_type": "DEPLOYED"})
    assert Principal("a", Role.VIEWER).may_see(unknown)
    assert not Principal("a", Role.VIEWER, readable=grantable_types()).may_see(unknown)


@pytest.mark.parametrize("inputs", [{"so_far": "Salary"}, {"known": [{"text": "Salary"}]}])
def test_a_model_call_that_records_a_summary_or_memories_is_hidden_with_them(session, inputs):
    facts = {"purpose": "other", "model": "m", "built_at": 0, "projection": 1, "digest": ""}
    append(session, *(ModelCall(**facts, estimate=1, inputs=each) for each in (inputs, {})))
    listed = reader(all_but=["USER_MSG"]).get("/sessions/notes/events")["events"]
    assert [each["withheld"] for each in listed] == [True, False]


def test_the_policy_costs_no_query_for_each_event(session):
    append(session, *[Observation(text="Calm")] * 50)

    def queries(api, limit):
        with CaptureQueriesContext(connection) as made:
            api.get("/sessions/notes/events", limit=limit)
        return len(made)

    for api in (Api.with_role("viewer"), reader("USER_MSG")):
        api.get("/status")
        assert queries(api, 1) == queries(api, 50)
