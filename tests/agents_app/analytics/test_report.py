"""The analytics page and its route in the API."""

import html
import re

from agents_app.setup.edit import replace_rule
from sessions_app.access.groups import save_group
from sessions_app.access.tokens import create_token
from sessions_app.access.users import add_user
from sessions_app.log.append import append
from sessions_app.messages import Usage
from sessions_app.models import Role
from tests.support.agents import OPERATOR, make_agent, run, work
from tests.support.api import Api
from tests.support.logs import answered
from tests.support.pages import markup, signed_in, words


def charts(page):
    return dict(re.findall(r'<section id="chart-([\w-]+)"(.*?)</section>', page, re.DOTALL))


def test_every_chart_is_drawn_and_each_figure_leads_to_as_many_events(busy, api):
    viewer = signed_in("viewer")
    page = markup(viewer.get("/analytics/?agent=fleet"))
    drawn = charts(page)
    assert len(drawn) == 11
    assert all('class="plot"' in chart and "<table>" in chart for chart in drawn.values())
    assert "summary at 25,000" in drawn["context-size"]
    assert "Summaries 1 ▼ Feedback 1" in words(drawn["context-size"])
    assert "Deny stop_instance when args.id == 'db' denied 1 time" in words(page)
    assert f"Tokens ~{api.get('/analytics')['totals']['models']['total']['tokens']:,}" in words(
        page
    )

    counting = "".join(
        drawn[name] for name in ("run-outcomes", "verdicts", "tool-errors", "rule-hits")
    )
    links = re.findall(r'<a href="/search/(\S+)">[\w ]+ <b>(\d+)</b>', counting)
    assert len(links) == 10
    for query, count in links:
        found = api.client.get(f"/api/v1/search{html.unescape(query)}").json()
        assert len(found["results"]) == int(count), query

    replace_rule(busy, busy.definition.rules[0], None, actor=OPERATOR)
    assert "changed or removed denied 1 time" in words(markup(viewer.get("/analytics/")))


def test_an_unknown_cost_is_never_shown_as_zero(db, api, model):
    agent, viewer = make_agent(model, "memory = false"), signed_in("viewer")
    run(agent, "Hello.")
    assert api.get("/analytics")["totals"]["models"]["total"]["cost"] is None
    page = words(markup(viewer.get("/analytics/")))
    assert "Cost Unknown" in page
    assert "$" not in page

    usage = Usage(input=1000, output=10, cache_read=900)
    priced = answered(1).model_copy(update={"cost": 0.25, "usage": usage, "purpose": "summary"})
    append(agent.main_session, priced)
    work()
    page = words(markup(viewer.get("/analytics/")))
    assert "Cost $0.2500 and 1 call of unknown cost" in page
    assert "Summaries 1,010 $0.2500 1 0 1,000 900 10" in page


def test_figures_come_only_from_what_the_reader_may_read(busy, model):
    save_group("runs", ["RUN_ENDED"], actor=OPERATOR)
    reader = Api(create_token("reader", Role.VIEWER, groups=["runs"]))
    found = reader.get("/analytics")
    for figures in (found["totals"], *found["intervals"]):
        given = {key for key in figures if figures[key] is not None}
        assert given == {"since", "until", "runs", "signals"}
        assert set(figures["signals"]) <= {"failed_runs"}
    assert found["rules"] is None
    reader.client.force_login(add_user("reader", Role.VIEWER, ["runs"], actor=OPERATOR))
    page = markup(reader.client.get("/analytics/"))
    assert list(charts(page)) == ["run-outcomes"]
    assert "stop_instance" not in page

    run(make_agent(model, "memory = false", name="other"), "Hello.")
    confined = Api.with_role("viewer", "other")
    assert confined.get("/analytics")["totals"]["models"]["total"]["calls"] == 1
    confined.get("/analytics", 403, agent="fleet")
    assert Api.with_role("agent").get("/analytics")["totals"]["models"]["total"]["calls"] == 0


def test_an_empty_page_says_why_and_bad_input_is_named(db, api, model):
    viewer = signed_in("viewer")
    assert "Nothing to measure yet" in markup(viewer.get("/analytics/"))
    make_agent(model)
    viewer.cookies["harness_zone"] = "Asia/Tokyo"
    page = words(markup(viewer.get("/analytics/?period=90d")))
    assert "No model was called." in page
    assert "in Asia/Tokyo time" in page
    viewer.cookies["harness_zone"] = "Mars/Olympus"
    assert "in UTC time" in markup(viewer.get("/analytics/"))

    assert "They are 1h, today, 24h" in api.get("/analytics", 422, period="1y")["detail"]
    for zone in ("Mars/Olympus", "", "../x", "a\0", "Europe", "x" * 5000):
        assert "not a time zone" in api.get("/analytics", 422, timezone=zone)["detail"]
    for name in ("nobody", "*", "a\0"):
        assert "There is no agent" in api.get("/analytics", 404, agent=name)["detail"]
