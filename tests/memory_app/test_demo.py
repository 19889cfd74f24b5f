import shutil

import pytest

from agents_app.models import Agent
from harness_site.demo import world
from harness_site.demo.install import start_demo
from harness_site.demo.stand_in.server import StandIn
from sessions_app.actions.sessions import open_conversation
from tests.support.agents import events, run, work
from tests.support.memories import stored


@pytest.fixture
def fleet(db):
    with StandIn(seconds_per_word=0) as stand_in:
        start_demo(stand_in)
        work()
        Agent.objects.update(next_run_at=None)  # On a slow machine its runs would never let up.
        yield Agent.objects.get(name="fleet")
    shutil.rmtree(world.demo_folder())


def converse(fleet, text):
    session = open_conversation("fleet", "u1")
    run(fleet, text, session)
    return events(session, "ASSISTANT_MSG")[0].body.text


def test_the_stand_in_learns_updates_proposes_and_reads_back(fleet):
    assert "long-term memory" in converse(fleet, "Remember that the freeze starts at 9.")
    converse(fleet, "Remember that the freeze starts at 10. Remember for everyone that a7 is old.")

    answer = converse(fleet, "What do you remember?")

    assert answer == "From my long-term memory:\n\n- The freeze starts at 10."
    assert stored() == [
        ("The freeze starts at 9.", "user:u1", "superseded"),
        ("The freeze starts at 10.", "user:u1", "active"),
        ("A7 is old.", "shared", "proposed"),
    ]
