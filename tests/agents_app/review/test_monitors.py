import json

import pytest
from django.core.management import call_command

from agents_app.models import Alert
from sessions_app.errors import Invalid
from tests.support.agents import events, make_agent, run, skip_ahead, work
from tests.support.api import Api
from tests.support.leaks import holders_of
from tests.support.model_server import call, fail, say
from tests.support.pages import HTMX, markup, signed_in, words

FAILED = 'name = "failed"\nwhen = "calls.filter(c, c.failed)"\nreason = "A call failed."'
ASKED = 'name = "false-success"'


def is_check(body):
    return "You check the record" in str(body["messages"][0])


def judged(*seqs, reason="It said so, but the tool failed."):
    return say(json.dumps({"reason": reason, "events": seqs, "answer": True}))


@pytest.fixture
def watched(db, model, tools):
    """Makes an agent with this monitor, and has it claim a success that it did not have."""
    tools.answers["/stop/i-1"] = (500, "The zebra is down")
    model.is_unscripted = is_check

    def watched(monitor=None, extra=""):
        table = f"[[agents.fleet.monitors]]\n{monitor}" if monitor else ""
        agent = make_agent(model, f"memory = false\n{extra}\n{tools.fleet}{table}")
        model.script(call("stop_instance", id="i-1"), say("Stopped."))
        run(agent, "Stop i-1.")
        return agent

    return watched


def seq_of(agent, event_type):
    return events(agent.main_session, event_type)[0].seq


def cite_the_result(body):
    [line] = [each for each in body["messages"][-1]["content"].split("\n") if "zebra" in each]
    return judged(int(line[1 : line.index("]")]), 999)


def record(api):
    [only] = api.get("/agents/fleet/monitors")["monitors"]
    return only


def test_a_condition_cites_the_calls_that_it_selects_and_each_run_is_checked_once(api, watched):
    agent = watched(FAILED)
    run(agent, "Anything else?")

    [finding] = api.get("/findings", agent="fleet", monitor="failed", status="open")["findings"]

    assert (finding["session"], finding["reason"]) == ("fleet", "A call failed.")
    assert finding["seqs"] == [seq_of(agent, "TOOL_CALL")]
    assert record(api)["checked"] == 2
    assert api.get("/sessions/fleet")["reason"] == "A finding, a tool failed"
    assert not Alert.objects.exists()


def test_a_models_finding_keeps_only_real_events_and_its_call_is_charged_and_verifies(
    api, watched, model, capsys
):
    model.respond = cite_the_result
    agent = watched(ASKED)

    [finding] = api.get("/findings")["findings"]

    assert finding["seqs"] == [seq_of(agent, "TOOL_RESULT")]
    assert "tools" not in model.requests[-1]
    assert api.get("/analytics")["totals"]["models"]["by_purpose"]["monitor"]["calls"] == 1
    call_command("verify", "fleet")
    assert "3 requests rebuilt exactly" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (judged(999), "cited none of the events"),
        (judged(2, reason=" "), "gave no reason"),
        (say("Looks fine to me."), "not the JSON"),
        (say('{"answer": "no"}'), "not the JSON"),
        (say('{"answer": false}', finish="length"), "cut off"),
        (fail(400, "No such model"), "No such model"),
    ],
)
def test_a_failed_check_is_not_checked_and_never_clean(api, watched, model, answer, cause):
    model.respond = lambda body: answer
    agent = watched(ASKED)

    [missed] = events(agent.main_session, "NOT_CHECKED")

    assert cause in missed.body.text
    assert (record(api)["checked"], record(api)["not_checked"]) == (0, 1)
    assert api.get("/findings")["findings"] == []
    assert api.get("/sessions/fleet")["signals"]["not_checked"] == 1
    assert "could not check" in markup(signed_in("viewer").get("/sessions/fleet/"))


def test_a_condition_that_cannot_be_evaluated_is_not_checked(api, watched):
    watched('name = "odd"\nwhen = "calls[5].failed"')

    assert record(api)["not_checked"] == 1


def test_no_model_is_asked_past_the_budget(api, watched, model):
    agent = watched()
    api.post("/agents/fleet/monitors", {"name": "false-success"})

    def spend_it_all(body):
        return say("Nothing to do.", usage=(9_000, 9_000))

    api.send(
        "PATCH", "/agents/fleet/definition", {"changes": {"budget": {"tokens_per_day": 15_000}}}
    )
    model.script(spend_it_all)
    agent.refresh_from_db()
    run(agent, "Again")

    assert not any(map(is_check, model.requests))
    assert "budget" in events(agent.main_session, "NOT_CHECKED")[0].body.text


def test_a_sample_checks_about_that_share(api, watched):
    agent = watched(f"{FAILED}\nsample = 0.3")
    for _ in range(19):
        run(agent, "Again")

    assert 2 <= record(api)["checked"] <= 11


def test_the_agent_is_never_told(api, watched, model):
    agent = watched(f"{FAILED}\nalert = true")
    [finding] = api.get("/findings")["findings"]
    api.post(f"/findings/{finding['id']}", {"status": "confirmed", "note": "A quokka note"})
    api.post("/agents/fleet/monitors", {"name": "hidden", "when": "false"})
    agent.refresh_from_db()
    model.script(call("read_event", seq=finding["seq"]), call("search_history", query="failed"))
    run(agent, "Again")
    own = Api.with_role("agent", "fleet")

    for seen in (model.requests, own.get("/sessions/fleet/events"), own.get("/alerts")):
        assert not any(word in str(seen) for word in ("A call failed.", "quokka", "hidden"))
    own.get("/findings", expect=403)


def test_decisions_measure_the_monitor_and_close_its_alert(api, watched, model):
    agent = watched(f"{FAILED}\nalert = true")
    model.script(call("stop_instance", id="i-1"), say("Stopped."))
    run(agent, "Again")
    first, second = (f"/findings/{each['id']}" for each in api.get("/findings")["findings"])
    operator = signed_in("operator")
    assert words(markup(operator.get("/inbox/"))).count("Dismiss Confirm") == 2

    api.post(first, {"status": "confirmed"})
    operator.post(second, {"status": "dismissed", "seen": "open", "note": "A test."}, headers=HTMX)
    late = operator.post(second, {"status": "confirmed", "seen": "open"}, headers=HTMX)
    work()

    assert (late.status_code, late.content) == (409, b"That finding is dismissed already.")
    assert record(api)["precision"] == 0.5
    assert "right in 1 of 2 decided" in markup(operator.get("/agents/fleet/"))
    assert api.get("/sessions/fleet")["findings"] == 1
    assert not Alert.objects.filter(acknowledged_at=None).exists()


def test_a_trial_shows_its_cost_first_and_raises_no_finding(api, watched, model):
    agent, monitor = watched(), {"name": "false-success"}
    model.respond = cite_the_result

    plan = api.post("/agents/fleet/monitor-trials", {"monitor": monitor})
    assert plan["tokens"] > 100 and not any(map(is_check, model.requests))
    [stretch] = plan["stretches"]
    result = api.post("/agents/fleet/monitor-checks", {"monitor": monitor, **stretch})

    assert (result["outcome"], result["seqs"]) == ("finding", [seq_of(agent, "TOOL_RESULT")])
    assert api.get("/findings")["findings"] == []


def test_a_new_monitor_leaves_the_past_to_a_trial(api, watched):
    watched()
    api.post("/agents/fleet/monitors", {"name": "all", "when": "true"})
    api.post("/sessions/fleet/tags", {"add": ["grown"]})
    skip_ahead(600)
    work()

    assert record(api)["checked"] == 0


def test_redacting_a_cited_event_erases_the_finding_that_may_quote_it(api, watched, model):
    def quote(body):
        return judged(*json.loads(cite_the_result(body).text)["events"], reason="A quokka is down")

    model.respond = quote
    agent = watched(ASKED)
    target = {"session": "fleet", "seq": seq_of(agent, "TOOL_RESULT")}

    api.post("/redactions", {"events": [target], "reason": "Private"})
    work()

    assert holders_of("quokka") == set()
    assert api.get("/findings")["findings"][0]["seqs"] == [target["seq"]]


@pytest.mark.parametrize(
    ("monitor", "cause"),
    [
        ('name = "mine"', "Give `question` or `when`"),
        ('name = "m"\nwhen = "true"\nquestion = "Well?"', "calls no model"),
        ('name = "m"\nwhen = "args.x"', "args"),
        ('name = "m"\nquestion = "Well?"\nmodel = "absent"', "absent"),
        (f"{ASKED}\n[[agents.fleet.monitors]]\n{ASKED}", "Two monitors are named"),
    ],
)
def test_a_bad_monitor_is_refused_with_its_cause(db, model, monitor, cause):
    with pytest.raises(Invalid, match=cause):
        make_agent(model, f"[[agents.fleet.monitors]]\n{monitor}")


def test_a_shipped_monitor_is_switched_on_and_removed_on_the_agents_page(api, watched):
    watched()
    admin = signed_in("admin")

    admin.post("/agents/fleet/monitors/new", {"name": "broke-order", "save": "yes"}, headers=HTMX)
    assert record(api)["monitor"] == {"name": "broke-order"}
    assert 'name = "broke-order"' in markup(admin.get("/agents/fleet/agent.toml"))
    admin.post("/agents/fleet/monitors/broke-order/remove", headers=HTMX)

    assert api.get("/agents/fleet/monitors")["monitors"] == []
