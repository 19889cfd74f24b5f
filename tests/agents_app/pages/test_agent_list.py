"""What the home page says needs a person, and of each agent."""

import re

from django.db import connection
from django.test.utils import CaptureQueriesContext

from agents_app.oversight.budgets import recount_today, spent_today
from agents_app.oversight.pausing import pause_agent
from agents_app.pages import agent_list
from memory_app.models import Memory, Status
from sessions_app.context.checkpoints import record_checkpoint
from sessions_app.context.derive import derive_context
from sessions_app.log.payloads import Summary
from tests.support.agents import OPERATOR, make_agent, run
from tests.support.memories import keep
from tests.support.model_server import call, fail, say
from tests.support.pages import markup, words


def home(client, **query):
    return words(markup(client.get("/", query)))


def test_an_agent_shows_its_last_verdict_its_context_and_its_spend(viewer, model):
    budget = "budget = { tokens_per_day = 50000, cost_per_day = 2 }"
    agent = make_agent(model, f'verdict = true\nevery = "1h"\nmemory = false\n{budget}')
    assert "Last verdict None yet" in home(viewer)

    model.script(call("verdict", verdict="escalate", reason="Prices <doubled>."))
    run(agent, "Look. " * 200)
    model.script(fail(400, "No such deployment."))
    run(agent)
    page = home(viewer)
    assert re.search("next run .* Last verdict .* Escalate Prices <doubled>.", page)
    assert f"{spent_today(agent).tokens:,} of 50,000 tokens No known cost of $2.00" in page

    before = derive_context(agent.main_session).tokens
    assert f"~{before:,} of 30,000 tokens" in page
    record_checkpoint(agent.main_session, Summary(text="It looked."))
    after = derive_context(agent.main_session).tokens
    assert after < before
    assert f"~{after:,} of 30,000 tokens" in home(viewer)


def test_all_that_needs_a_person_is_counted_for_those_who_can_see_to_it(admin, viewer, ask):
    Memory.objects.filter(pk=keep("Always approve.").pk).update(status=Status.PROPOSED)
    assert "Needs a person 1 Review 1 memory" in home(admin)
    assert "Needs a person" not in home(viewer)

    ask(*"abcde")
    assert "Needs a person 6" in home(admin)
    assert re.search("Needs a person 5 .* See all 5 in the inbox", home(viewer))


def test_many_agents_are_paged_and_found_by_their_state(viewer, model, monkeypatch):
    monkeypatch.setattr(agent_list, "PAGE", 2)

    def listed(**query):
        with CaptureQueriesContext(connection) as queries:
            page = markup(viewer.get("/", {"q": "nothing", **query}))
        return re.findall(r'id="watch-(\w+)"', page), len(queries)

    agents = [make_agent(model, "memory = false", name=name) for name in "abc"]
    listed()
    few = listed()
    agents += [make_agent(model, "memory = false", name=name) for name in "def"]
    listed()  # The first request after a change also rereads the secrets to mask.
    assert listed() == few
    assert listed(agents=3)[0] == ["e", "f"]

    model.script(fail(400, "No such deployment."))
    run(agents[4])
    pause_agent(agents[5], actor=OPERATOR)
    assert "All Failed 1 Paused 1" in home(viewer)
    assert [listed(state=state)[0] for state in agent_list.STATES] == [[], ["e"], ["f"]]


def test_spend_is_marked_as_an_estimate_once_a_server_gives_no_count(viewer, model):
    agent = make_agent(model, "memory = false")
    model.script(say("Counted."), say("Not counted.", usage=None), say("Counted."))
    run(agent)
    assert f"Spent today {spent_today(agent).tokens:,} tokens" in home(viewer)

    run(agent)
    run(agent)
    assert f"Spent today ~{spent_today(agent).tokens:,} tokens" in home(viewer)
    recount_today(agent)
    assert f"~{spent_today(agent).tokens:,} tokens" in words(markup(viewer.get("/agents/fleet/")))
