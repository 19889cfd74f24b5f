from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection

from agents_app.models import Approval, Run
from agents_app.oversight.approvals import decide, deny_pending, find_approval
from sessions_app.actions.feedback import give_feedback
from sessions_app.errors import Conflict
from tests.support.agents import OPERATOR, events, make_agent, run, said, skip_ahead, types, work
from tests.support.api import Api
from tests.support.model_server import call, calls, say

pytestmark = pytest.mark.usefixtures("db")

RULES = """
[[agents.fleet.rules]]
tool = "delete_volume"
when = "observation.pending_tasks > 0 || args.id == 'root'"
then = "deny"
reason = "It is in use."

[[agents.fleet.rules]]
tool = "*_volume"
when = "observation.backups == 0"
then = "ask"
reason = "There is no backup."
"""


@pytest.fixture
def make(model, tools):
    tools.answers["/status"] = {"pending_tasks": 0, "backups": 1}
    return lambda extra="": make_agent(
        model, f'observe = "get_status"\n{extra}{tools.fleet}{RULES}'
    )


@pytest.fixture
def parked(make, model):
    model.script(calls(("delete_volume", {"id": "v-1"}), text="It looks unused."))
    return run(make())


def inbox(api):
    return api.get("/approvals", status="pending")["approvals"]


def answer(api, approval=None, expect=200, **body):
    decided = api.post(f"/approvals/{(approval or inbox(api)[0])['id']}", body, expect)
    work()
    return decided


def deleted(tools):
    return [request.target.removeprefix("/volumes/") for request in tools.hits("/volumes")]


def test_a_destructive_call_parks_the_run_and_holds_no_worker(parked, api, tools):
    assert (parked.status, parked.lease_until, deleted(tools)) == ("waiting", None, [])
    [approval] = inbox(api)
    assert (approval["tool"], approval["arguments"]) == ("delete_volume", {"id": "v-1"})
    assert api.get("/status") == {"backlog": 0}

    log = events(parked.session)
    request = log[approval["seq"] - 1].body
    assert log[request.reasoning_seq - 1].body.text == "It looks unused."
    assert log[request.observation_seq - 1].event_type == "OBSERVATION"


def test_an_approved_call_runs_once_and_the_agent_is_told(parked, api, tools, model):
    [approval] = inbox(api)

    assert answer(api, approval, decision="approve")["status"] == "approved"

    assert "approved already" in answer(api, approval, 409, decision="deny")["detail"]
    assert (deleted(tools), Run.objects.get().status) == (["v-1"], "done")
    assert (
        said(model.requests[-1], "user")[-1] == "Your operator approved your call to delete_volume."
    )


def test_a_denial_reaches_the_agent_with_its_note(parked, api, tools, model):
    answer(api, decision="deny", note="That holds the checkpoints.")

    assert deleted(tools) == []
    *_, result, message = model.requests[-1]["messages"]
    assert result["content"].startswith("Not run. Your operator denied")
    assert message["role"] == "user"
    assert message["content"].endswith("Their note: That holds the checkpoints.")


def test_an_approval_can_change_the_arguments(parked, api, tools, model):
    assert "required" in answer(api, expect=422, decision="approve", arguments={})["detail"]

    answer(api, decision="approve", arguments={"id": "v-2"})

    assert deleted(tools) == ["v-2"]
    assert 'changed its arguments to {"id":"v-2"}' in said(model.requests[-1])[-1]


def test_edited_arguments_still_answer_to_the_rules(parked, api, tools):
    answer(api, decision="approve", arguments={"id": "root"})
    assert deleted(tools) == []


def test_of_decisions_made_at_once_exactly_one_wins(parked, tools):
    def attempt(choice):
        try:
            decide(find_approval(Approval.objects.get().pk), choice, actor=OPERATOR)
        except Conflict:
            return None
        finally:
            connection.close()
        return choice

    with ThreadPoolExecutor(6) as pool:
        [winner] = filter(None, pool.map(attempt, ["approve", "deny"] * 3))
    work()

    assert deleted(tools) == (["v-1"] if winner == "approve" else [])


def test_two_gated_calls_one_approved_twice_and_one_denied(make, model, api, tools):
    model.script(calls(("delete_volume", {"id": "a"}), ("delete_volume", {"id": "b"})))
    run(make())
    first, second = inbox(api)

    answer(api, second, decision="approve")
    answer(api, second, 409, decision="approve")
    assert (deleted(tools), len(model.requests)) == (["b"], 1)
    answer(api, first, decision="deny")

    assert deleted(tools) == ["b"]
    assert [text[:8] for text in said(model.requests[-1], "tool")] == ["Not run.", '{"ok": t']


def test_a_batch_is_decided_whole_or_not_at_all(make, model, api, tools):
    model.script(calls(*[("delete_volume", {"id": each}) for each in "abc"]))
    run(make())
    ids = [approval["id"] for approval in inbox(api)]
    answer(api, {"id": ids[2]}, decision="deny")

    api.post("/approvals", {"ids": ids, "decision": "approve"}, 409)
    assert len(inbox(api)) == 2
    api.post("/approvals", {"ids": ids[:2], "decision": "approve"})
    work()

    assert deleted(tools) == ["a", "b"]


def test_a_write_behind_a_held_call_waits_for_it(make, model, api, tools):
    model.script(calls(("delete_volume", {"id": "a"}), ("stop_instance", {"id": "b"})))
    run(make())
    assert tools.hits("/stop") == []

    answer(api, decision="approve")

    assert [request.target for request in tools.received[1:]] == ["/volumes/a", "/stop/b"]


@pytest.mark.parametrize("answered", [True, False])
def test_a_write_behind_a_denied_or_expired_call_is_not_run(make, model, api, tools, answered):
    model.script(calls(("delete_volume", {"id": "a"}), ("stop_instance", {"id": "b"})))
    run(make())

    if answered:
        answer(api, decision="deny")
    skip_ahead(1_801)
    work()

    assert tools.hits("/stop") == []
    assert "An earlier call of this reply was denied" in said(model.requests[-1], "tool")[1]


def test_an_unanswered_request_expires_as_a_denial(parked, api, tools, model):
    [approval] = inbox(api)
    skip_ahead(1_801)
    assert (
        "expired"
        in api.post(f"/approvals/{approval['id']}", {"decision": "approve"}, 409)["detail"]
    )

    work()

    assert (deleted(tools), Run.objects.get().status) == ([], "done")
    assert "counts as denied" in said(model.requests[-1])[-1]


def test_wake_ups_coalesce_while_a_request_waits(make, model, api):
    model.script(call("delete_volume", id="v-1"))
    agent = make('every = "1m"\nmax_quiet = 0')
    run(agent)
    for number in range(5):
        skip_ahead(60)
        give_feedback(agent.main_session, f"Thought {number}.", actor=OPERATOR)
        api.post("/agents/fleet/triggers", {"reason": "spike"}, 202)
        work()
    assert (Run.objects.count(), len(model.requests)) == (1, 1)

    answer(api, decision="deny")

    assert [str(model.requests[1]).count(text) for text in ("Thought", "spike")] == [5, 5]
    assert list(Run.objects.order_by("created_at").values_list("trigger", flat=True)) == [
        "manual",
        "schedule",
    ]


def test_deny_and_send_frees_the_run_to_read_the_feedback(parked, model):
    give_feedback(parked.session, "Archive it instead.", actor=OPERATOR)
    deny_pending(parked.session, actor=OPERATOR)
    work()

    assert "Archive it instead." in str(model.requests[1])
    assert len(model.requests) == 2


class TestAfterAWait:
    def approve_when_status_is(self, status, make, model, api, tools, stale_after=0):
        model.script(call("delete_volume", id="v-1"))
        waiting = run(make(f"stale_after = {stale_after}"))
        tools.answers["/status"] = status
        answer(api, decision="approve")
        return types(waiting.session).count("OBSERVATION")

    def test_a_fresh_observation_is_not_repeated(self, make, model, api, tools):
        assert self.approve_when_status_is({}, make, model, api, tools, stale_after=600) == 1
        assert deleted(tools) == ["v-1"]

    def test_a_stale_one_is_and_the_call_goes_ahead(self, make, model, api, tools):
        status = {"pending_tasks": 0, "backups": 2}
        assert self.approve_when_status_is(status, make, model, api, tools) == 2
        assert deleted(tools) == ["v-1"]

    def test_a_rule_that_now_denies_stops_the_call(self, make, model, api, tools):
        self.approve_when_status_is({"pending_tasks": 59, "backups": 1}, make, model, api, tools)
        assert deleted(tools) == []
        assert "It is in use." in said(model.requests[-1], "tool")[0]

    def test_a_rule_that_was_not_on_the_card_asks_again(self, make, model, api, tools):
        self.approve_when_status_is({"pending_tasks": 0, "backups": 0}, make, model, api, tools)
        assert ([each["reasons"] for each in inbox(api)], deleted(tools)) == (
            [["There is no backup."]],
            [],
        )

        answer(api, decision="approve")
        assert deleted(tools) == ["v-1"]


def test_an_approval_that_comes_before_the_run_is_parked_is_rechecked_too(make, model, api, tools):
    def approve_meanwhile(request):
        tools.answers["/status"] = {"pending_tasks": 59, "backups": 1}
        decide(Approval.objects.get(), "approve", actor=OPERATOR)
        connection.close()
        return "slow"

    slow = f'[[agents.fleet.tools]]\nname = "slow"\nmethod = "GET"\nurl = "{tools.url}/slow"'
    tools.answers["/slow"] = approve_meanwhile
    model.script(calls(("delete_volume", {"id": "v-1"}), ("slow", {})))

    assert run(make(f"stale_after = 0\n{slow}")).status == "done"
    assert deleted(tools) == []


def test_an_unknown_outcome_is_not_repeated_until_someone_settles_it(make, model, api, tools):
    agent = make()
    tools.answers["/stop/i-1"] = ...
    model.script(call("stop_instance", id="i-1"), call("stop_instance", id="i-1"), say("I wait."))

    run(agent)

    unknown, refused = said(model.requests[-1], "tool")
    assert ("outcome unknown" in unknown, "must settle it first" in refused) == (True, True)
    assert len(tools.hits("/stop")) == 1
    assert "happened or did_not_happen" in answer(api, expect=422, decision="approve")["detail"]

    answer(api, decision="did_not_happen")
    tools.answers["/stop/i-1"] = "stopped"
    model.script(call("stop_instance", id="i-1"))
    run(agent)

    assert "it did not take effect" in str(model.requests[-1])
    assert (len(tools.hits("/stop")), inbox(api)) == (2, [])


@pytest.mark.parametrize(
    ("role", "agent"), [("viewer", ""), ("agent", "fleet"), ("operator", "other")]
)
def test_only_an_operator_of_that_agent_decides(parked, api, role, agent):
    answer(Api.with_role(role, agent), inbox(api)[0], 403, decision="approve")
    assert len(inbox(api)) == 1
