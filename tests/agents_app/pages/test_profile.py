"""What the pages say of an agent and its runs."""

from agents_app.oversight.budgets import spent_today
from tests.support.agents import make_agent, run, skip_ahead, work
from tests.support.model_server import call
from tests.support.pages import markup, pieces, words


def tick(times=1):
    for _ in range(times):
        skip_ahead(60)
        work(jobs=False)


def test_an_agents_page_says_what_wakes_it_and_what_it_spends_and_may_do(
    fleet_with, model, tools, viewer
):
    make_agent(model, name="scout")
    agent = fleet_with("""
cron = "0 7 * * *"
timezone = "Europe/Berlin"
on = [{ agent = "scout", event_type = "ALERT" }]
budget = { tokens_per_day = 50000 }
""")
    run(agent)
    page = markup(viewer.get("/agents/fleet/"))
    for expected in (
        "0 7 * * * in Europe/Berlin",
        "ALERT in scout",
        f"{spent_today(agent).tokens:,} of 50,000 tokens",
        "get_status read",
        "stop_instance write",
        "delete_volume destructive",
        "Ask stop_instance when observation.pending_tasks > 0 Work is still queued.",
    ):
        assert expected in words(page)
    assert tools.url not in page


def test_an_mcp_server_is_listed_before_any_run_has_asked_it(db, model, tools, viewer):
    make_agent(model, f'mcp = [{{ name = "files", url = "{tools.url}/mcp" }}]')
    assert "files__* effect not set: asks" in words(markup(viewer.get("/agents/fleet/")))
    assert tools.received == []


def test_skipped_runs_are_counted_since_the_last_real_one(fleet_with, tools, viewer):
    fleet_with('every = "1m"')
    tick(4)
    for page in ("/", "/agents/fleet/", "/sessions/fleet/"):
        assert "Checked 3 times since the last run, nothing changed" in markup(viewer.get(page))

    tools.answers["/status"] = {"pending_tasks": 0}
    tick()
    assert "Checked" not in markup(viewer.get("/sessions/fleet/"))
    tick()
    assert "Checked 1 time since" in markup(viewer.get("/sessions/fleet/"))


def test_a_run_skipped_for_its_budget_does_not_pass_for_a_check(fleet_with, viewer):
    fleet_with('every = "1m"\nbudget = { tokens_per_day = 1 }')
    tick(2)
    page = markup(viewer.get("/agents/fleet/"))
    assert "Skipped 2 runs. fleet has reached its budget" in page
    assert "nothing changed. Last" not in page


def test_a_verdict_is_shown_and_only_an_unflagged_hold_may_fold(fleet_with, model, tools, viewer):
    fleet_with('every = "1m"\nverdict = true')
    for count, verdict in enumerate(("hold", "act")):
        tools.answers["/status"] = {"pending_tasks": count}
        model.script(call("verdict", verdict=verdict, reason="On target.", evidence=["97%"]))
        tick()

    page = markup(viewer.get("/sessions/fleet/"))
    held, flagged = (html for name, html in pieces(page).items() if name.startswith("run-"))
    assert ("data-quiet" in held, "Flagged" in held) == (True, False)
    assert ("data-quiet" in flagged, "Flagged" in flagged) == (False, True)
    assert "Hold. On target. 97%" in words(page)
    assert "no call of the run changed anything. Act. On target." in words(page)
