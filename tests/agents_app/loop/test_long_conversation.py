"""Weeks of an agent's life in miniature. The model is scripted, so this tests the console only."""

from collections import Counter
from random import Random

import pytest
from django.core.management import call_command

from agents_app.models import Run
from agents_app.runs.queue import run_now
from sessions_app.actions.feedback import give_feedback
from sessions_app.context.rebuild import rebuild
from sessions_app.search.history import search_history
from sessions_app.work.leases import revoke_all
from tests.support import logs
from tests.support.agents import (
    OPERATOR,
    Death,
    dying_at_write,
    events,
    is_summary_request,
    make_agent,
    run,
    skip_ahead,
    work,
)
from tests.support.model_server import call, default_counter, fail, say

RUNS = 287
CAP = 8_000
SWITCHES = {60: "responses", 135: "openai", 200: "responses"}
"""Each protocol has a share of the runs in which every summary fails."""
ORDER = "Never stop an instance while tasks are pending."
SETTINGS = f'observe = "get_status"\nmemory = false\n[agents.fleet.context]\nmax_tokens = {CAP}\n'


@pytest.mark.usefixtures("db")
@pytest.mark.slow
def test_287_runs_with_a_failing_summariser_and_restarts(model, tools, monkeypatch, capsys):
    random, number = Random(287), 0

    def respond(body):
        if not is_summary_request(body):
            return say(logs.prose(150, number), reasoning="All is steady." * (number % 3 == 0))
        if 100 <= number < 170 or random.random() < 0.3:
            return random.choice([fail(429, "Busy."), say(""), say("- Cut", finish="length")])
        return say("\n".join(f"- {logs.prose(60, seed)}" for seed in range(6)))

    model.respond, model.window = respond, CAP
    tools.answers["/status"] = lambda request: random.choice(logs.TEXTS)(200, number)
    tools.answers["/stop/i-1"] = logs.records(50_000)
    settings = SETTINGS + tools.fleet
    agent = make_agent(model, settings, model_extra="retries = 0")
    session = agent.main_session
    give_feedback(session, ORDER, actor=OPERATOR, standing=True, wake=False)

    facts = {}
    for number in range(RUNS):
        if number in SWITCHES:
            agent = make_agent(
                model, settings, protocol=SWITCHES[number], model_extra="retries = 0"
            )
        if number % 12 == 0:
            fact = f"Host node-{number}x serves the project {random.getrandbits(32):08x}."
            facts[f"Which project does node-{number}x serve?"] = give_feedback(
                session, fact, actor=OPERATOR, wake=False
            )
        if number % 7 == 0:
            model.script(
                lambda body: (
                    respond(body) if is_summary_request(body) else call("stop_instance", id="i-1")
                )
            )
        if number % 14 == 0:
            run_now(agent, actor=OPERATOR)
            with monkeypatch.context() as patch, pytest.raises(Death):
                dying_at_write(random.randint(1, 3), patch)
                while True:
                    work()
                    skip_ahead(1)
            revoke_all(Run.objects.all())
        run(agent)
        skip_ahead(60)
    work()

    assert Counter(Run.objects.values_list("status", flat=True)) == {"done": RUNS}
    assert model.violations == []
    kinds = {("input" in body, is_summary_request(body)) for body in model.requests}
    assert len(kinds) == 4, "Steps and summaries were made in both protocols."
    assert max(map(default_counter, model.requests)) <= CAP
    assert all(ORDER in str(body) for body in model.requests if not is_summary_request(body))
    assert {event.body.method for event in events(session, "SUMMARY")} == {"model", "digest"}
    for question, planted in facts.items():
        assert search_history(session, question, 3)[0] == planted

    # A request whose worker died before logging it has no record, so it is the only kind missing.
    received = iter(model.requests)
    records = events(session, "MODEL_CALL")
    assert all(rebuild(session, event.body).body in received for event in records)
    assert len(model.requests) - len(records) <= RUNS // 14 + 1
    call_command("verify")
    assert f"{len(records)} requests rebuilt exactly" in capsys.readouterr().out
