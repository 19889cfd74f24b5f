"""How long a new conversation waits for its user's previous one to be read."""

from datetime import timedelta

import pytest
from django.utils import timezone

from agents_app.runs.queue import run_now
from sessions_app.actions.sessions import open_session
from sessions_app.log.append import append
from sessions_app.log.payloads import UserMsg
from sessions_app.models import Session
from tests.support.agents import OPERATOR, apply_text, make_agent, work

pytestmark = pytest.mark.usefixtures("db")


@pytest.mark.parametrize(
    ("extractor", "seconds_open", "status"),
    [("main", 10, "queued"), ("main", 100, "done"), ("hosted", 10, "done")],
)
def test_it_waits_longer_for_a_local_model_but_not_for_ever(model, extractor, seconds_open, status):
    apply_text('models.hosted = { base_url = "https://models.invalid/v1", model = "m" }')
    agent = make_agent(model, f'summary_model = "{extractor}"')
    append(open_session("earlier", agent="fleet", user="u1"), UserMsg(text="I take tea at four."))
    chat = open_session("chat", agent="fleet", user="u1")
    opened = timezone.now() - timedelta(seconds=seconds_open)
    Session.objects.filter(pk=chat.pk).update(created_at=opened)
    run = run_now(agent, actor=OPERATOR, session=chat, text="When is my tea?")

    work(jobs=False)

    run.refresh_from_db()
    assert run.status == status
