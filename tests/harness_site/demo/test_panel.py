"""The demo's panel, for an operator, a viewer and an outsider."""

from django.test import Client

from sessions_app.models import User
from tests.support.agents import make_agent


def signed_in(role):
    client = Client(headers={"hx-request": "true"})
    client.force_login(User.objects.create(username=role, role=role))
    return client


def thread(client, demo):
    return client.get(demo.session.get_absolute_url()).text


def test_an_operator_causes_trouble_and_the_agent_is_woken(demo):
    operator = signed_in("operator")
    assert "misreads the flag on purpose" in thread(operator, demo)

    for mishap in ("spike", "stuck", "incident"):
        assert operator.post(f"/demo/{mishap}").status_code == 204
    glance = operator.get("/demo/").text
    assert "active=false" in glance and "H100 unresponsive" in glance and ">59<" in glance
    assert demo.fleet.target == 180
    assert demo.agent.runs.get(finished_at=None).trigger == "trigger"

    assert operator.post("/demo/incident").text == "The incident is already under way."
    assert operator.post("/demo/flood").status_code == 404


def test_a_viewer_only_looks_and_an_outsider_not_even_that(demo):
    viewer, before = signed_in("viewer"), demo.fleet
    page = thread(viewer, demo)
    assert "Simulated fleet" in page and "Stuck instance" not in page
    assert viewer.post("/demo/spike").status_code == 403
    assert Client().get("/demo/").status_code == Client().post("/demo/spike").status_code == 302
    assert demo.fleet == before


def test_a_users_own_fleet_has_no_panel(unstarted, model):
    make_agent(model)
    operator = signed_in("operator")
    assert "Simulated fleet" not in thread(operator, unstarted)
    assert operator.post("/demo/spike").status_code == 404
