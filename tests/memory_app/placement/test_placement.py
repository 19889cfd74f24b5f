from datetime import timedelta

import pytest
from django.utils import timezone

from memory_app import store
from memory_app.models import Memory
from memory_app.placement.quoting import note_sightings
from memory_app.placement.readers import runs_that_saw
from memory_app.placement.withdrawals import announce_withdrawals
from memory_app.upkeep import expire_stale
from sessions_app.actions.sessions import fork_session, open_conversation, open_session
from sessions_app.context.checkpoints import reset_context
from sessions_app.context.derive import derive_context
from sessions_app.log.append import append
from sessions_app.log.payloads import Summary
from tests.support.agents import OPERATOR, events, make_agent, run, types, work
from tests.support.memories import every_request_rebuilds, keep, last_step
from tests.support.model_server import call

pytestmark = pytest.mark.usefixtures("db")

BILLING = "Host a7 serves billing."
QUESTION = "Which host serves billing?"


@pytest.fixture
def fleet(model):
    return make_agent(model)


def notices(session):
    return [event.body.reason for event in events(session, "MEMORY_WITHDRAWN")]


def test_with_nothing_relevant_a_run_gains_no_events(fleet):
    keep(BILLING)
    keep("The weather in Lisbon is mild.", "agent:other", pinned=True)

    run(fleet, "What is the weather in Lisbon?")

    assert not [name for name in types(fleet.main_session) if "MEMOR" in name]


def test_a_memory_enters_once_and_again_only_after_it_has_left_the_context(fleet, model):
    memory = keep(BILLING)
    runs = [run(fleet, QUESTION), run(fleet, QUESTION)]
    assert last_step(model).count(BILLING) == 1
    earlier, later = (request["messages"] for request in model.requests)
    assert later[: len(earlier)] == earlier

    append(fleet.main_session, Summary(text="Nothing much."))
    run(fleet, "Hello.")
    runs.append(run(fleet, QUESTION))

    assert last_step(model).count(BILLING) == 1
    assert [reader.run_id for reader in runs_that_saw(memory)] == [each.id for each in runs[::-1]]
    assert every_request_rebuilds(fleet.main_session)


def test_a_tool_result_brings_a_memory_before_the_next_step(model, tools):
    keep("Instance gpu-17 must stay up.")
    tools.answers["/status"] = {"idle": ["gpu-17"]}
    model.script(call("get_status"))

    run(make_agent(model, tools.fleet), "Tidy things.")

    assert ["must stay up" in str(request) for request in model.requests] == [False, True]


def test_recall_stays_within_its_budget(model):
    for number in range(30):
        keep(f"Rack {number} of billing is " + "very " * 10 + "tall.")
    keep("Billing rack 3 " + "goes on " * 1000)
    fleet = make_agent(model, "memory_tokens = 120")

    run(fleet, "How tall is billing rack 3?")

    assert 0 < derive_context(fleet.main_session).tokens_by_section()["memories"] <= 120


def test_a_conversation_opens_with_its_users_most_important_memories(model):
    keep("Is allergic to peanuts.", "user:u1", importance=5)
    for number in range(20):
        keep(f"Once saw film {number}.", "user:u1", importance=1)
    fleet, chat = make_agent(model), open_conversation("fleet", "u1")

    run(fleet, "Hello.", chat)
    run(fleet, "Hello again.", chat)

    [recalled] = events(chat, "MEMORIES_RECALLED")
    assert recalled.body.memories[0].text == "Is allergic to peanuts."


def test_a_pinned_memory_outlives_summaries_until_it_is_unpinned(fleet, model):
    memory = keep(BILLING, pinned=True)
    run(fleet, "Hello.")
    append(fleet.main_session, Summary(text="Nothing much."))
    run(fleet, QUESTION)
    assert last_step(model).count(BILLING) == 1
    assert len(list(runs_that_saw(memory))) == 2

    store.set_pinned(memory, False, actor=OPERATOR)
    run(fleet, "Hello.")
    append(fleet.main_session, Summary(text="Nothing much."))
    run(fleet, "Hello.")

    assert BILLING not in last_step(model)


def test_a_pinned_memory_that_is_retracted_and_restored_is_stated_again(fleet):
    memory = keep(BILLING, pinned=True)
    run(fleet, "Hello.")
    store.retract(memory, actor=OPERATOR)
    work()
    store.restore(memory, actor=OPERATOR)

    run(fleet, "Hello.")

    told = [name for name in types(fleet.main_session) if "MEMOR" in name]
    assert told == ["MEMORIES_PINNED", "MEMORY_WITHDRAWN", "MEMORIES_PINNED"]


def test_pinned_memories_shrink_with_the_cap_and_never_wedge_a_session(model):
    for number in range(40):
        keep(f"Rule {number}: " + "be careful " * 30, pinned=True)
    run(make_agent(model, "memory_tokens = 5000"), "Hello.")
    small = make_agent(model, "memory_tokens = 5000\ncontext = { max_tokens = 2000 }")

    assert run(small).status == "done"
    first, second = (event.body for event in events(small.main_session, "MEMORIES_PINNED"))
    assert 0 < len(second.memories) < len(first.memories)
    assert second.left_out == 40 - len(second.memories)


def test_retracting_tells_each_session_that_holds_it_once_and_no_other(fleet):
    memory = keep(BILLING)
    holder, cleared, stranger = (open_session(name, agent="fleet") for name in "abc")
    for session in (holder, cleared):
        run(fleet, QUESTION, session)
    reset_context(cleared, actor=OPERATOR)
    fork = fork_session(holder, len(events(holder)), actor=OPERATOR)

    store.retract(memory, actor=OPERATOR)
    work()
    assert [notices(each) for each in (holder, fork, cleared, stranger)] == [
        ["retracted"],
        ["retracted"],
        [],
        [],
    ]
    run(fleet, QUESTION, holder)
    assert notices(holder) == ["retracted"]


def test_a_retracted_memory_does_not_live_on_in_a_summary_unannounced(fleet, model):
    memory, session = keep(BILLING), fleet.main_session
    run(fleet, QUESTION)
    append(session, Summary(text="Billing is served by a7."))
    store.retract(memory, actor=OPERATOR)
    work()

    append(session, Summary(text="Billing is served by a7. Nothing else happened."))
    run(fleet, "Hello.")
    assert "was retracted" in last_step(model)

    append(session, Summary(text="Nothing much."))
    run(fleet, "Hello.")
    assert "a7" not in last_step(model)


def test_notices_that_are_repeated_after_a_summary_cannot_fill_the_context(model):
    fleet = make_agent(model, "context = { max_tokens = 3000 }")
    session = fleet.main_session
    run(fleet, "Hello.")
    memories = [keep(f"Host a{number} serves billing.") for number in range(30)]
    note_sightings(session, events(session)[-1], memories)
    Memory.objects.update(status="retracted")
    announce_withdrawals(session)
    append(session, Summary(text="Some host serves billing."))

    announce_withdrawals(session)
    announce_withdrawals(session)

    assert 0 < derive_context(session).tokens_by_section()["memories"] <= 3000 // 5


def test_a_session_hears_of_a_correction_but_not_of_words_in_another_scope(fleet, model):
    memory = keep(BILLING)
    run(fleet, QUESTION)

    store.revise(memory, actor=OPERATOR, text="Host a8 serves billing.")
    work()
    store.revise(memory, actor=OPERATOR, text="Host a9 serves billing.", scope="user:u9")
    run(fleet, QUESTION)

    assert notices(fleet.main_session) == ["corrected", "moved"]
    assert "a8" in last_step(model)
    assert not any("a9 " in e.stored or "u9" in e.stored for e in events(fleet.main_session))


def test_a_session_hears_when_what_its_recall_tool_found_expires(model):
    end = timezone.now() + timedelta(days=1)
    keep(BILLING, valid_until=end)
    fleet = make_agent(model)
    model.script(call("recall", query="billing"))
    run(fleet, "Hello.")

    expire_stale(end)
    work()

    assert notices(fleet.main_session) == ["expired"]
