from datetime import timedelta

import pytest
from django.db import connections
from django.utils import timezone

from memory_app import store
from memory_app.retrieval import words
from memory_app.retrieval.search import search_memories
from memory_app.upkeep import on_worker_start
from sessions_app.log.append import append
from sessions_app.log.payloads import AssistantMsg, UserMsg
from sessions_app.search import embedders
from sessions_app.search.history import search_history
from tests.support.agents import OPERATOR, skip_ahead, work
from tests.support.console import eventually
from tests.support.memories import keep

pytestmark = pytest.mark.usefixtures("db")


def found(query, scope="shared", k=10):
    return [hit.memory.text for hit in search_memories(query, [scope], k).hits]


def test_the_backlog_lasts_until_memories_can_be_found_by_meaning(api, endpoint, settings):
    texts = ["The dog sleeps.", *(f"Filler {n}." for n in range(100)), "The car is red."]
    api.post("/memories", {"memories": [{"text": text, "scope": "shared"} for text in texts]})
    assert api.get("/status")["backlog"] > 0
    assert "102 of these" in api.get("/memories/search", q="puppy")["note"]

    work()

    assert api.get("/status")["backlog"] == 0
    answer = api.get("/memories/search", q="puppy")
    assert ([m["text"] for m in answer["memories"]], answer["note"]) == (["The dog sleeps."], None)
    assert endpoint.asked[0][:2] == ("/v1/embeddings", f"Bearer {settings.HARNESS_EMBEDDINGS_KEY}")


def test_vectors_follow_edits_moves_and_retractions(endpoint):
    memory = keep("The dog sleeps.")
    keep("Filler.")
    work()
    assert found("puppy") == ["The dog sleeps."]

    store.revise(memory, actor=OPERATOR, text="The car sleeps.")
    assert found("puppy") == []
    work()
    assert found("vehicle") == ["The car sleeps."]
    store.revise(memory, actor=OPERATOR, scope="user:u1")
    work()
    assert (found("vehicle"), found("vehicle", "user:u1")) == ([], ["The car sleeps."])
    store.retract(memory, actor=OPERATOR)
    assert found("vehicle", "user:u1") == []


def test_a_memory_edited_while_it_is_being_embedded_gets_the_new_vector(endpoint):
    memory = keep("The dog sleeps.")

    def edit():
        store.revise(memory, actor=OPERATOR, text="The car sleeps.")
        connections.close_all()

    endpoint.meanwhile = edit
    work()

    assert (found("puppy"), found("vehicle")) == ([], ["The car sleeps."])


def test_a_worker_that_starts_with_another_model_embeds_again(endpoint, settings):
    keep("The dog sleeps.")
    work()
    settings.HARNESS_EMBEDDINGS_MODEL = "another"
    assert found("puppy") == []

    on_worker_start()
    work()

    assert found("puppy") == ["The dog sleeps."]


@pytest.mark.parametrize(
    "answer",
    [(500, {}), (200, []), (200, {"data": []}), (200, {"data": [{"embedding": [None]}]})],
)
def test_without_the_endpoint_search_uses_words_says_so_and_recovers(api, endpoint, answer):
    endpoint.answer = answer
    keep("The dog sleeps.")
    work()

    assert api.get("/status")["backlog"] == 0
    result = search_memories("dog", ["shared"])
    assert (len(result.hits), result.by_meaning) == (1, False)
    assert result.note.startswith("Searched by words alone. The embeddings endpoint")

    endpoint.answer = None
    embedders._embedder.cache_clear()
    skip_ahead(60)
    work()
    assert found("puppy") == ["The dog sleeps."]


@pytest.mark.slow
def test_with_no_network_a_console_searches_by_words_and_says_so(console, tmp_path):
    console.env |= {
        "HARNESS_EMBEDDINGS": "local",
        "HF_HUB_OFFLINE": "1",
        "HOME": str(tmp_path),
        "XDG_CACHE_HOME": str(tmp_path),
    }
    console.start().post("/memories", {"memories": [{"text": "Tea is hot.", "scope": "shared"}]})

    eventually(lambda: console.get("/status")["backlog"] == 0, timeout=90)

    answer = console.get("/memories/search", q="tea")
    assert [memory["text"] for memory in answer["memories"]] == ["Tea is hot."]
    assert "words alone. The embedding model cannot be had" in answer["note"]
    assert "Traceback" not in console.errors


def test_the_local_model_finds_a_paraphrase_and_ignores_the_unrelated(settings, needs):
    settings.HARNESS_EMBEDDINGS = "local"
    for text in ("She is allergic to peanuts.", "The invoice is due on Friday."):
        keep(text)
    work()

    result = search_memories("any food intolerances or nut reactions?", ["shared"])

    needs(result.by_meaning, "the embedding model, which is downloaded once")
    assert [hit.memory.text for hit in result.hits if hit.relevant] == [
        "She is allergic to peanuts."
    ]


def test_a_shared_entity_brings_a_memory_with_none_of_the_words_but_not_across_scopes():
    keep("Billing runs on Atlas.", entities=["Atlas"])
    keep("Tea is at four.")
    keep("Atlas reboots on Sundays.", entities=["atlas"])
    keep("Atlas is mine.", "user:u1", entities=["Atlas"])

    assert found("billing") == ["Billing runs on Atlas.", "Atlas reboots on Sundays."]


def test_a_memory_is_found_only_in_the_time_that_it_holds_for():
    now, day = timezone.now(), timedelta(days=1)
    keep("Tea was at three.", valid_until=now - day)
    keep("Tea is at four.", valid_from=now - day, valid_until=now + day)
    keep("Tea will be at five.", valid_from=now + day)

    assert found("tea") == ["Tea is at four."]


def test_an_old_memory_is_found_by_words_that_are_each_too_common_to_read(monkeypatch):
    monkeypatch.setattr(words, "MAX_MATCHES", 10)
    keep("red apple")
    for _ in range(15):
        keep("red wine")
        keep("green apple")

    assert found("red apple", k=1) == ["red apple"]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Мы отложили миграцию базы.", "миграция"),
        ("Die Rechnungen sind bezahlt.", "Rechnung"),
        ("Die Rechnung ist bezahlt.", "Rechnungen"),
        ("Rechnung bezahlen", "Rechnungen"),
        ("الْمَكْتَبَةُ مُغْلَقَةٌ", "مكتبة"),
        ("المكتبة مغلقة", "مَكْتَبَة"),
        ("Işıklar kapalı.", "isiklar"),
        ("ışık yanıyor", "IŞIK"),
        ("Las facturas están pagadas.", "factura"),
        ("数据库迁移推迟了", "迁移"),
    ],
)
def test_a_word_is_found_in_its_other_forms_by_every_search(api, session, text, query):
    keep(text)
    keep("Tea is at four.")
    append(session, UserMsg(text=text), UserMsg(text="Tea is at four."))
    work()

    assert found(query) == [text]
    assert [event.seq for event in search_history(session, query)] == [1]
    assert len(api.get("/search", q=query)["results"]) == 1


def test_another_languages_stem_matches_no_english_word():
    keep("We serve tea to the team at four.")
    assert found("server") == []


def test_an_english_model_has_no_say_about_russian(endpoint, settings, admin_browser):
    settings.HARNESS_EMBEDDINGS_LANGUAGES = "english"
    for fact in ("Склад открыт с восьми.", "На складе два погрузчика.", "Склад закрыт в среду."):
        keep(fact)
    work()

    def recalled(query):
        return [hit for hit in search_memories(query, ["shared"]).hits if hit.relevant]

    assert not recalled("Как далеко до Луны?") and not recalled("How far is it to the moon?")
    assert len(recalled("Когда открыт склад?")) >= 1
    assert search_memories("How far is it?", ["shared"]).note == ""
    assert all("Склад" not in str(asked) for asked in endpoint.asked)
    page = admin_browser.get("/admin/memory_app/memory/").text
    assert "3 of the latest memories" in page and "HARNESS_EMBEDDINGS=multilingual" in page


def test_the_local_model_matches_word_by_word_in_memories_and_in_history(settings, needs, session):
    settings.HARNESS_EMBEDDINGS = "local"
    wanted = "We spent the weekend at the lake, where the children bought a puppy from a farmer."
    others = ["The children bought a kettle.", "The children bought some socks."]
    for text in (wanted, *others):
        keep(text)
        append(session, UserMsg(text=text), *[AssistantMsg(text="Noted.")] * 4)
    work()
    query = "Which dog have the children bought?"

    needs(search_memories(query, ["shared"]).by_meaning, "the embedding model")
    assert found(query)[0] == search_history(session, query)[0].payload["text"] == wanted
    settings.HARNESS_EMBEDDINGS = "none"
    assert found(query)[0] == search_history(session, query)[0].payload["text"] != wanted
