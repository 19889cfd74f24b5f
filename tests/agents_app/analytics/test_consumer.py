"""The rollups hold what the log holds, each event once."""

import threading
import time
from collections import Counter

import pytest
from django.core.management import call_command
from django.db import connection

from agents_app.analytics import consumer, rollups
from agents_app.analytics.consumer import count_batch, drop_rollups
from agents_app.models import Rollup, RollupCursor
from agents_app.oversight.budgets import spent_today
from harness_site.redaction.actions import redact
from sessions_app.actions.sessions import fork_session, open_session, set_paused
from sessions_app.context.checkpoints import record_checkpoint
from sessions_app.log.append import append
from sessions_app.log.payloads import Feedback, Summary, ToolCall, ToolResult
from sessions_app.models import Session
from sessions_app.review import batches
from sessions_app.work.jobs import follow_logs
from tests.support.agents import OPERATOR, events, make_agent, run, skip_ahead, work
from tests.support.archives import after_first, archive, archive_unmounted, archived
from tests.support.logs import answered
from tests.support.model_server import say


def totals(api, **query):
    found = api.get("/analytics", **query)["totals"]
    return {key: found[key] for key in found.keys() - {"since", "until"}}


def logged(event_type):
    everything = (event for session in Session.objects.all() for event in events(session))
    return [e.payload for e in everything if (e.event_type, e.origin) == (event_type, "live")]


def check_against_the_log(found):
    calls, results, endings = map(logged, ("MODEL_CALL", "TOOL_RESULT", "RUN_ENDED"))
    usages = [call["usage"] for call in calls if "usage" in call]
    unreported = [call for call in calls if "usage" not in call and "error" not in call]
    use = found["models"]["total"]
    assert use["calls"] == len(calls)
    assert use["failed_calls"] == sum("error" in call for call in calls) > 0
    assert use["input_tokens"] == sum(usage["input"] for usage in usages)
    assert use["output_tokens"] == sum(usage["output"] for usage in usages)
    assert use["estimated_tokens"] == sum(call["estimate"] for call in unreported) > 0
    assert use["cost"] == pytest.approx(sum(call.get("cost", 0) for call in calls))
    assert use["unpriced_calls"] == len(unreported)
    sizes = [usage["input"] for usage in usages] + [call["estimate"] for call in unreported]
    assert found["models"]["largest_context_tokens"] == max(sizes)
    assert found["models"]["mean_context_tokens"] == round(sum(sizes) / len(sizes))

    assert +Counter(found["runs"]) == Counter(ending["status"] for ending in endings)
    given = Counter(ending["verdict"]["verdict"] for ending in endings if "verdict" in ending)
    assert +Counter(found["verdicts"]) == given + Counter(flagged=sum("flag" in e for e in endings))

    ran = [result for result in results if result.get("outcome") != "refused"]
    assert found["tools"]["total"]["calls"] == len(ran)
    assert found["tools"]["total"]["errors"] == sum(result["is_error"] for result in ran) > 0
    assert found["tools"]["refused_calls"] == len(results) - len(ran) > 0
    failed = sum("is_error" in observation for observation in logged("OBSERVATION"))
    assert found["tools"]["failed_observations"] == failed > 0
    assert found["summaries"] == len(logged("SUMMARY"))


def test_the_totals_are_the_logs_as_it_grows_and_after_a_rebuild(busy, api, model, monkeypatch):
    check_against_the_log(totals(api))
    run(busy, "Once more.")
    counted = totals(api)
    check_against_the_log(counted)
    assert counted["models"]["total"]["tokens"] == spent_today(busy).tokens
    assert counted["rule_hits"] == {"asked": 1, "denied": 1}
    assert counted["tools"]["by_name"]["stop_instance"]["errors"] == 1
    assert (counted["feedback"], counted["feedback_delivery"]["count"]) == (1, 1)

    Rollup.objects.update(tally='{"calls": {"step": 99}}')
    monkeypatch.setattr(batches, "EVENTS_PER_BATCH", 3)  # Calls part from their results.
    call_command("reindex")

    for period in ("1h", "24h", "7d", "30d", "90d"):
        assert totals(api, period=period) == totals(api, period=period, agent="fleet") == counted
        parts = api.get("/analytics", period=period, timezone="Asia/Kathmandu")["intervals"]
        assert sum(part["models"]["total"]["calls"] for part in parts) == len(logged("MODEL_CALL"))


def test_copies_are_not_spend_but_what_a_fork_does_afterwards_is(db, api, model):
    agent = make_agent(model, "memory = false")
    run(agent, "Hello.")
    before, main = totals(api), agent.main_session

    fork = fork_session(main, main.last_seq, actor=OPERATOR)
    append(open_session("old", agent="fleet"), *events(main), origin="imported")
    work()
    assert totals(api) == before

    set_paused(fork, False, actor=OPERATOR)
    run(agent, "Again.", fork)
    assert totals(api)["models"]["total"]["calls"] == before["models"]["total"]["calls"] + 1


def test_a_batch_that_another_worker_overtakes_counts_for_nothing(db, api, model, monkeypatch):
    append(make_agent(model).main_session, Feedback(text="Hello."))
    follow_logs()
    after_first(monkeypatch, consumer, "_read", count_batch)
    count_batch()
    assert totals(api)["feedback"] == 1


def test_workers_and_a_rebuild_at_once_count_each_event_once(db, api, model, monkeypatch):
    make_agent(model, "memory = false")
    for number in range(4):
        append(open_session(f"chat-{number}", agent="fleet"), *[Feedback(text="Hello.")] * 10)
    follow_logs()
    monkeypatch.setattr(batches, "EVENTS_PER_BATCH", 3)

    def count(rebuilding):
        count_batch()
        if rebuilding:
            drop_rollups()
        while count_batch():
            pass
        connection.close()

    threads = [threading.Thread(target=count, args=[number == 0]) for number in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals(api)["feedback"] == 40


def test_what_is_uncounted_is_backlog_and_stays_out_of_the_archive(db, api, model):
    main = make_agent(model, "memory = false").main_session
    [call] = append(main, answered(1))
    record_checkpoint(main, Summary(text="Nothing happened."))
    follow_logs()
    assert api.get("/analytics")["uncounted_events"] == main.last_seq
    assert api.get("/status")["backlog"] > 0
    archive()
    assert call.seq not in archived(main)

    work()
    archive()
    assert call.seq in archived(main)
    assert api.get("/status")["backlog"] == api.get("/analytics")["uncounted_events"] == 0


def test_a_rebuild_that_misses_the_archive_holds_up_nobody_and_ends_later(db, api, model):
    main = make_agent(model, "memory = false").main_session
    append(main, answered(1))
    record_checkpoint(main, Summary(text="Nothing happened."))
    append(open_session("chat", agent="fleet"), Feedback(text="Hello."))
    work()
    archive()
    whole = totals(api)

    with archive_unmounted():
        drop_rollups()
        work()
        assert (totals(api)["feedback"], totals(api)["models"]["total"]["calls"]) == (1, 0)
    RollupCursor.objects.update(resting_until=None)
    skip_ahead(batches.REST.total_seconds())
    work()
    assert totals(api) == whole


def test_rollups_hold_no_words_and_spend_outlives_a_redaction(busy, api):
    main = busy.main_session
    name = "ann's address is 1 High St"
    append(main, ToolCall(call_id="c", name=name), ToolResult(call_id="c", text="Sent."))
    work()
    stored = str([*Rollup.objects.values(), *RollupCursor.objects.values()])
    for words in ("High St", "database", "args.id", "careful", "As seen", "u1", "no_such_tool"):
        assert words not in stored

    before = totals(api)
    redact([(main.name, event.seq) for event in events(main, "MODEL_CALL")], actor=OPERATOR)
    call_command("reindex")
    assert totals(api)["models"] == before["models"]


def test_feedback_is_delivered_by_the_first_request_built_after_it(db, api, model, monkeypatch):
    main, start = make_agent(model, "memory = false").main_session, time.time_ns()

    def at(seconds, payload):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time_ns", lambda: start + seconds * 10**9)
            [event] = append(main, payload)
        follow_logs()
        count_batch()
        return event

    given = at(1, Feedback(text="Stop."))
    at(2, answered(given.seq - 1))
    at(3, answered(given.seq, error="Down."))
    assert totals(api, period="90d")["feedback_delivery"]["count"] == 0
    at(9, answered(given.seq, latency_ms=4000))
    at(10, answered(given.seq))

    with monkeypatch.context() as patch:
        later = batches.timezone.now() + batches.REST
        patch.setattr(batches.timezone, "now", lambda: later)
        delivery = totals(api)["feedback_delivery"]
    assert (delivery["count"], delivery["p50_ms"]) == (1, pytest.approx(4000, rel=0.05))


def test_old_minutes_are_dropped_and_their_hours_stay(db, api, model, monkeypatch):
    agent = make_agent(model, "memory = false")
    earlier = time.time_ns() - 3 * rollups.HOUR * 10**9
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: earlier)
        patch.setattr(time, "time", lambda: earlier / 1e9)
        append(open_session("chat", agent="fleet"), Feedback(text="Hello."))
        follow_logs()
        count_batch()
    old = Rollup.objects.filter(span=rollups.MINUTE, start__lte=earlier // 10**9)
    assert old.exists()

    model.script(say("Hello."))
    run(agent, "Hello.")
    assert not old.exists()
    assert [totals(api, period=period)["feedback"] for period in ("1h", "24h")] == [0, 1]
