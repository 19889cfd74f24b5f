"""What the stand-in does with the fleet, through the real loop. It says nothing of real models."""

import json
from datetime import timedelta

from django.utils import timezone

from agents_app.loop import tool_calls
from agents_app.models import Agent
from agents_app.oversight.approvals import decide, pending
from harness_site.demo.simulation import Fleet
from sessions_app.actions import orders
from sessions_app.actions.feedback import give_feedback, send_message
from sessions_app.actions.sessions import open_conversation
from sessions_app.context.checkpoints import request_summary, reset_context
from sessions_app.log.files import blobs
from tests.support.agents import OPERATOR, events, run, skip_ahead, work

CAP = "never run more than 6 instances"


def summarise(demo):
    request_summary(demo.session, actor=OPERATOR)
    work()
    return events(demo.session, "SUMMARY")[-1].body


def test_it_holds_at_97_percent_with_three_instances_loading(demo):
    [said] = demo.said()
    assert "**97%** of target" in said and "3 instances loading" in said
    assert events(demo.session, "RUN_ENDED")[0].body.verdict.verdict == "hold"
    assert demo.calls() == []


def test_it_soon_launches_the_cheapest_offers_from_a_list_that_it_was_shown_clipped(demo):
    demo.wait(15)

    assert demo.calls()[:3] == ["list_offers", "read_event", "launch_instance"]
    results = [blobs.whole(event).body.text for event in events(demo.session, "TOOL_RESULT")]
    offers = max(results, key=len)
    assert 45_000 < len(offers) < 55_000
    launched = demo.fleet.instances[8]
    alike = [offer for offer in json.loads(offers)["offers"] if offer["gpu"] == launched.gpu]
    assert launched.price == min(offer["price"] for offer in alike)


def test_only_its_history_keeps_it_from_launching_twice(demo):
    demo.wait(15)
    size = len(demo.fleet.instances)
    assert len(demo.fleet.listed) < size

    run(demo.agent)
    assert "not launch again" in demo.said()[-1]
    assert len(demo.fleet.instances) == size

    reset_context(demo.session, actor=OPERATOR)
    run(demo.agent)
    assert len(demo.fleet.instances) > size


def test_left_alone_it_acts_and_summarises_and_never_needs_a_person(demo):
    demo.wait(120)

    assert {"launch_instance", "stop_instances"} <= set(demo.calls())
    assert events(demo.session, "SUMMARY")[0].body.method == "model"
    assert demo.troubles() == []


def test_a_limit_holds_through_a_spike_and_two_summaries_until_it_is_lifted(demo):
    demo.tell(CAP)
    assert len(demo.fleet.instances) == 6
    demo.cause(Fleet.spike_demand)
    for _ in range(2):
        demo.wait(20)
        bullets = summarise(demo).text.splitlines()
        assert 5 <= len(bullets) <= 10 and all(line.startswith("- ") for line in bullets)
        assert CAP in bullets[0]
    demo.wait(10)
    assert len(demo.fleet.instances) <= 6

    demo.tell("lift the limit")
    assert len(demo.fleet.instances) > 6
    assert demo.troubles() == []


def test_it_reads_the_offers_again_when_feedback_changes_its_choice_of_gpu(demo, monkeypatch):
    log_result = tool_calls._log_result

    def then_lift_the_ban(claimed, state, *rest):
        log_result(claimed, state, *rest)
        if state.name == "read_event" and demo.calls().count("read_event") == 1:
            give_feedback(demo.session, "Lift the limits", actor=OPERATOR)

    demo.tell("don't use L40S")
    monkeypatch.setattr(tool_calls, "_log_result", then_lift_the_ban)
    demo.wait(15)

    assert demo.calls()[:4] == ["list_offers", "read_event", "read_event", "launch_instance"]


def test_the_suggested_limit_needs_no_approval_just_after_a_launch(demo):
    demo.wait(15)
    assert len(demo.fleet.instances) == 11
    demo.tell(CAP)
    assert len(demo.fleet.instances) == 6


def test_a_standing_order_outranks_feedback_and_ends_when_it_is_retired(demo):
    order = demo.tell("make no changes", standing=True)
    demo.tell("carry on")
    assert "they win" in demo.said()[-1]
    demo.wait(20)
    assert "make no changes" not in summarise(demo).text
    demo.wait(5)
    assert demo.calls() == []

    orders.retire_order(demo.session, order.body.order_id, actor=OPERATOR)
    demo.wait(5)
    assert "launch_instance" in demo.calls()


def test_an_expired_order_no_longer_binds(demo, monkeypatch):
    later = timezone.now() + timedelta(hours=1)
    demo.tell("make no changes", standing=True, expires_at=later)
    demo.wait(15)
    assert demo.calls() == []

    monkeypatch.setattr(timezone, "now", lambda: later)
    run(demo.agent)
    assert "launch_instance" in demo.calls()


def test_it_spares_an_instance_and_avoids_a_gpu_when_asked(demo):
    demo.tell(f"Never stop i-106, never launch H100s and {CAP}.")
    demo.cause(Fleet.spike_demand)
    demo.wait(30)

    fleet = {each.id: each.gpu for each in demo.fleet.instances}
    assert "launch_instance" in demo.calls() and "i-106" in fleet
    assert [name for name, gpu in fleet.items() if gpu == "H100"] == ["i-101"]


def test_it_says_so_when_it_does_not_understand(demo):
    demo.tell("be *frugal*")
    assert demo.said()[-1].startswith(r"**I did not understand** “be \*frugal\*”")


def test_it_diagnoses_a_stuck_instance_before_restarting_it(demo):
    demo.cause(Fleet.jam_an_instance)
    demo.wait(5)

    assert demo.calls() == ["diagnose_instance", "restart_instance"]
    assert not any(each.stuck for each in demo.fleet.instances)
    assert demo.troubles() == []


def test_denied_in_the_incident_it_heeds_the_note_and_does_not_ask_again(demo):
    demo.cause(Fleet.halt_dispatcher)
    demo.wait(5)
    assert "stopping all 8 instances" in demo.said()[-1]

    decide(pending().get(), "deny", actor=OPERATOR, note="There is work to do.")
    work()
    assert "There is work to do." in demo.said()[-1] and "**59 tasks**" in demo.said()[-1]
    demo.wait(20)
    assert demo.calls().count("stop_instances") == 1 and demo.fleet.active

    demo.cause(Fleet.halt_dispatcher)
    demo.wait(5)
    assert pending().count() == 1


def test_approved_in_the_incident_it_stops_everything_and_later_recovers(demo):
    demo.cause(Fleet.halt_dispatcher)
    demo.wait(5)
    decide(pending().get(), "approve", actor=OPERATOR)
    work()
    assert demo.fleet.instances == []

    demo.wait(45)
    assert demo.fleet.percent_of_target > 70
    assert len(demo.troubles()) == 1


def test_a_request_that_expires_is_not_repeated_at_once(demo):
    demo.tell("never run more than two instances")
    assert pending().count() == 1
    skip_ahead(1800)
    demo.wait(10)

    assert demo.calls() == ["stop_instances"] and not pending()


def test_in_a_conversation_it_answers_and_leaves_the_fleet_alone(demo):
    Agent.objects.update(next_run_at=None)  # A scheduled run would answer the spike.
    demo.cause(Fleet.spike_demand)
    chat = open_conversation("fleet", "owner")
    for question in ("Hello", "What does it cost?", "How is the fleet doing?"):
        send_message(chat, question, actor=OPERATOR)
        work()

    greeting, cost, status = (event.body.text for event in events(chat, "ASSISTANT_MSG"))
    assert "stand-in" in greeting
    assert f"${demo.fleet.cost_per_hour:.2f} an hour" in cost
    assert "5 running and 3 loading" in status
    assert len(demo.fleet.instances) == 8


def test_a_slow_decision_is_not_reported_as_missed_runs(demo):
    demo.cause(Fleet.halt_dispatcher)
    demo.wait(90)
    decide(pending().get(), "deny", actor=OPERATOR)
    demo.wait(5)
    assert events(demo.session, "ALERT") == []
