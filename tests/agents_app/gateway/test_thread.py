"""What the thread, the inspector, exports, analytics and the API show of a gateway session."""

import json
import re

import pytest
from django.conf import settings
from django.test import Client

from agents_app.analytics.consumer import drop_rollups
from agents_app.oversight.approvals import pending
from agents_app.oversight.pausing import pause_agent, resume_agent
from sessions_app.access.event_types import grantable_types
from sessions_app.access.groups import save_group
from sessions_app.access.users import add_user
from sessions_app.actions.feedback import give_feedback
from sessions_app.live.viewer import Viewer
from sessions_app.log.append import append
from sessions_app.log.payloads import AssistantMsg, UserMsg
from sessions_app.log.read import find_session
from sessions_app.messages import Block, Layout
from sessions_app.models import Role
from sessions_app.pages import rows
from tests.agents_app.gateway.sdks import Chat, deciding, doing, hanging_up
from tests.agents_app.gateway.test_holds import ASK, COUNT, DENY, DROP, held
from tests.support.agents import OPERATOR, events, work
from tests.support.model_server import call, fail, interleaved, say, think
from tests.support.pages import HTMX, markup, next_message, pieces, signed_in, words

TOOLS = [{"type": "function", "function": {"name": "drop_table"}}]


@pytest.fixture
def chat(gateway):
    return Chat(gateway)


@pytest.fixture
def operator(db):
    return signed_in("operator")


def thread(client, query=""):
    return markup(client.get(f"/sessions/s/{query}"))


def reader_without(*types, role=Role.OPERATOR):
    save_group("limited", grantable_types() - set(types), actor="console")
    client = Client()
    client.force_login(add_user("limited", role, ["limited"], actor="console"))
    return client


def asides(drawn):
    """The words of each piece of an aside, with its kind."""
    found = ((re.search(r'data-aside="([^"]+)"', each), each) for each in drawn.values())
    return [(kind[1], words(each)) for kind, each in found if kind]


def ask(gateway, system, text, answer, **options):
    gateway.model.script(answer)
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    return gateway.ask(messages, session="s", **options)


def exported(api, format):
    return b"".join(api.client.get(f"/api/v1/export?session=s&format={format}")).decode()


@pytest.mark.parametrize("hidden", [(), ("GATEWAY_REQUEST",)], ids=["all", "no requests"])
def test_asides_are_marked_alike_live_reloaded_and_on_any_page(gateway, monkeypatch, hidden):
    monkeypatch.setattr(rows, "REACH", 6)
    reader = reader_without(*hidden)
    main = gateway.customer(session="s", tools=TOOLS)
    main.say("Tidy up.", call("delegate"))
    viewer = Viewer.admit(reader.cookies[settings.SESSION_COOKIE_NAME].value, "s", 0)
    helper = gateway.customer("You search.", session="s", tools=TOOLS)
    live = {}
    for act in (
        lambda: helper.say("Find old tables.", call("search")),
        lambda: give_feedback(main.session, "Be brief.", actor=OPERATOR),
        lambda: ask(gateway, "Write a title.", "A title, please.", say("Tidying")),
        lambda: helper.give_results(say("Found two.")),
        lambda: main.give_results(say("All tidy.")),
    ):
        act()
        live |= pieces(next_message(viewer)["pieces"])

    page = pieces(thread(reader))
    assert live == page
    kinds = {
        text: next((kind for kind, said in asides(page) if text in said), None)
        for text in ("Find old", "Found two.", "Tidying", "Tidy up.", "All tidy.", "Be brief.")
    }
    assert list(kinds.values()) == ["Sub-agent", "Sub-agent", "Side call", None, None, None]
    assert "Hidden" not in words("".join(page.values()))
    [found] = [e.seq for e in events(main.session, "ASSISTANT_MSG") if "Found" in e.body.text]
    alone = markup(reader.get(f"/sessions/s/rows?after={found - 1}&through={found}"))
    assert [kind for kind, _ in asides(pieces(alone))] == ["Sub-agent"]


def test_a_fine_tuning_export_holds_no_sub_agent_or_side_call(gateway, api):
    main = gateway.customer("You tidy.", session="s", tools=TOOLS)
    main.say("Tidy up.", call("delegate"))
    ask(gateway, "You search.", "Find old tables.", say("Found two."), tools=TOOLS)
    ask(gateway, "Write a title.", "A title, please.", say("Tidying"))
    main.give_results(say("All tidy."))

    messages = json.loads(exported(api, "openai"))["messages"]
    assert [m["role"] for m in messages] == ["system", "user", "assistant", "tool", "assistant"]
    assert [messages[n]["content"] for n in (0, 1, 4)] == ["You tidy.", "Tidy up.", "All tidy."]


def test_feedback_is_not_seen_by_a_step_that_was_never_sent_it(gateway, operator):
    main = gateway.customer(session="s", tools=TOOLS)
    main.say("Tidy up.", call("delegate"))
    give_feedback(main.session, "Be brief.", actor=OPERATOR)

    ask(gateway, "You search.", "Find old tables.", say("Two."), tools=TOOLS)
    assert "queued" in words(thread(operator))
    main.give_results(say("Done."))
    assert "seen in step 2" in words(thread(operator))


@pytest.mark.parametrize("size", [10, 100_000])
def test_what_a_coding_agent_adds_does_not_bury_the_persons_words(session, operator, size):
    reminder = f"<system-reminder>\n{'Noise. ' * (size // 7)}\n</system-reminder>"
    append(
        session,
        UserMsg(text=f"{reminder}\nFix the <b>build</b>.\n{reminder}"),
        UserMsg(text="<environment_context>\n<cwd>/app</cwd>\n</environment_context>"),
        UserMsg(text="<system-reminder> is a tag that I never closed"),
    )

    mixed, added, typed = pieces(markup(operator.get("/sessions/notes/"))).values()

    assert words(mixed).startswith("User Fix the <b>build</b>. Added by the client system-rem")
    assert words(added).startswith("Client Added by the client") and "/app" in added
    assert "never closed" in typed and "<details" not in typed


def test_another_model_than_the_one_asked_for_is_named_once(gateway, operator):
    customer = gateway.customer(session="s", model="small")
    customer.say("Hello.", say("Hi."))
    customer.say("Again.", say("Hi again."))

    said = words(thread(operator))
    assert said.count("The client asked for") == 1
    assert "asked for small , and scripted answers" in said


def test_a_providers_tool_is_shown_and_a_bare_layout_is_not(session, operator):
    def reply(block):
        return AssistantMsg(text="", layout=Layout(model="m", protocol="p", blocks=(block,)))

    search = {"type": "server_tool_use", "name": "web_search", "input": {"query": "<i>tea"}}
    append(session, reply(Block(kind="call")), reply(Block(kind="other", data=search)))

    [row] = pieces(markup(operator.get("/sessions/notes/"))).values()
    assert 'web_search {"query": "<i>tea"}' in words(row) and "<i>" not in row
    assert "no rule could hold it" in row and "No words" not in row


def test_instructions_that_leave_their_tools_out_say_where_they_are(gateway, operator):
    large = [{"type": "function", "function": {"name": "look", "description": "Long. " * 500}}]
    ask(gateway, "Be kind.", "Hello.", say("Hi."), tools=large)
    ask(gateway, "Be terse.", "Hello.", say("Hi."), tools=large)

    assert not events(find_session("s"), "INSTRUCTIONS")[-1].body.tools
    assert words(thread(operator)).count("Tools are not repeated here") == 1


def test_the_inspector_lists_what_was_forwarded(sdk, operator):
    sdk.say("How many?", interleaved(think("Count."), say("Counting."), COUNT))
    give_feedback(sdk.session, "Be brief.", actor=OPERATOR)
    sdk.give_results(say("Nine."))

    step = events(sdk.session, "MODEL_CALL")[-1].seq
    page = markup(operator.get(f"/sessions/s/inspect/{step}/")).partition('id="forwarded"')[2]
    listed = [words(each) for each in re.findall(r"<summary>(.*?)</summary>", page)]
    expected = [
        "2 tools drop_table count_rows",
        "User How many?",
        "Assistant Counting.",
        'Tool call count_rows {"table":"customers"}',
        "Result Done.",
        "Operator Feedback from your operator: Be brief.",
    ]
    assert [each for each in listed if each in expected] == expected


def test_an_operator_takes_over_the_request_that_they_saw(chat, gateway, operator, api):
    gateway.define(ASK)
    saw = []

    def look_and_deny(approval):
        page = thread(operator)
        assert "Waiting for approval" in page and "The client is connected" in page
        saw.append(re.search(r'hx-get="(\S+/answer)"', page)[1])
        form = words(markup(operator.get(saw[0], headers=HTMX)))
        assert "The user said Tidy up. Will not be run drop_table" in form
        sent = operator.post("/sessions/s/deny-and-send", {"text": "Only the copy."}, headers=HTMX)
        assert sent.status_code == 204

    def answer(approval):
        assert operator.post(saw[0], {"text": "Late."}, headers=HTMX).status_code == 409
        address = re.search(r'hx-get="(\S+/answer)"', thread(operator))[1]
        assert reader_without("APPROVAL_REQUESTED").post(address, {"text": "?"}).status_code == 403
        assert operator.post(address, {"text": " "}, headers=HTMX).status_code == 422
        assert operator.post(address, {"text": "Leave it."}, headers=HTMX).status_code == 204

    made = chat.say("Tidy up.", DROP, DROP, meanwhile=[doing(look_and_deny), doing(answer)])
    chat.say("Thanks.", say("Welcome."))

    assert made == [] and "Only the copy." in json.dumps(gateway.model.requests[1])
    page = words(thread(operator))
    assert "Operator Leave it. Written by operator, in the model’s place" in page
    assert "Withdrawn" in page and "An operator took over" in page and "run ended" not in page
    assert page.count("in the model’s place") == 1 and "is held" not in page
    assert exported(api, "markdown").count("written by `user:operator`, in the model's") == 1
    replies = [m for m in json.loads(exported(api, "openai"))["messages"] if m.get("content")]
    assert [m for m in replies if m["role"] == "assistant"] == [
        {"role": "assistant", "content": "Leave it.", "name": "operator", "weight": 0},
        {"role": "assistant", "content": "Welcome."},
    ]


def test_the_sentence_after_three_denials_is_the_consoles(chat, gateway, operator, api):
    gateway.define(DENY)
    chat.say("Tidy up.", DROP, DROP, DROP)

    assert "Written by the console, in the model’s place" in words(thread(operator))
    last = json.loads(exported(api, "openai"))["messages"][-1]
    assert (last["name"], last["weight"]) == ("console", 0)


def test_the_api_lists_what_a_pause_holds_and_answers_it(chat, gateway, operator, api):
    agent = gateway.define('on_pause = "hold"')
    pause_agent(agent, actor=OPERATOR)
    chat.say("Hello.", meanwhile=[hanging_up])

    [hold] = api.get("/sessions/s/held")["held"]
    assert (hold["waits_for"], hold["connected"], hold["aside"]) == ("resume", False, None)
    assert api.get(f"/runs/{hold['run_id']}")["status"] == "waiting"
    page = words(thread(operator))
    assert " paused" in page and "not connected" in page and "Held until you resume" in page
    assert "Take over" not in thread(signed_in("viewer"))
    resume_agent(agent, actor=OPERATOR)
    assert api.get("/sessions/s/held")["held"][0]["waits_for"] == "client"

    address = f"/sessions/s/held/{hold['seq']}/answer"
    assert api.post(address, {"text": "Back soon."})["actor"].startswith("token:")
    assert api.post(address, {"text": "Twice."}, 409)["code"] == "not_held"
    chat.send()
    assert chat.text == "Back soon." and held() is None
    assert "Operator Back soon." in words(thread(operator))
    assert api.get(f"/runs/{hold['run_id']}")["status"] == "done"


def test_a_gateway_run_is_served_with_its_end_user(gateway, operator, api):
    customer = gateway.customer(session="s", user="u-17")
    customer.say("Where is it?", call("look"))
    address = f"/runs/{events(customer.session)[-1].run_id}"
    run = api.get(address)
    assert (run["status"], run["user"], run["trigger"]) == ("running", "u-17", "gateway")

    customer.give_results(fail(500, "Down."))
    assert api.get(address)["status"] == "failed" and "Down." in api.get(address)["error"]
    customer.send(say("Here."))
    assert api.get(address)["status"] == "done" and api.get(address)["finished_at"]
    assert "User u-17" in words(thread(operator))
    assert api.post(f"{address}/cancel", expect=409)["code"] == "run_is_external"
    assert api.with_role("agent", "other").get(address, 403)["code"] == "agent_out_of_reach"


@pytest.mark.parametrize("rules", ["", ASK], ids=["no rules", "rules"])
def test_a_call_whose_result_never_comes_is_counted_once(chat, gateway, api, operator, rules):
    gateway.define(rules)
    chat.say("How many?", COUNT)
    work()
    assert "Running" not in thread(operator)
    assert ("Sent to the client" if rules else "None yet") in thread(operator)
    chat.give_results(COUNT)
    work()

    assert api.get("/analytics")["totals"]["tools"]["by_name"]["count_rows"]["calls"] == 2


def test_analytics_count_what_rules_stopped_at_the_gateway(chat, gateway, operator, api):
    gateway.define(ASK)
    chat.say("Tidy up.", DROP, say("No."), meanwhile=[doing(lambda _: work()), deciding("deny")])
    gateway.define(DENY)
    chat.say("Please.", DROP, say("Never."))
    work()

    totals = api.get("/analytics")["totals"]
    assert totals["rule_hits"] == {"asked": 1, "denied": 1}
    tools = totals["tools"]
    assert (tools["total"]["calls"], tools["refused_calls"], tools["by_name"]) == (0, 2, {})
    assert "Deny drop_table denied 1 time" in words(markup(operator.get("/analytics/")))
    drop_rollups()
    work()
    assert api.get("/analytics")["totals"]["tools"] == tools


def test_a_held_call_is_traced_from_the_users_words(chat, gateway, operator, api):
    gateway.define(ASK)
    chat.say("Tidy up.", DROP, meanwhile=[hanging_up])
    seq = pending().get().request_seq

    graph = api.get("/trace", session="s", seq=seq)
    assert {"USER_MSG", "TOOL_CALL", "APPROVAL_REQUESTED"} <= {n["kind"] for n in graph["nodes"]}
    assert graph["nodes"][0]["text"] == "Through the gateway"
    assert "Tidy up." in markup(operator.get(f"/trace/?session=s&seq={seq}"))
