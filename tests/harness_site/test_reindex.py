from django.core.management import call_command

from agents_app.models import Spend
from agents_app.oversight.budgets import spent_today
from memory_app import store
from memory_app.models import Scope
from memory_app.retrieval import words
from memory_app.retrieval.search import search_memories
from sessions_app.actions.sessions import fork_session
from tests.support.agents import OPERATOR, events, make_agent, run
from tests.support.memories import keep


def test_a_lost_memory_index_comes_back_without_what_was_retracted(db):
    kept, retracted = keep("Tea is at four.", "shared"), keep("Tea is cancelled.", "shared")
    store.retract(retracted, actor=OPERATOR)
    words.remove(kept)

    call_command("reindex")

    assert [hit.memory for hit in search_memories("tea", ["shared"], 5).hits] == [kept]
    assert Scope.objects.get(name="shared").size == 1


def test_lost_spend_comes_back_and_a_fork_does_not_double_it(db, model):
    agent = make_agent(model, "memory = false")
    run(agent, "Hello.")
    fork_session(agent.main_session, len(events(agent.main_session)), actor=OPERATOR)
    spent = spent_today(agent).tokens
    Spend.objects.all().delete()

    call_command("reindex")

    assert spent_today(agent).tokens == spent > 0
