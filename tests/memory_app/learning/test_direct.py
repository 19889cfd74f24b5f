"""Memories that come by the API or over MCP, and messages that are handed in to be learnt from."""

from datetime import UTC, datetime

import pytest

from memory_app import store
from memory_app.content import Content
from memory_app.learning.direct import remember_for_client
from memory_app.models import Cursor, Memory
from sessions_app.access.policy import Principal
from sessions_app.access.tokens import create_token, find_token
from sessions_app.log.read import find_session
from sessions_app.models import Role
from tests.support.agents import OPERATOR, make_agent, said, work
from tests.support.api import Api
from tests.support.memories import (
    every_request_rebuilds,
    extractions,
    extractor_says,
    keep,
    stored,
)

pytestmark = pytest.mark.usefixtures("db")


def confined(*scopes):
    return create_token("app", Role.AGENT, "fleet", scopes=list(scopes))


def batch(api, *texts, **options):
    memories = [{"text": text, "scope": "shared"} for text in texts]
    return api.post("/memories", {"memories": memories, **options})["memories"]


def test_a_batch_is_consolidated_only_when_it_asks(api):
    assert [set(each) for each in batch(api, "Tea is at four.")] == [{"id", "status"}]
    store.retract(keep("The gate code is posted."), actor=OPERATOR)

    texts = ["tea is at four", "Tea is at four in the hall.", "Tea is not at four."]
    results = batch(api, *texts, "The gate code is posted.", consolidate=True)

    assert [each["result"] for each in results] == ["confirmed", "merged", "added", "proposed"]
    assert Memory.objects.get(pk=results[0]["id"]).text == "Tea is at four in the hall."
    assert len({each["id"] for each in batch(api, "Tea is hot.", "Tea is hot.")}) == 2


def test_a_confined_token_lists_and_retracts_within_its_scopes():
    own = [keep("Mine.", "agent:fleet"), keep("Hers.", "user:acme-zoe")]
    fixed = [keep("Everyone's."), keep("Pinned.", "agent:fleet", pinned=True)]
    others = [keep("Theirs.", scope) for scope in ("agent:other", "user:max", "user:ACME-zoe")]
    api = Api(confined("user:acme-*"))

    assert [each["id"] for each in api.get("/memories")["memories"]] == [m.pk for m in own + fixed]
    assert api.get("/memories", expect=403, scope="user:max")["code"] == "scope_out_of_reach"
    for memories, status in ((own, 200), (own, 200), (fixed, 403), (others, 404)):
        for memory in memories:
            api.post(f"/memories/{memory.pk}/retract", expect=status)
    api.post(f"/memories/{own[0].pk}/restore", expect=403)
    assert list(Memory.objects.filter(status="retracted").order_by("pk")) == own


@pytest.mark.parametrize(
    ("scope", "reviews", "result"),
    [
        ("agent:fleet", ("tool_output", "shared"), "proposed"),
        ("agent:fleet", ("shared",), "added"),
        ("shared", (), "proposed"),
    ],
)
def test_an_outside_models_memory_follows_its_agents_review_rules(scope, reviews, result):
    principal, content = (
        Principal.of(find_token(confined())),
        Content(text="Use tabs.", scope=scope),
    )
    assert remember_for_client(principal, content, None, reviews)[0] == result
    remember_for_client(principal, content, None, reviews)
    assert Memory.objects.count() == 1


def test_handed_in_messages_are_learnt_from_with_their_own_local_dates(model, api):
    make_agent(model, 'memory = false\ntimezone = "America/Los_Angeles"')
    messages = [
        {"role": "system", "content": "Be kind."},
        {"role": "user", "content": "My interview is tomorrow.", "timestamp": "2024-03-05T07:00Z"},
        {"role": "assistant", "content": "Good luck.", "timestamp": "2024-03-05T07:01Z"},
        {"role": "user", "content": "I start tomorrow.", "timestamp": "2024-04-01T18:00Z"},
    ]
    interview = {"text": "My interview is 2024-03-05.", "cites": "interview", "until": "2024-03-05"}
    extractor_says(model, [interview, {"text": "I start tomorrow."}])

    body = {"agent": "fleet", "scope": "user:zoe", "messages": messages}
    session = find_session(api.post("/memories/extractions", body, expect=202)["session"])
    work()

    asked = said(extractions(model)[0])[1]
    assert asked.index("Monday 2024-03-04") < asked.index("interview") < asked.index("2024-04-01")
    assert stored() == [
        ("My interview is 2024-03-05.", "user:zoe", "active"),
        ("I start tomorrow. (said on 2024-04-01)", "user:zoe", "active"),
    ]
    assert Memory.objects.first().valid_until == datetime(2024, 3, 6, 7, 59, 59, tzinfo=UTC)
    assert every_request_rebuilds(session)

    api.post("/forget", {"scope": "user:zoe"})
    work()
    assert not stored() and not Cursor.objects.filter(scope="user:zoe").exists()


@pytest.mark.parametrize(
    ("changes", "status", "complaint"),
    [
        ({"scope": "user:max"}, 403, "out of reach"),
        ({"agent": "other"}, 403, "other"),
        ({"messages": [{"content": "Hello."}]}, 422, "messages[0]"),
        ({"messages": [{"role": "user", "content": "Hi.", "timestamp": "soon"}]}, 422, "ISO 8601"),
    ],
)
def test_an_extraction_that_cannot_be_made_is_refused_with_its_cause(
    model, changes, status, complaint
):
    make_agent(model)
    body = {"agent": "fleet", "scope": "user:zoe", "messages": [{"role": "user", "content": "Hi."}]}
    answer = Api(confined("user:zoe")).post("/memories/extractions", body | changes, expect=status)
    assert complaint in answer["detail"]
