import pytest

from agents_app.models import Alert
from tests.support.agents import events, make_agent, run, said, skip_ahead, types, work
from tests.support.model_server import call, calls, say

pytestmark = pytest.mark.usefixtures("db")

STOP = ("stop_instance", {"id": "i-1"})


def giving(verdict):
    return ("verdict", {"verdict": verdict, "reason": "As it stands.", "evidence": ["97%"]})


@pytest.fixture
def fleet(model, tools):
    return make_agent(model, 'verdict = true\nevery = "5m"\nobserve = "get_status"' + tools.fleet)


def ending(agent):
    return events(agent.main_session, "RUN_ENDED")[-1].body


def test_a_quiet_run_takes_one_model_call_and_five_events(fleet, model):
    model.script(calls(giving("hold")))

    skip_ahead(300)
    work()

    assert (len(model.requests), len(types(fleet.main_session)[1:])) == (1, 5)
    assert ending(fleet).verdict.model_dump(mode="json") == giving("hold")[1]
    assert (ending(fleet).flag, ending(fleet).quiet) == ("", True)


def test_a_missing_verdict_gets_one_reminder(fleet, model):
    model.script(say("All good."), calls(giving("hold")))
    run(fleet)
    assert "Call the verdict tool" in said(model.requests[1])[-1]
    assert ending(fleet).verdict.verdict == "hold"


def test_a_verdict_that_is_still_missing_is_flagged(fleet, model):
    assert run(fleet).status == "done"
    assert (len(model.requests), ending(fleet).flag) == (2, "The run gave no verdict.")


@pytest.mark.parametrize(
    ("made", "verdict", "flag"),
    [
        ([STOP], "act", ""),
        ([STOP], "hold", "The verdict is hold, but the run called stop_instance."),
        (
            [("get_status", {})],
            "act",
            "The verdict is act, but no call of the run changed anything.",
        ),
    ],
)
def test_a_verdict_that_contradicts_the_run_is_flagged(fleet, model, made, verdict, flag):
    model.script(calls(*made), calls(giving(verdict)))
    skip_ahead(300)
    work()
    assert (ending(fleet).flag, ending(fleet).quiet) == (flag, False)


def test_a_failure_beside_the_verdict_is_still_shown_to_the_model(fleet, model, tools):
    tools.answers["/stop/i-1"] = (409, "It is busy.")
    model.script(calls(STOP, giving("act")), calls(giving("hold")))

    run(fleet)

    assert "It is busy." in str(model.requests[1])
    assert (ending(fleet).verdict.verdict, ending(fleet).flag) == ("hold", "")


def test_escalating_raises_an_alert(fleet, model):
    model.script(calls(giving("escalate")))
    run(fleet)
    assert Alert.objects.count() == 1
    assert "As it stands." in events(fleet.main_session, "ALERT")[0].body.text


def test_an_open_escalation_swallows_its_repeats_but_not_a_new_matter(fleet, model):
    for reason in ("Disk 70% full on i-1.", "Disk 71% full on i-1.", "Disk 71% full on i-2."):
        model.script(call("verdict", verdict="escalate", reason=reason))
        run(fleet)
    assert list(Alert.objects.order_by("pk").values_list("count", flat=True)) == [2, 1]


def test_without_the_setting_there_is_no_verdict_tool(model):
    model.script(call("verdict", verdict="hold", reason="Why not."))
    run(make_agent(model))
    assert "There is no tool 'verdict'" in said(model.requests[1])[-1]
