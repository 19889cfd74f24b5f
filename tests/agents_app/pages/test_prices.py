from sessions_app.llm.connections import connect, stored_settings
from tests.support.agents import make_agent, run
from tests.support.pages import HTMX, markup, words

BUDGET = "budget.cost_per_day = 5"


def test_a_budget_without_prices_says_that_it_cannot_hold_until_they_are_given(
    admin, viewer, model
):
    agent = make_agent(model, BUDGET, model_extra='api_key = "key-4c1d9e7b20"')
    page = markup(admin.get("/agents/fleet/"))
    assert "cannot hold" in page and 'name="price_input"' in page
    assert "$0.0000" not in words(page)
    page = markup(viewer.get("/agents/fleet/"))
    assert "cannot hold" in page and 'name="price_input"' not in page

    def post(**fields):
        return admin.post("/models/main/prices", fields, headers=HTMX).status_code

    assert post() == post(price_input=3) == post(price_input=-1, price_output=1) == 422
    assert post(price_input=3, price_output=15, revision="stale") == 409
    assert post(price_input=0, price_output=15) == 204

    assert stored_settings("main")["prices"] == {"input": 0, "output": 15}
    assert connect("main").api_key == "key-4c1d9e7b20"
    run(agent, "Hello.")
    page = words(markup(admin.get("/agents/fleet/")))
    assert "cannot hold" not in page and "of $5" in page


def test_a_provider_that_states_its_cost_needs_no_prices(admin, model):
    make_agent(model, BUDGET, model_extra='provider = "openrouter"')
    assert "cannot hold" not in markup(admin.get("/agents/fleet/"))
