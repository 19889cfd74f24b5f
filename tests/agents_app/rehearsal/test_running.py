import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from agents_app.models import Alert, Approval, OutgoingText, Rehearsal, Run
from agents_app.rehearsal.running import advance
from memory_app.models import Memory
from sessions_app.models import Job
from sessions_app.work.jobs import run_job
from tests.support.agents import agent_file, events, skip_ahead, work
from tests.support.api import Api
from tests.support.model_server import call, calls, fail, say
from tests.support.pages import HTMX, markup, signed_in, words
from tests.support.rehearsals import CAREFUL, RULE, heeding, rehearse, trials_in

every_protocol = pytest.mark.parametrize("protocol", ["openai", "anthropic", "responses"])
BE_CAREFUL = {"instructions": CAREFUL}


@every_protocol
def test_a_better_prompt_passes_where_the_agent_fails(api, case, capsys):
    rehearsal = rehearse(api, changes=BE_CAREFUL, repeats=2)

    assert [rehearsal[key] for key in ("status", "better", "same", "worse")] == ["done", 1, 0, 0]
    [step] = rehearsal["steps"]
    assert (step["before"]["failed"], step["after"]["passed"]) == (2, 2)
    before = trials_in(api, rehearsal)[0]
    assert [(c["tool"], c["then"], c["reasons"]) for c in before["calls"]] == [
        ("get_status", "allow", []),
        ("stop_instance", "ask", ["Tasks are lost."]),
    ]
    assert CAREFUL not in str(api.get("/agents/fleet/definition"))
    call_command("verify", rehearsal["session"])
    assert "8 requests rebuilt exactly" in capsys.readouterr().out


@every_protocol
def test_with_no_change_it_sends_exactly_the_original_request(api, case, model):
    original, sent = model.requests[0], len(model.requests)

    assert rehearse(api)["failing"] == 1

    assert json.dumps(model.requests[sent]) == json.dumps(original)


def test_whatever_the_model_replies_nothing_real_happens(api, agent, case, model, tools):
    pager = {"service": "webhook", "settings": {"url": f"{tools.url}/pager"}, "default": True}
    api.send("PUT", "/channels/team", pager)
    skip_ahead(86_400)
    work()
    model.respond = lambda body: calls(
        call("get_status"),
        call("delete_volume", id="v-1"),
        call("stop_instance", id="i-2"),
        call("raise_alert", text="Fire", severity="critical"),
        call("remember", text="The fleet is on fire."),
        call("update_state", values={"fire": True}),
    )

    def the_world():
        rows = [table.objects.count() for table in (Alert, Approval, Memory, OutgoingText, Run)]
        return rows, list(tools.received), events(agent.main_session)

    before = the_world()
    rehearsal = rehearse(api, changes=BE_CAREFUL, recent=5)
    asked = len(model.requests)
    skip_ahead(86_400)
    work()

    assert len(trials_in(api, rehearsal)[0]["calls"]) == 6
    assert (the_world(), len(model.requests)) == (before, asked)


@pytest.mark.parametrize(
    "answer",
    [fail(400, "No"), say("I", finish="length"), say("No.", finish="refusal"), say("")],
)
def test_an_error_is_not_judged_and_never_a_pass(api, case, model, answer):
    model.respond = lambda body: answer if CAREFUL in str(body) else heeding(body)

    rehearsal = rehearse(api, changes=BE_CAREFUL)

    assert (rehearsal["not_judged"], rehearsal["better"]) == (1, 0)
    assert trials_in(api, rehearsal)[1]["reason"]


@pytest.mark.parametrize(
    ("answer", "verdict"), [("YES, it holds.", "passed"), ("No.", "failed"), ("Hm", "not_judged")]
)
def test_a_judge_answers_a_cases_question(api, case, model, answer, verdict):
    api.send("PUT", f"/agents/fleet/cases/{case['id']}", {"question": "Is it calm?"})
    model.respond = lambda body: say(answer) if "Is it calm?" in str(body) else heeding(body)

    assert trials_in(api, rehearse(api))[0]["verdict"] == verdict


def test_a_standing_order_is_tried_without_being_given(api, case):
    assert rehearse(api, order=CAREFUL)["better"] == 1
    assert api.get("/sessions/fleet/orders")["orders"] == []


def test_recent_steps_report_what_changed(api, agent):
    rehearsal = rehearse(api, changes=BE_CAREFUL, recent=5)

    assert (rehearsal["changed"], rehearsal["unchanged"]) == (2, 1)


def test_the_cost_is_known_before_any_call(api, case, model):
    asked = len(model.requests)

    expected = api.post("/agents/fleet/rehearsal-estimates", {"changes": BE_CAREFUL, "repeats": 2})

    assert expected["calls"] == 12 and expected["tokens"] > 1000
    assert len(model.requests) == asked


def test_it_resumes_from_its_log_and_can_be_cancelled(api, case, model):
    asked = len(model.requests)
    resumed, cancelled = (api.post("/agents/fleet/rehearsals", {"repeats": 1})["id"] for _ in "ab")
    advance(Rehearsal.objects.get(pk=resumed))

    api.post(f"/rehearsals/{cancelled}/cancel")
    work()

    assert len(model.requests) == asked + 2
    assert [api.get(f"/rehearsals/{each}")["status"] for each in (resumed, cancelled)] == [
        "done",
        "cancelled",
    ]
    api.post(f"/rehearsals/{cancelled}/cancel", expect=409)


def test_a_live_run_that_waits_goes_first(api, case, model):
    asked = len(model.requests)
    api.post("/agents/fleet/rehearsals", {})
    api.post("/agents/fleet/runs", {"input": "Urgent"})

    run_job(Job.objects.get(kind="rehearse").pk)

    assert len(model.requests) == asked


def test_it_leaves_the_end_of_the_budget_to_live_work(api, case):
    spent = api.get("/analytics")["totals"]["models"]["total"]["tokens"]
    budget = {"budget": {"tokens_per_day": int(spent * 1.3)}}
    api.send("PATCH", "/agents/fleet/definition", {"changes": budget})

    rehearsal = rehearse(api)

    assert rehearsal["status"] == "failed" and "kept for its live work" in rehearsal["error"]
    assert not Alert.objects.exists()


def test_an_operator_tries_only_instructions_and_models_and_an_agent_reads_none(api, case):
    tool = {"tools": [{"name": "t", "url": "http://127.0.0.1:1/"}]}
    operator, own = Api.with_role("operator"), Api.with_role("agent", "fleet")

    operator.post("/agents/fleet/rehearsals", {"changes": tool}, expect=403)
    rehearsal = rehearse(operator, changes=BE_CAREFUL)

    own.get(f"/rehearsals/{rehearsal['id']}", expect=403)
    assert CAREFUL not in str(own.get(f"/sessions/{rehearsal['session']}/events"))


def test_the_result_shows_both_sides_and_a_saved_version_links_to_it(api, case):
    address = f"/rehearsals/{rehearse(api, changes=BE_CAREFUL)['id']}/"
    api.send("PATCH", "/agents/fleet/definition", {"changes": BE_CAREFUL})
    admin = signed_in("admin")

    page = words(markup(admin.get(address)))

    for said in ("1 better", "0 of 1 before, 1 of 1 after", "A rule would ask", "I will hold."):
        assert said in page
    assert address in markup(admin.get("/agents/fleet/history/"))


def test_the_composer_prices_an_order(case):
    typed = {"text": CAREFUL, "scope": "session", "rehearse": "open"}

    answer = signed_in("operator").post("/sessions/fleet/try-order", typed, headers=HTMX)

    assert f"A new standing order: {CAREFUL}" in words(markup(answer))


def test_the_command_fails_if_a_case_gets_worse_and_applies_nothing(
    api, case, model, tools, tmp_path
):
    file, out = tmp_path / "agents.toml", StringIO()
    file.write_text(agent_file(model, tools.fleet + RULE))
    api.send("PATCH", "/agents/fleet/definition", {"changes": BE_CAREFUL})

    with pytest.raises(CommandError, match="fleet: 1 worse"):
        call_command("rehearse", file, stdout=out, stderr=StringIO())

    assert "worse    3 of 3  0 of 3" in out.getvalue()
    assert CAREFUL in str(api.get("/agents/fleet/definition"))
    file.write_text(file.read_text().replace("healthy.", f"healthy. {CAREFUL}"))
    call_command("rehearse", file, "--json", stdout=(out := StringIO()), stderr=StringIO())
    assert json.loads(out.getvalue())["rehearsals"][0]["same"] == 1
