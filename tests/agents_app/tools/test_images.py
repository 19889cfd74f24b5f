"""An image that a tool returns: to the model, on the page, and through export and redaction."""

from base64 import b64decode, b64encode

import pytest
from django.core.management import call_command

from agents_app.loop.skip_unchanged import same_view
from harness_site.redaction.actions import redact
from sessions_app.log.payloads import Image, Observation
from sessions_app.models import BlobReference, Session
from tests.agents_app.tools.runs import result_of
from tests.support.agents import events, make_agent, run
from tests.support.model_server import say
from tests.support.pages import markup, signed_in

DOT = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAA"
    "DUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
)
PYTHON_TOOL = """
[[agents.fleet.tools]]
name = "chart"
python = "tests.agents_app.tools.test_images:chart"
effect = "read"
"""


def chart() -> bytes:
    return b64decode(DOT)


@pytest.fixture
def http_tool(db, tools):
    tools.answers["/chart"] = (200, chart(), {"Content-Type": "application/octet-stream"})
    return f'[[agents.fleet.tools]]\nname = "chart"\nmethod = "GET"\nurl = "{tools.url}/chart"'


@pytest.mark.parametrize("protocol", ["openai", "anthropic", "responses"])
def test_it_reaches_the_model_in_a_request_that_can_be_rebuilt(model, http_tool, protocol):
    agent = make_agent(model, http_tool, protocol=protocol)

    assert result_of(agent, model, "chart").text == "[image/png: 70 bytes]"
    assert DOT in str(model.requests[-1])
    call_command("verify")


def test_a_model_that_cannot_see_gets_a_note(model, http_tool):
    result_of(make_agent(model, http_tool, model_extra="vision = false"), model, "chart")

    assert DOT not in str(model.requests[-1]) and "cannot read it" in str(model.requests[-1])


def test_an_observation_can_be_an_image_and_another_image_is_a_change(db, model):
    agent = make_agent(model, 'observe = "chart"' + PYTHON_TOOL)
    model.script(say("Flat."))
    run(agent)

    assert DOT in str(model.requests[-1])
    seen = events(agent.main_session, "OBSERVATION")[0].as_a(Observation)
    other = seen.model_copy(update={"images": (Image(media_type="image/png", sha256="0" * 64),)})
    assert same_view(seen, seen, ()) and not same_view(seen, other, ())


def test_it_is_shown_exported_imported_and_redacted_with_its_result(model, http_tool, tmp_path):
    agent = make_agent(model, http_tool)
    result_of(agent, model, "chart")
    seq = events(agent.main_session, "TOOL_RESULT")[0].seq
    viewer, source = signed_in("viewer"), f"/sessions/fleet/events/{seq}/images/0"
    assert source in markup(viewer.get("/sessions/fleet/"))
    assert b64encode(viewer.get(source).content).decode() == DOT

    for form in ("openai", "events"):
        with (tmp_path / form).open("w") as file:
            call_command("export", "fleet", "--format", form, stdout=file)
        assert DOT in (tmp_path / form).read_text()
    renamed = (tmp_path / "events").read_text().replace('"fleet"', '"copy"')
    (tmp_path / "events").write_text(renamed)
    call_command("import", tmp_path / "events")
    copy = Session.objects.get(name="copy-imported")
    assert events(copy, "TOOL_RESULT")[0].body.images

    redact([("fleet", seq), (copy.name, seq)], actor="test", reason="A customer's face")
    assert viewer.get(source).status_code == 404 and not BlobReference.objects.exists()
