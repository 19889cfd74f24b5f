"""Whatever is logged or redacted, the context is legal, fits, and has one value."""

import itertools
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace

import pytest
from django.db import transaction
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_site.redaction.execute import erase_events
from sessions_app.actions.feedback import give_feedback
from sessions_app.actions.orders import retire_order, standing_orders
from sessions_app.actions.sessions import open_session
from sessions_app.actions.state import update_state
from sessions_app.context.checkpoints import record_checkpoint, reset_context
from sessions_app.context.compaction import write_fallback_summary
from sessions_app.context.cut import clean_cuts, find_cut
from sessions_app.context.derive import derive_context, now_in_force, request_for
from sessions_app.context.projection import project
from sessions_app.context.window import covered_by, in_force, load_window, window_of
from sessions_app.errors import Invalid
from sessions_app.llm.client import request_body
from sessions_app.log.append import append, locked
from sessions_app.log.payloads import AssistantMsg, Feedback, Observation, Summary, UserMsg
from sessions_app.log.read import get_event, read_events
from sessions_app.log.tail_cache import TailCache
from sessions_app.log.verify import first_fault
from sessions_app.messages import Usage
from tests.support import logs
from tests.support.caches import as_another_process
from tests.support.model_server import (
    anthropic_violations,
    default_counter,
    openai_violations,
    responses_violations,
)

CAP = 2_400
names = (f"log-{number}" for number in itertools.count())

texts = st.one_of(
    st.sampled_from(["", " ", "ok", "\0"]),
    st.builds(
        lambda kind, size: kind(size),
        st.sampled_from(logs.TEXTS),
        st.sampled_from([40, 300, 900, 9_000]),
    ),
)
ids = st.sampled_from(["a", "b", "c", "", "not legal!", "x" * 60])
protocols = st.sampled_from([None, "openai", "responses", "anthropic"])
fractions = st.floats(0, 1)


def plain(make):
    return lambda session, *values: append(session, make(*values))


def reply(session, lag, text, call_ids, protocol):
    """A step's reply. Its calls may never get results, as after a crash."""
    built_at = max(1, session.last_seq - lag)
    context = derive_context(session, built_at)
    counted = default_counter(request_body(request_for(context)))
    # The loop never sends a context that leaves events out, so such a one is never an anchor.
    usage = None if context.left_out else Usage(input=counted, output=1)
    append(
        session,
        logs.answered(built_at, context.estimate, usage=usage),
        logs.interleaved_reply(protocol, text, len(call_ids))
        if protocol
        else AssistantMsg(text=text),
        *map(logs.called, call_ids),
    )


def summary(session, where, text):
    context = derive_context(session)
    cuts = [seq for _, seq in clean_cuts(context.turns, context.at)]
    through = max(cuts[round(where * (len(cuts) - 1))], covered_by(context.checkpoint))
    previous = context.checkpoint and context.checkpoint.seq
    record_checkpoint(session, Summary(text=text, through=through, previous=previous))


def digest(session):
    context = derive_context(session)
    if (through := find_cut(context)) is not None:
        write_fallback_summary(session, context, through, "Test.")


def order(session, text):
    with suppress(Invalid):
        give_feedback(session, text, actor="test", standing=True)


def retire(session):
    for order_id in list(standing_orders(session))[:1]:
        retire_order(session, order_id, actor="test")


def state(session, text):
    with suppress(Invalid):
        update_state(session, {"note": text}, actor="test")


def redaction(session, places):
    seqs = {1 + round(where * (session.last_seq - 1)) for where in places}
    erase_events(session, [get_event(session, seq) for seq in seqs], actor="test")
    assert all(event.body for event in read_events(session))
    assert first_fault(session) is None


def doing(act, *arguments):
    return st.tuples(st.just(act), *arguments)


actions = st.one_of(
    *(
        doing(plain(lambda text, kind=kind: kind(text=text)), texts)
        for kind in (UserMsg, AssistantMsg, Observation, Feedback, Summary)
    ),
    doing(plain(lambda call_id, text: logs.called(call_id, "any.name", text=text)), ids, texts),
    doing(plain(logs.result), ids, texts),
    doing(plain(logs.result), ids, texts),
    doing(plain(lambda: logs.answered(1, error="It failed."))),
    doing(reply, st.integers(0, 3), texts, st.lists(ids, max_size=4), protocols),
    doing(summary, fractions, texts),
    doing(digest),
    doing(lambda session: reset_context(session, actor="test")),
    doing(order, texts),
    doing(retire),
    doing(state, texts),
    doing(redaction, st.lists(fractions, min_size=1, max_size=4)),
)


@pytest.mark.usefixtures("db")
@settings(max_examples=60)
@given(st.lists(actions, min_size=10, max_size=40))
@pytest.mark.slow
def test_any_log_gives_a_legal_context_within_the_cap(script):
    session, tail = open_session(next(names)), TailCache()
    with locked(session):
        append(session, logs.instructions(max_tokens=CAP))
        for act, *arguments in script:
            act(session, *arguments)
            check(session, tail)


@contextmanager
def rolled_back():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


places = st.sampled_from([nullcontext, nullcontext, as_another_process, rolled_back])


@pytest.mark.usefixtures("db")
@settings(max_examples=15)
@given(st.lists(st.tuples(places, actions, st.booleans()), min_size=10, max_size=25))
def test_the_cached_context_is_that_of_the_whole_log(script):
    session = open_session(next(names))
    append(session, logs.instructions(max_tokens=CAP))
    for place, (act, *arguments), is_read in script:
        with place():
            act(session, *arguments)
            whole = window_of(list(read_events(session)))
            assert now_in_force(session) == in_force(whole.slotted)
            assert not is_read or derive_context(session) == project(whole)
        session.refresh_from_db()
    assert derive_context(session) == project(window_of(list(read_events(session))))


def check(session, tail):
    context = derive_context(session)
    assert context == project(load_window(session, context.at, tail))
    request = request_for(context)
    assert context == project(window_of(list(read_events(session))))
    assert context.size.ceiling <= CAP

    for protocol, violations in (
        ("openai", openai_violations),
        ("responses", responses_violations),
        ("anthropic", anthropic_violations),
    ):
        profile = request.profile.model_copy(update={"protocol": protocol})
        body = request_body(replace(request, profile=profile))
        assert violations(body) == []
        assert default_counter(body) <= CAP

    sent = [message.text for message in request.messages]
    for event in standing_orders(session).values():
        assert event.body.note() in sent
    if context.left_out:
        assert find_cut(context) is not None, "Compaction must always be able to make room."
