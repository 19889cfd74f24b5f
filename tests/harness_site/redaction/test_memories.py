import pytest

from harness_site.redaction.actions import redact
from harness_site.redaction.reports import review_of
from memory_app import store
from memory_app.learning.explicit import remember_message
from memory_app.models import Memory
from memory_app.placement.readers import runs_that_saw
from memory_app.retrieval.search import search_memories
from memory_app.transfer import export_lines
from sessions_app.actions.feedback import give_feedback
from sessions_app.actions.sessions import open_session
from sessions_app.log.verify import first_fault
from tests.support.agents import OPERATOR, make_agent, run, work
from tests.support.leaks import holders_of
from tests.support.memories import eager_agent, extractor_says, keep, last_step, stored, tell
from tests.support.model_server import call, say

pytestmark = pytest.mark.usefixtures("db")

LEAK = "zq7leak43x"


def test_a_learnt_memory_is_listed_and_erasing_it_reaches_wherever_it_was_quoted(model):
    agent = eager_agent(model)
    main, desk = agent.main_session, open_session("desk", agent="fleet")
    extractor_says(model, [{"text": f"The vault opens with {LEAK}.", "cites": LEAK}])
    leak = tell(main, f"Listen, the vault opens with {LEAK} from now on.")
    memory = store.set_pinned(Memory.objects.get(), True, actor=OPERATOR)
    keep("The vault is on the third floor.", pinned=True)
    model.script(call("recall", query="vault"), say("I know."))
    run(agent, "How does the vault open?", desk)
    store.revise(memory, actor=OPERATOR, text="The vault has a code.")
    work()

    first = redact([("fleet", leak.seq)], actor=OPERATOR)
    assert review_of(first)[0].memory == memory
    redact([], [memory.pk], actor=OPERATOR)

    assert holders_of(LEAK) == set()
    assert review_of(first)[0].is_erased
    assert [
        hit.memory.text for hit in search_memories("vault", ["shared", "agent:fleet"], 5).hits
    ] == ["The vault is on the third floor."]
    run(agent, "Go on.", desk)
    assert "third floor" in last_step(model)
    assert first_fault(main) is first_fault(desk) is None


def test_a_memory_that_is_the_message_itself_goes_with_it(model):
    main = make_agent(model).main_session
    leak = give_feedback(main, f"It is {LEAK}", actor=OPERATOR, wake=False)
    remember_message(main, leak, actor=OPERATOR)

    redact([("fleet", leak.seq)], actor=OPERATOR)

    assert (stored(), holders_of(LEAK)) == ([], set())


def test_nothing_is_learnt_from_an_event_that_is_redacted_while_the_extractor_reads_it(model):
    main = eager_agent(model).main_session
    leak = give_feedback(main, f"The vault opens with {LEAK}.", actor=OPERATOR, wake=False)
    extractor_says(model, [{"text": f"The vault opens with {LEAK}."}])

    def meanwhile(request):
        redact([("fleet", leak.seq)], actor=OPERATOR)
        return model.respond

    model.script(meanwhile)
    work()

    assert (stored(), holders_of(LEAK)) == ([], set())


def test_a_memory_that_was_recalled_beside_an_erased_one_is_recalled_again(model):
    agent = make_agent(model)
    secret, other = keep(f"The vault opens with {LEAK}."), keep("The vault is on the third floor.")
    first = run(agent, "Tell me about the vault.")
    redact([], [secret.pk], actor=OPERATOR)

    run(agent, "Hello.")
    assert "third floor" not in last_step(model)
    third = run(agent, "Which floor is the vault on?")

    assert "third floor" in last_step(model)
    assert [each.run_id for each in runs_that_saw(other)] == [str(third.pk), str(first.pk)]


def test_what_was_edited_out_of_a_memory_leaves_its_history_when_the_source_goes(model):
    main = (agent := make_agent(model)).main_session
    leak = give_feedback(main, f"The vault opens with {LEAK}.", actor=OPERATOR, wake=False)
    memory = remember_message(main, leak, actor=OPERATOR)
    run(agent, "How does the vault open?", desk := open_session("desk", agent="fleet"))
    store.revise(memory, actor=OPERATOR, text="The vault opens with a code.")

    redact([("fleet", leak.seq)], actor=OPERATOR)
    run(agent, "How does the vault open?", desk)

    assert holders_of(LEAK) == set()
    assert "opens with a code" in last_step(model)
    assert LEAK not in "".join(export_lines(Memory.objects.all(), actor=OPERATOR))
