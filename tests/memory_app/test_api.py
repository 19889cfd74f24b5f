import pytest

from memory_app.models import Memory
from sessions_app.access.tokens import create_token
from sessions_app.actions.sessions import open_session
from sessions_app.log.append import append
from sessions_app.log.payloads import UserMsg
from sessions_app.models import Role
from tests.support.agents import make_agent
from tests.support.api import Api
from tests.support.memories import keep, stored


def post(api, *memories, expect=200):
    return api.post("/memories", {"memories": list(memories)}, expect=expect)


def test_a_thousand_memories_are_stored_as_given_and_found_at_once(api):
    texts = [f"Locker {n // 2} holds item-{n // 2}." for n in range(1000)]

    answer = post(api, *({"text": text, "scope": "user:u1"} for text in texts))

    ids = [each["id"] for each in answer["memories"]]
    assert list(Memory.objects.order_by("pk").values_list("pk", "text")) == list(
        zip(ids, texts, strict=True)
    )
    found = api.get("/memories/search", q="where is item-17?", scope="user:u1", k=2)
    assert {each["id"] for each in found["memories"]} == set(ids[34:36])
    assert "words alone" in found["note"]
    assert api.get("/memories/search", q="item-17", scope="user:u2")["memories"] == []
    assert api.get("/memories/search", q="item-17")["memories"] == []


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"text": " ", "scope": "shared"}, "memories[1].text: A memory needs some text"),
        ({"text": "x" * 10_001, "scope": "shared"}, "at most 10000"),
        ({"text": "x"}, "memories[1].scope: Field required"),
        ({"text": "x", "scope": "team:a"}, "Expected shared, agent:NAME or user:ID"),
        ({"text": "x", "scope": "user:a\0"}, "Expected shared"),
        ({"text": "x", "scope": "shared", "pinned": True}, "Unknown key"),
        ({"text": "x", "scope": "shared", "valid_until": "0001-01-01T00:00+09:00"}, "a year"),
    ],
)
def test_one_bad_memory_refuses_the_batch_and_names_the_cause(api, bad, cause):
    refusal = post(api, {"text": "Fine.", "scope": "shared"}, bad, expect=422)

    assert cause in refusal["detail"]
    assert stored() == []


def test_limits_are_stated(api):
    assert "1000" in post(api, *[{"text": "x", "scope": "shared"}] * 1001, expect=422)["detail"]
    assert "100" in api.get("/memories/search", expect=422, q="x", k=101)["detail"]
    assert "agent:NAME" in api.get("/memories/search", expect=422, q="x", scope="*")["detail"]
    api.get(f"/memories/{2**70}", expect=404)


def test_odd_text_is_stored_masked_and_a_query_has_no_operators(api):
    key = "sk-" + "a1" * 20
    [memory] = post(api, {"text": f"nul\0 half\ud83d 🙂 {key}", "scope": "shared"})["memories"]

    text = api.get(f"/memories/{memory['id']}")["text"]

    assert text.startswith("nul\ufffd half\ufffd 🙂 ")
    assert key not in text
    for query in ('"nul" OR *', "nul' & !(", "nul\0 @1", "🙂"):
        assert api.get("/memories/search", q=query)["memories"][0]["id"] == memory["id"]


def test_an_agents_token_reaches_its_own_scopes_and_only_proposes_to_shared(db, model):
    make_agent(model)
    open_session("chat", agent="fleet", user="u2")
    agent = Api(create_token("client", Role.AGENT, "fleet", scopes=["user:u1"]))

    answer = post(agent, *({"text": "x", "scope": s} for s in ("agent:fleet", "user:u1", "shared")))

    assert [each["status"] for each in answer["memories"]] == ["active", "active", "proposed"]
    for scope in ("agent:other", "user:u2"):
        post(agent, {"text": "x", "scope": scope}, expect=403)
        agent.get("/memories/search", expect=403, q="x", scope=scope)
        agent.get(f"/memories/{keep('Secret.', scope).pk}", expect=404)
    Api.with_role("agent", "other").get(f"/memories/{answer['memories'][2]['id']}", expect=404)


def test_a_viewer_reads_but_does_not_write(db):
    keep("Tea is at four.")
    viewer = Api.with_role("viewer")

    assert len(viewer.get("/memories/search", q="tea")["memories"]) == 1
    post(viewer, {"text": "x", "scope": "shared"}, expect=403)


def test_a_message_is_remembered_once_with_its_source(api):
    append(open_session("chat", user="u1"), UserMsg(text="I take my tea at four."))

    first, again = (api.post("/sessions/chat/events/1/remember") for _ in range(2))

    assert first == again
    assert stored() == [("I take my tea at four.", "user:u1", "active")]
    assert api.get(f"/memories/{first['id']}")["sources"] == [{"session": "chat", "seq": 1}]


def test_remembering_a_message_needs_the_scope_that_it_goes_to(db, model):
    make_agent(model)
    append(open_session("chat", agent="fleet", user="u1"), UserMsg(text="Hello"))

    Api.with_role("operator", "fleet").post("/sessions/chat/events/1/remember", expect=403)

    assert stored() == []
