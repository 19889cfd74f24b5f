"""The demo in this process: the real loop, tools and stand-in, on a clock that the test moves."""

import shutil
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.utils import timezone

from agents_app.models import Agent, Run
from agents_app.triggers import schedule
from harness_site.demo import world
from harness_site.demo.install import start_demo
from harness_site.demo.stand_in.server import StandIn
from sessions_app.actions.feedback import give_feedback
from tests.support.agents import OPERATOR, events, skip_ahead, work


class Demo:
    def __init__(self, clock):
        self.clock = clock

    @property
    def agent(self):
        return Agent.objects.get(name="fleet")

    @property
    def session(self):
        return self.agent.main_session

    @property
    def fleet(self):
        with world.open_world() as now:
            return now.fleet

    def wait(self, seconds):
        for _ in range(seconds // 5):
            self.clock.now += 5
            skip_ahead(5)
            Agent.objects.filter(name="fleet").update(next_run_at=timezone.now())
            work()

    def tell(self, text, **options):
        event = give_feedback(self.session, text, actor=OPERATOR, **options)
        work()
        return event

    def cause(self, mishap):
        with world.open_world() as now:
            mishap(now.fleet)

    def said(self):
        return [event.body.text for event in events(self.session, "ASSISTANT_MSG")]

    def calls(self):
        names = (event.body.name for event in events(self.session, "TOOL_CALL"))
        return [name for name in names if name != "verdict"]

    def troubles(self):
        """Whatever would have called for a person."""
        kinds = ("ALERT", "WARNING", "APPROVAL_REQUESTED")
        logged = [
            event.payload
            for event in events(self.session)
            if event.event_type in kinds or event.payload.get("flag")
        ]
        return [*logged, *Run.objects.filter(status="failed").values_list("error", flat=True)]


@pytest.fixture
def stand_in():
    with StandIn(seconds_per_word=0) as server:
        yield server


@pytest.fixture
def unstarted(db, monkeypatch):
    clock = SimpleNamespace(now=1000.0, time=lambda: clock.now)
    monkeypatch.setattr(world, "time", clock)
    # However slow the machine, only `wait` brings on a scheduled run.
    monkeypatch.setattr(schedule, "next_due", lambda _, now, last=None: now + timedelta(days=1))
    yield Demo(clock)
    shutil.rmtree(world.demo_folder())


@pytest.fixture
def demo(unstarted, stand_in):
    """After its first run."""
    start_demo(stand_in)
    work()
    return unstarted
