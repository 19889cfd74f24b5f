from datetime import UTC, datetime, timedelta
from threading import Barrier, Thread
from zoneinfo import ZoneInfo

import pytest
from django.db import connection
from django.utils import timezone

from agents_app.definition.agent import AgentDefinition
from agents_app.definition.stored import load_definition
from agents_app.models import Agent, Alert, Run
from agents_app.triggers.schedule import next_due, queue_due_runs, undo_clock_jump
from memory_app import store
from sessions_app.actions.feedback import give_feedback
from sessions_app.actions.sessions import set_paused
from sessions_app.models import Job
from sessions_app.work import jobs
from tests.support.agents import OPERATOR, make_agent, said, skip_ahead, types, work
from tests.support.model_server import fail

BERLIN = ZoneInfo("Europe/Berlin")


def firings(cron, day):
    definition = AgentDefinition(model="m", instructions="i", cron=cron, timezone="Europe/Berlin")
    now = datetime.fromisoformat(day).replace(tzinfo=BERLIN).astimezone(UTC) - timedelta(seconds=1)
    found = []
    while (due := next_due(definition, now)).astimezone(BERLIN).date().isoformat() == day:
        found.append(due)
        now = due + timedelta(seconds=0.3)
    return found


@pytest.mark.parametrize(("day", "hours"), [("2027-03-28", 23), ("2027-10-31", 25)])
def test_cron_keeps_its_meaning_when_the_clocks_change(day, hours):
    assert len(firings("30 2 * * *", day)) == 1
    assert len(firings("0 * * * *", day)) == hours


def test_an_interval_does_not_drift():
    definition = AgentDefinition(model="m", instructions="i", every="5m")
    due = datetime(2027, 1, 1, tzinfo=UTC)
    assert next_due(definition, due + timedelta(seconds=7), due) == due + timedelta(minutes=5)


def tick(times=1):
    for _ in range(times):
        skip_ahead(300)
        work()


def statuses():
    return list(Run.objects.order_by("created_at").values_list("status", flat=True))


@pytest.mark.usefixtures("db")
class TestAScheduledAgent:
    def test_is_told_the_time_when_it_has_nothing_to_observe(self, model):
        make_agent(model, 'every = "5m"\ntimezone = "Asia/Tokyo"')
        work()
        assert model.requests == []

        tick()
        assert "JST. You were woken by your schedule." in said(model.requests[0])[-1]

    def test_gets_one_run_from_several_schedulers(self, model):
        make_agent(model, 'cron = "0 7 * * *"')
        Agent.objects.update(next_run_at=timezone.now())
        barrier = Barrier(4)

        def scheduler():
            barrier.wait()
            queue_due_runs()
            connection.close()

        schedulers = [Thread(target=scheduler) for _ in range(4)]
        for each in schedulers:
            each.start()
        for each in schedulers:
            each.join()
        work()

        assert statuses() == ["done"]

    def test_catches_up_once_after_a_day_and_raises_an_alert(self, model):
        make_agent(model, 'every = "5m"')
        skip_ahead(86_400)
        work()
        assert (statuses(), Alert.objects.count()) == (["done"], 1)

    def test_keeps_its_next_time_when_its_file_is_applied_again(self, model):
        first = make_agent(model, 'every = "5m"')
        assert make_agent(model, 'every = "5m"\nmax_steps = 3').next_run_at == first.next_run_at
        assert make_agent(model).next_run_at is None


@pytest.mark.usefixtures("db")
class TestAnUnchangedObservation:
    @pytest.fixture
    def make(self, model, tools):
        def status(request):
            clock = len(tools.received)
            return {"now": clock, "load": self.load, "instances": [{"id": "a", "uptime": clock}]}

        self.load = 5
        tools.answers["/status"] = status
        settings = (
            'every = "5m"\nobserve = "get_status"\nignore_changes = ["now", "instances.uptime"]\n'
        )
        return lambda extra="": make_agent(
            model, settings + extra + tools.fleet, model_extra="retries = 0"
        )

    def test_a_hundred_times_makes_one_model_call_and_no_events(self, make, model, tools):
        agent = make()
        tick(100)

        assert statuses() == ["done"] + ["skipped"] * 99
        assert (len(model.requests), len(tools.received)) == (1, 100)
        assert types(agent.main_session).count("OBSERVATION") == 1

    def test_is_over_once_anything_else_in_it_changes(self, make):
        make()
        tick(2)
        self.load = 6
        tick(2)
        assert statuses() == ["done", "skipped", "done", "skipped"]

    def test_is_no_reason_to_sit_on_feedback_or_new_settings(self, make):
        agent = make()
        tick()
        give_feedback(agent.main_session, "No hurry.", actor=OPERATOR, wake=False)
        tick(2)
        make("max_steps = 3")
        tick(2)
        assert statuses() == ["done", "done", "skipped", "done", "skipped"]

    def test_is_shown_again_after_the_longest_quiet_period(self, make):
        make('max_quiet = "1ms"')
        tick(2)
        assert statuses() == ["done", "done"]

    def test_is_shown_again_if_the_last_run_failed(self, make, model):
        make()
        model.script(fail(500, "Down."))
        tick(3)
        assert statuses() == ["failed", "done", "skipped"]

    def test_does_not_skip_a_run_that_a_person_asked_for(self, make, api):
        make()
        tick()
        api.post("/agents/fleet/runs")
        work()
        assert statuses() == ["done", "done"]


def test_runs_that_a_paused_session_put_off_are_not_reported_as_missed(db, model):
    session = make_agent(model, 'every = "5m"').main_session
    set_paused(session, True, actor=OPERATOR)
    skip_ahead(3600)
    work()
    set_paused(session, False, actor=OPERATOR)
    work()

    assert Run.objects.get().status == "done"
    assert not Alert.objects.exists()

    def test_that_is_a_failure_raises_an_alert_and_is_not_paid_for_again(self, make, model, tools):
        make()
        tools.answers["/status"] = (500, "Down.")
        tick(5)
        assert (len(model.requests), Alert.objects.get().count) == (1, 4)


@pytest.mark.usefixtures("db")
def test_an_agent_that_cannot_be_read_stops_no_other(model, tools, settings):
    make_agent(model, tools.fleet + 'headers = { Accept = "text/plain" }')
    make_agent(model, 'every = "5m"', name="janitor")
    settings.SECRET_KEY = "another"
    load_definition.cache_clear()

    tick()

    assert statuses() == ["done"]


def test_a_job_that_queues_itself_for_later_is_not_taken_for_a_jump_of_the_clock(db):
    job = jobs.enqueue(store.UPKEEP, "")
    work()
    undo_clock_jump()
    job.refresh_from_db()
    assert job.due_at > timezone.now() + store.UPKEEP_EVERY / 2


def test_a_clock_that_ran_a_day_fast_does_not_stop_the_schedule(db, model):
    agent = make_agent(model, 'every = "5m"')
    tomorrow = timezone.now() + timedelta(days=1)
    Agent.objects.update(next_run_at=tomorrow)
    job = Job.objects.create(kind="notify", subject="", created_at=tomorrow, due_at=tomorrow)

    undo_clock_jump()

    agent.refresh_from_db()
    job.refresh_from_db()
    assert agent.next_run_at <= timezone.now() + timedelta(minutes=5)
    assert job.due_at <= timezone.now()
