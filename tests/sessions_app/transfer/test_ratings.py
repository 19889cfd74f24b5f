import pytest

from sessions_app.context.derive import derive_messages
from tests.support.agents import events, make_agent, run, said
from tests.support.api import Api
from tests.support.model_server import fail, say
from tests.support.pages import HTMX, markup, pieces, signed_in
from tests.support.transfers import CHAT, imported, records


@pytest.fixture
def chat(api):
    return imported(api, CHAT)


def test_the_latest_rating_counts_and_no_model_reads_it(api, chat):
    path, run_id, context = (
        f"/sessions/{chat.name}/ratings",
        events(chat)[0].run_id,
        derive_messages(chat),
    )

    for rating in ("up", "up", "down"):
        api.post(path, {"run_id": run_id, "rating": rating})

    assert api.get(path) == {"ratings": [{"run_id": run_id, "rating": "down"}]}
    assert (len(events(chat, "RUN_RATED")), derive_messages(chat)) == (2, context)


def test_a_viewer_cannot_rate_an_agent_only_relays_and_the_run_must_exist(api, chat):
    path, rating = f"/sessions/{chat.name}/ratings", {"run_id": "no\0such", "rating": "up"}

    api.post(path, rating, expect=404)
    rating["run_id"] = events(chat)[0].run_id
    Api.with_role("viewer").post(path, rating, expect=403)
    assert Api.with_role("agent").post(path, rating | {"by_user": False})["by_user"]


def test_a_rating_given_on_the_page_shows_in_the_heading_of_its_run(chat):
    operator, url = signed_in("operator"), chat.get_absolute_url()
    before = pieces(markup(operator.get(url)))

    operator.post(f"{url}rate", {"run_id": events(chat)[0].run_id, "rating": "up"}, headers=HTMX)

    after = pieces(markup(operator.get(url)))
    assert 'value="" aria-pressed="true" aria-label="Good run"' in after["run-1"]
    assert after.keys() == before.keys()
    assert "Rated up" in markup(signed_in("viewer").get(url))


def test_a_good_run_is_exported_with_the_question_that_a_failed_run_left(api, model):
    agent = make_agent(model, "memory = false")
    model.script(say("Lima"), fail(400), say("Santiago"))
    run(agent, "The capital of Peru?")
    assert run(agent, "And of Chile?").status == "failed"
    api.post("/sessions/fleet/ratings", {"run_id": run(agent).id, "rating": "up"})

    [line] = records(api, "fleet", format="openai", rated_up=True)

    assert said(line)[1:] == ["And of Chile?", "Santiago"]
