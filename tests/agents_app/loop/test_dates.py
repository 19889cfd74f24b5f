from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from django.core.management import call_command

from agents_app.loop import dates
from sessions_app.context.checkpoints import reset_context
from sessions_app.log.append import append
from sessions_app.log.payloads import UserMsg
from tests.support.agents import OPERATOR, events, make_agent, run, skip_ahead, work

pytestmark = pytest.mark.usefixtures("db")

MONDAY = "Today is Monday 2031-03-03 (Asia/Tokyo)."


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(time=datetime(2031, 3, 3, 14, tzinfo=UTC), now=lambda: clock.time)
    monkeypatch.setattr(dates, "timezone", clock)
    return clock


def told(agent):
    notices = (event.body for event in events(agent.main_session, "NOTICE"))
    return [notice.text for notice in notices if notice.kind == "date"]


def test_the_date_is_told_at_first_and_after_the_agents_own_midnight(model, protocol, clock):
    agent = make_agent(model, 'timezone = "Asia/Tokyo"', protocol=protocol)

    for _ in range(4):
        run(agent, "Hello.")
        clock.time += timedelta(minutes=40)

    assert told(agent) == [MONDAY, "Today is Tuesday 2031-03-04 (Asia/Tokyo)."]
    assert [str(request).count("Today is") for request in model.requests] == [1, 1, 2, 2]
    assert all(str(each).rfind("Today is") < str(each).rfind("Hello.") for each in model.requests)
    call_command("verify")


def test_the_date_is_told_again_once_it_has_left_the_context(model, clock):
    agent = make_agent(model, 'timezone = "Asia/Tokyo"')
    run(agent, "Hello.")

    reset_context(agent.main_session, actor=OPERATOR)
    run(agent, "Hello again.")

    assert str(model.requests[-1]).count(MONDAY) == 1


@pytest.mark.parametrize("observe", ["", 'observe = "get_status"'])
def test_a_scheduled_run_gains_no_notice(model, tools, observe):
    agent = make_agent(model, f'every = "5m"\n{observe}{tools.fleet}')
    skip_ahead(300)
    work()
    assert (len(model.requests), told(agent)) == (1, [])


def test_a_message_that_was_posted_before_the_run_gets_the_date_too(model, clock):
    agent = make_agent(model, 'timezone = "Asia/Tokyo"')
    append(agent.main_session, UserMsg(text="Hello."))
    run(agent)
    assert told(agent) == [MONDAY]
