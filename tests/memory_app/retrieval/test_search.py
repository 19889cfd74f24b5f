import json
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from django.db import connections
from django.utils import timezone

from memory_app import store
from memory_app.retrieval import embedders, words
from memory_app.retrieval.search import search_memories
from memory_app.upkeep import on_worker_start
from tests.support.agents import OPERATOR, skip_ahead, work
from tests.support.console import eventually
from tests.support.memories import keep

pytestmark = pytest.mark.usefixtures("db")

TOPICS = (("dog", "puppy"), ("car", "vehicle"))


class Embeddings(BaseHTTPRequestHandler):
    """A dimension for each topic, and one for all else."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked.append((self.path, self.headers["Authorization"], body))
        self.server.meanwhile()
        rows = [[any(w in text for w in topic) for topic in TOPICS] for text in body["input"]]
        data = [
            {"index": index, "embedding": [*map(float, row), float(not any(row))]}
            for index, row in enumerate(rows)
        ]
        status, answer = self.server.answer or (200, {"data": data[::-1]})
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def endpoint(settings):
    with ThreadingHTTPServer(("127.0.0.1", 0), Embeddings) as server:
        server.asked, server.answer, server.meanwhile = [], None, lambda: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        settings.HARNESS_EMBEDDINGS = f"http://127.0.0.1:{server.server_port}/v1"
        settings.HARNESS_EMBEDDINGS_MODEL = "first"
        settings.HARNESS_EMBEDDINGS_KEY = "embedding-" + "k3" * 8
        yield server
        server.shutdown()
    embedders._embedder.cache_clear()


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
