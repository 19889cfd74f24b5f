"""The fault drill in brief, and proof that each of its checks can fail."""

import shutil
from collections import Counter
from random import Random

import pytest

from benchmarks.drill.checks import PROMISES, Evidence, breaches
from benchmarks.drill.command import drill
from benchmarks.drill.faults import Fault, deal
from tests.support.servers import postgres_programs


@pytest.mark.slow
@pytest.mark.standalone
@pytest.mark.parametrize("scaled_out", [False, True], ids=["embedded", "scaled out"])
def test_nothing_is_lost_or_doubled_by_a_fault_of_each_kind(tmp_path, needs, scaled_out):
    if scaled_out:
        needs(postgres_programs() and shutil.which("redis-server"), "PostgreSQL and Redis")
    kinds = 10 if scaled_out else 4

    evidence, record = drill(tmp_path, faults=kinds, seed=1, scaled_out=scaled_out)

    assert breaches(evidence) == {promise: [] for promise in PROMISES}
    assert record.errors == []
    assert len(record.faults) == kinds
    assert record.beside_neighbour, "The healthy agent ran while its neighbour misbehaved."
    assert evidence.acknowledged and evidence.executions and evidence.received
    assert record.disturbed["Viewers' reconnections"] > 0


def test_a_seed_fixes_the_faults_and_no_round_strikes_a_victim_twice():
    faults = [Fault(kind, victim, print, print) for kind in "abc" for victim in "xy"]
    rounds = list(deal(faults, 30, Random(7)))

    assert rounds == list(deal(faults, 30, Random(7))) != list(deal(faults, 30, Random(8)))
    assert Counter(fault.kind for each in rounds for fault in each) == dict.fromkeys("abc", 10)
    assert all(len({fault.victim for fault in each}) == len(each) for each in rounds)


@pytest.fixture
def evidence():
    """Of one run that made one approved write, and one held call that was approved."""
    call = {"call_id": "c1", "arguments": {"ticket": "t1"}}
    happened = [
        ("FEEDBACK", {"text": "Go."}),
        ("TOOL_CALL", call | {"name": "destroy"}),
        ("APPROVAL_DECIDED", call | {"decision": "approved"}),
        ("TOOL_STARTED", call | {"effect": "destructive"}),
        ("TOOL_RESULT", {"call_id": "c1", "text": "Done."}),
        ("RUN_ENDED", {"status": "done"}),
    ]
    log = [
        {"seq": seq, "event_type": event_type, "payload": payload, "run_id": "r1"}
        for seq, (event_type, payload) in enumerate(happened, 1)
    ]
    return Evidence(
        logs={"alpha": log},
        runs=[{"id": "r1", "status": "done", "error": None}],
        acknowledged=[("alpha", "Go.")],
        executions=Counter(["t1"]),
        streams={"alpha": list(log)},
        pages={"alpha": [1, 2, 3, 4, 5, 6]},
        cards=[{"status": "approved", "arguments": {"ticket": "h1"}}],
        received=Counter(["h1"]),
        illegal_requests=[],
        holds=[],
        verify_status=0,
        verify_output="OK",
    )


def repeat(evidence, event_type):
    evidence.logs["alpha"] += evidence.events(event_type)


def deny(evidence):
    evidence.payloads("APPROVAL_DECIDED")[0]["decision"] = "denied"


def fail_the_run(evidence):
    evidence.runs[0] |= {"status": "failed", "error": "The console hit an error of its own."}
    evidence.payloads("RUN_ENDED")[0]["status"] = "failed"


HARMS = {
    "holds 'Lost.' 0 times": lambda e: e.acknowledged.append(("alpha", "Lost.")),
    "holds 'Go.' 2 times": lambda e: repeat(e, "FEEDBACK"),
    "is not numbered": lambda e: e.logs["alpha"].pop(2),
    "t1 was executed 2 times": lambda e: e.executions.update(["t1"]),
    "t2 was executed, but never logged": lambda e: e.executions.update(["t2"]),
    "t1 was not executed": lambda e: e.executions.clear(),
    "t1 was executed: Done.": lambda e: e.payloads("TOOL_RESULT")[0].update(is_error=True),
    "c1 has 2 results": lambda e: repeat(e, "TOOL_RESULT"),
    "without approval": deny,
    "r2 is running": lambda e: e.runs.append({"id": "r2", "status": "running"}),
    "endings ['done', 'done']": lambda e: repeat(e, "RUN_ENDED"),
    "r1 failed": fail_the_run,
    "events streamed from alpha": lambda e: e.streams["alpha"].reverse(),
    "without ['TOOL_RESULT 5']": lambda e: e.pages["alpha"].remove(5),
    "h1 reached its client, but": lambda e: e.cards[0].update(status="denied"),
    "h1 reached its client 2 times": lambda e: e.received.update(["h1"]),
    "refused a request: No result.": lambda e: e.illegal_requests.append("No result."),
    "outside still has a hold": lambda e: e.holds.append("outside"),
    "does not verify": lambda e: vars(e).update(verify_status=1, verify_output="does not verify"),
}


@pytest.mark.parametrize("complaint", HARMS)
def test_the_checks_find_each_kind_of_harm(evidence, complaint):
    assert not any(breaches(evidence).values())
    HARMS[complaint](evidence)
    assert any(complaint in found for each in breaches(evidence).values() for found in each)
