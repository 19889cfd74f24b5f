"""What a period and a cooldown read of the log: the same answers as from every call, for less."""

import random
import time

import pytest
from django.db import connection, transaction

from agents_app.definition.rules import Rule
from agents_app.events import ToolStarted
from agents_app.oversight import past_calls
from agents_app.oversight.backtest import backtest
from agents_app.oversight.facts import gather_facts
from agents_app.oversight.rules import Facts, PastCall, judge
from sessions_app.actions.sessions import open_session
from sessions_app.log import table
from sessions_app.log.append import append
from sessions_app.log.event import Draft
from sessions_app.log.payloads import ToolCall
from sessions_app.log.read import get_event
from sessions_app.log.tombstones import tombstone
from tests.support.agents import make_agent

RULES = [
    Rule(tool="stop", max_calls=5, per="30d"),
    Rule(tool="st*", max_calls=9, per="30d", then="ask"),
    Rule(tool="*p", cooldown="30d"),
    Rule(tool="stop", cooldown="30d", resource="args.id"),
    Rule(tool="st*", cooldown="30d", resource="args.id", max_calls=12, per="30d"),
]


@pytest.fixture
def agent(db, model):
    return make_agent(model)


def start(tool, id="a", resources=()):
    return ToolStarted(
        call_id="c", tool=tool, effect="write", arguments={"id": id}, resources=resources
    )


def verdict(agent, rule, id="a"):
    session = agent.main_session
    [call] = append(session, ToolCall(call_id="c", name="stop"), actor=agent.actor)
    return judge([rule], gather_facts(agent, session, [rule], call, {"id": id}))


def work_of(function):
    """The steps of SQLite's engine, or the rows of the log that PostgreSQL reads."""
    if connection.vendor == "sqlite":
        steps = []
        connection.connection.set_progress_handler(lambda: steps.append(1), 1)
        function()
        connection.connection.set_progress_handler(None, 1)
        return len(steps)
    read = """SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
              WHERE relname = 'event' OR relname LIKE 'event\\_%'"""
    with transaction.atomic(), connection.cursor() as cursor:
        before = cursor.execute(read).fetchone()[0]
        function()
        return cursor.execute(read).fetchone()[0] - before


def test_the_work_of_a_rule_does_not_grow_with_calls_that_it_does_not_count(agent):
    elsewhere, own = open_session("elsewhere"), open_session("own")
    append(own, *[start("stop", "b")] * 20, actor=agent.actor)

    def work(rules):
        return [work_of(lambda rule=rule: verdict(agent, rule)) for rule in rules]

    def crowd(count, tool):
        append(elsewhere, *[start(tool)] * count, actor="agent:other")
        append(own, *[start("look")] * count, actor=agent.actor)

    crowd(1, "look")
    crowd(1, "stop")
    alone = work(RULES)
    # A cooldown on a resource does concern other agents' calls to the same tool.
    for tool, rules in (("look", RULES), ("stop", RULES[:3])):
        crowd(2_000, tool)
        for _ in range(2):
            assert all(now < was + 500 for now, was in zip(work(rules), alone, strict=False))
            if connection.vendor == "postgresql":  # With statistics, it may plan otherwise.
                connection.cursor().execute("ANALYZE event")


def test_counting_stops_at_the_limit(agent):
    append(open_session("own"), *[start("stop")] * 2_000, actor=agent.actor)
    assert verdict(agent, RULES[0]).then == "deny"
    assert work_of(lambda: verdict(agent, RULES[0])) < 1_500


def test_only_calls_within_the_period_count(agent, monkeypatch):
    append(agent.main_session, *[start("stop")] * 5, actor=agent.actor)
    assert {verdict(agent, rule).then for rule in (RULES[0], *RULES[2:])} == {"deny"}
    later = time.time_ns() + 30 * 86_400 * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: later)
    assert {verdict(agent, rule).then for rule in RULES} == {"allow"}


def test_a_cooldown_with_too_many_calls_to_check_asks_unless_it_finds_its_own(agent, monkeypatch):
    monkeypatch.setattr(past_calls, "MAX_COOLING_CALLS", 3)
    append(open_session("elsewhere"), *[start("stop", id) for id in "abcde"], actor="agent:other")
    assert [verdict(agent, RULES[3], id).then for id in "aez"] == ["ask", "deny", "ask"]


@pytest.mark.parametrize("seed", range(3))
def test_a_backtest_answers_as_if_it_had_read_every_call(agent, seed):
    chance, log = random.Random(seed), []
    places = {agent.actor: agent.main_session, "agent:other": open_session("elsewhere")}
    for _ in range(60):
        actor, session = chance.choice(list(places.items()))
        tool = chance.choice(["stop", "stop", "start", 'st"é\\\0p', "look"])
        id = chance.choice(["a", "b", 'c"\0', "d", "e", "f", "g", "h"])
        [call] = append(session, ToolCall(call_id="c", name=tool), actor=actor)
        body = start(tool, id, chance.choice([(), (), (id,), ("x", id)]))
        for _ in range(chance.choice([1, 1, 2])):  # As after a crash.
            [event] = append(session, Draft(body, cause=call), actor=actor)
            if chance.random() < 0.04:
                table.write_tombstones(session.pk, {event.seq: tombstone(event)})
            log.append(get_event(session, event.seq))

    for rule in RULES:
        denied, expected = set(), []
        for place, event in enumerate(log):
            if event.actor != agent.actor or not rule.covers(event.body.tool):
                continue
            calls = {each.caused_by: each for each in log[:place]}
            past = [
                PastCall(
                    it.body.tool,
                    it.body.arguments,
                    1,
                    this_agent=it.actor == agent.actor,
                    resources=it.body.resources,
                )
                for key, it in calls.items()
                if key not in {event.caused_by, *denied}
            ]
            then = judge([rule], Facts(event.body.tool, event.body.arguments, {}, (), past)).then
            expected += [(event.seq, then)] if then != "allow" else []
            denied |= {event.caused_by} if then == "deny" else set()

        stopped = backtest(agent, rule).stopped
        assert [(each.start.seq, each.judgement.then) for each in stopped] == expected != []
