import pytest
from django.core.management import call_command
from django.urls import reverse

from agents_app.models import Alert
from agents_app.oversight.budgets import spent_today
from agents_app.pages.status import status_of
from agents_app.setup.connecting import remove_model
from agents_app.setup.export import export_agent
from memory_app.models import Cursor
from sessions_app.actions.sessions import open_session
from sessions_app.context.checkpoints import request_summary
from sessions_app.errors import Conflict, Invalid
from sessions_app.log.append import append
from sessions_app.log.payloads import UserMsg
from sessions_app.models import Job, Session
from tests.agents_app.loop.test_summaries import BULLETS, fill, summaries
from tests.support.agents import (
    OPERATOR,
    events,
    is_summary_request,
    make_agent,
    run,
    skip_ahead,
    work,
)
from tests.support.model_server import ModelServer, call, calls, fail, say
from tests.support.pages import signed_in

pytestmark = pytest.mark.usefixtures("db")

DOWN = fail(503, "Overloaded.")
NO_QUOTA = fail(429, "No quota.", code="insufficient_quota")


@pytest.fixture
def backup():
    with ModelServer() as server:
        server.respond = lambda body: say(BULLETS if is_summary_request(body) else "Standing in.")
        yield server
    assert server.violations == []


@pytest.fixture
def make_fleet(model, backup, tools):
    def make(protocol="openai", settings="memory = false", backup_settings=""):
        own = "anthropic" if protocol == "responses" else "responses"
        url = backup.url + ("" if protocol == "anthropic" else "/v1")
        table = f'[models.backup]\nprotocol = "{protocol}"\nbase_url = "{url}"\nmodel = "spare"\n'
        extra = f'fallback_model = "backup"\n{settings}{tools.fleet}{table}{backup_settings}'
        return make_agent(model, extra, protocol=own, model_extra="retries = 1")

    return make


@pytest.mark.parametrize("outage", [DOWN, NO_QUOTA], ids=["down", "no quota"])
def test_the_fallback_finishes_the_run_and_the_agent_returns_by_itself(
    make_fleet, model, backup, tools, protocol, outage
):
    fleet = make_fleet(protocol)
    model.script(calls(call("stop_instance", id="i-1"), reasoning="It is idle."))
    model.respond = lambda body: outage

    assert run(fleet, "Stop i-1.").status == "done"
    assert (len(tools.received), len(backup.requests), Alert.objects.count()) == (1, 1, 1)
    assert status_of(fleet, fleet.main_session).model == "spare"

    model.respond = lambda body: say("Back.")
    skip_ahead(60)
    work()
    run(fleet, "Who is there?")

    assert events(fleet.main_session, "ASSISTANT_MSG")[-1].body.text == "Back."
    client = signed_in("admin")
    thread = client.get(fleet.main_session.get_absolute_url()).text
    assert "The fallback model <span" in thread
    assert "returned to the model main" in thread
    usages = [event.body.usage for event in events(fleet.main_session, "MODEL_CALL")]
    assert spent_today(fleet).tokens == sum(u.input + u.output for u in usages if u)
    call_command("verify")


def test_during_an_outage_only_one_probe_a_minute_asks_the_dead_model(make_fleet, model, backup):
    fleet = make_fleet()
    model.respond = lambda body: DOWN
    run(fleet)
    model.requests.clear()

    for number in range(3):
        skip_ahead(60)
        assert run(fleet, "Hello.", open_session(f"chat-{number}", agent="fleet")).status == "done"

    assert ["Hello." in str(request) for request in model.requests] == [False] * 3
    assert (len(backup.requests), Alert.objects.count()) == (4, 1)


def test_a_fallback_with_a_smaller_window_summarises_the_context_to_fit(make_fleet, model, backup):
    backup.window = 6_000
    fleet = make_fleet("anthropic", backup_settings="context_window = 6000")
    fill(fleet, 12_000)
    model.respond = lambda body: DOWN

    assert run(fleet, "What now?").status == "done"

    assert "What now?" in str(backup.requests[-1])
    assert [summary.method for summary in summaries(fleet)] == ["model"]
    call_command("verify")


def test_a_summary_that_meets_the_outage_first_turns_to_the_fallback(make_fleet, model):
    fleet = make_fleet()
    fill(fleet, 1_500)
    model.respond = lambda body: DOWN

    request_summary(fleet.main_session, actor=OPERATOR)
    work()

    assert ([summary.text for summary in summaries(fleet)], Alert.objects.count()) == ([BULLETS], 1)


def test_so_does_the_extraction_of_memories(make_fleet, model, backup):
    fleet = make_fleet(settings="memory_idle = 0")
    model.respond = lambda body: NO_QUOTA
    backup.script(say('{"memories": []}'))

    [message] = append(fleet.main_session, UserMsg(text="Good morning."))
    work()

    assert Cursor.objects.get().seq >= message.seq


def test_with_both_models_out_the_run_fails_and_the_agent_can_still_return(
    make_fleet, model, backup
):
    fleet = make_fleet()
    model.script(NO_QUOTA)
    backup.respond = lambda body: NO_QUOTA

    assert run(fleet).status == "failed"
    skip_ahead(60)
    work()
    assert run(fleet).status == "done"


@pytest.mark.parametrize("error", [fail(401, "Bad key."), fail(404, "No such model.")])
def test_a_mistake_in_the_settings_is_no_outage(make_fleet, model, backup, error):
    fleet = make_fleet()
    model.script(error)
    assert (run(fleet).status, backup.requests) == ("failed", [])


def test_a_fork_that_was_given_a_model_has_no_fallback(make_fleet, model, backup, api):
    fleet = make_fleet()
    name = api.post("/sessions/fleet/forks", {"at": 1, "model": "main"})["name"]
    api.post(f"/sessions/{name}/resume")
    model.respond = lambda body: DOWN

    assert run(fleet, "Hello.", Session.objects.get(name=name)).status == "failed"
    assert backup.requests == []


def test_probing_stops_with_the_agent(make_fleet, model, api):
    fleet = make_fleet()
    model.respond = lambda body: NO_QUOTA
    run(fleet)

    api.post("/agents/fleet/pause")
    skip_ahead(60)
    work()

    assert (len(model.requests), Job.objects.filter(kind="probe-model").count()) == (1, 0)


def test_a_fallback_is_exported_with_its_agent_and_cannot_be_removed(make_fleet, api):
    fleet = make_fleet()

    assert "[models.backup]" in export_agent(fleet)
    with pytest.raises(Conflict) as refused:
        remove_model("backup", actor=OPERATOR)
    assert refused.value.code == "model_in_use"


def test_the_settings_form_clears_and_sets_the_fallback(make_fleet):
    fleet = make_fleet()
    client = signed_in("admin")
    for version, name in enumerate(["", "backup"], 1):
        fields = {"version": version, "instructions": "Hi.", "model": "main", "timezone": "UTC"}
        client.post(reverse("agent-settings", args=["fleet"]), fields | {"fallback_model": name})
        fleet.refresh_from_db()
        assert fleet.definition.fallback_model == (name or None)


@pytest.mark.parametrize("name", ["main", "nobody", "tiny"])
def test_a_fallback_that_could_not_answer_is_refused(model, name):
    tiny = '[models.tiny]\nmodel = "tiny"\ncontext_window = 256'
    with pytest.raises(Invalid, match="fallback_model"):
        make_agent(model, f'fallback_model = "{name}"\n{tiny}')
