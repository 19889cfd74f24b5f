"""A process masks the console's secrets before it has used them."""

import pytest
from django.db import connection
from django.utils import timezone

from agents_app.definition.stored import load_definition
from agents_app.models import Agent
from sessions_app.llm.connections import read_spec
from sessions_app.log.append import append
from sessions_app.log.erasure import purge
from sessions_app.log.files import blobs
from sessions_app.log.payloads import UserMsg
from sessions_app.masking import known_secrets, mask
from sessions_app.masking.mask import mask_text
from sessions_app.models import Job, ModelConnection
from sessions_app.work.leases import claim
from tests.support.agents import apply_text, events, make_agent, run
from tests.support.archives import files
from tests.support.model_server import say


@pytest.fixture(autouse=True)
def forget(monkeypatch):
    """Calling it makes this process like one that has seen none of them."""

    def forget():
        monkeypatch.setattr(mask, "_known", ())
        load_definition.cache_clear()

    forget()
    return forget


def test_every_kind_that_another_process_applied_is_learnt(db, model, monkeypatch, forget):
    kinds = ["stored", "header", "extra", "bearer", "query", "mcp", "env", "passed", "notify"]
    secret = {kind: f"quartz-{kind}-4821" for kind in kinds}
    monkeypatch.setenv("FLEET_TOKEN", secret["bearer"])
    monkeypatch.setenv("FILES_KEY", secret["passed"])
    monkeypatch.setenv("FILES_REGION", "eu-central-1")
    monkeypatch.setenv("FLEET_NOTIFY", f"json://me:{secret['notify']}@127.0.0.1/hook")
    known_secrets.refresh()
    make_agent(
        model,
        f"""
        notify_env = "FLEET_NOTIFY"
        [[agents.fleet.tools]]
        name = "look"
        url = "{model.url}/look?api_key={secret["query"]}&zone=eu-central-1"
        bearer_env = "FLEET_TOKEN"
        [[agents.fleet.mcp]]
        name = "web"
        url = "{model.url}/mcp"
        headers = {{ Authorization = "Bearer {secret["mcp"]}", X-Zone = "eu-central-1" }}
        [[agents.fleet.mcp]]
        name = "files"
        command = ["files"]
        env = {{ FILES_SECRET = "{secret["env"]}" }}
        pass_env = ["FILES_KEY", "FILES_REGION"]
        """,
        model_extra=f"""
        api_key = "{secret["stored"]}"
        headers = {{ Helicone-Auth = "Bearer {secret["header"]}" }}
        extra_body = {{ api_key = "{secret["extra"]}" }}
        """,
    )
    forget()

    known_secrets.refresh()

    assert {mask_text(value) for value in secret.values()} == {"[masked:secret]"}
    assert mask_text("eu-central-1") == "eu-central-1"
    assert "quartz" not in f"{[*ModelConnection.objects.values(), *Agent.objects.values()]}"
    assert read_spec("main").headers == {"helicone-auth": f"Bearer {secret['header']}"}


def test_a_key_applied_while_the_model_answers_is_masked_in_that_answer(db, model, forget):
    def apply_elsewhere(body):
        toml = '[models.other]\nmodel = "other"\napi_key = "quartz-late-4821"'
        apply_text(toml)
        connection.close()
        forget()
        return say("It is quartz-late-4821.")

    model.script(apply_elsewhere)
    ended = run(make_agent(model, "memory = false"), "Hello")

    [reply] = events(ended.session, "ASSISTANT_MSG")
    assert reply.payload["text"] == "It is [masked:secret]."


@pytest.fixture
def stored_elsewhere(db, forget):
    """A key that another process has stored since this one last looked."""
    known_secrets.refresh()
    apply_text('[models.other]\nmodel = "other"\napi_key = "quartz-late-4821"')
    forget()
    return "quartz-late-4821"


@pytest.mark.parametrize("padding", ["", " and more" * 20_000], ids=["in its row", "in a blob"])
def test_a_bare_append_masks_what_another_process_stored(session, stored_elsewhere, padding):
    [event] = append(session, UserMsg(text=f"It is {stored_elsewhere}{padding}"))
    purge()

    assert blobs.whole(event).payload["text"] == f"It is [masked:secret]{padding}"
    assert not any(b"quartz" in content for content in files("blobs").values())


def test_a_request_knows_it_in_text_that_is_no_event(api, stored_elsewhere):
    api.post("/sessions", {"name": stored_elsewhere}, expect=422)
    api.post("/sessions", {"name": "quartz-other-4821"})


def test_whatever_claims_a_row_masks_it(stored_elsewhere):
    job = Job.objects.create(kind="any", subject="", due_at=timezone.now())

    with claim(Job.objects.all(), job.pk):
        assert mask_text(stored_elsewhere) == "[masked:secret]"


def test_those_in_the_environment_need_no_database(monkeypatch):
    monkeypatch.setenv("HARNESS_REDIS_URL", "redis://:quartz%2Fredis-4821@cache:6379/0")
    monkeypatch.setenv("HARNESS_EMBEDDINGS_KEY", "quartz-embeddings-4821")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "quartz-s3-4821")

    known_secrets.register_process_secrets()

    text = "quartz/redis-4821 quartz-embeddings-4821 quartz-s3-4821"
    assert mask_text(text).split() == ["[masked:secret]"] * 3


def test_settings_sealed_under_a_lost_key_stop_nothing_and_can_be_applied_again(
    db, model, settings
):
    make_agent(model, model_extra='api_key = "quartz-1-4821"\nheaders = { X-Zone = "a" }')
    settings.SECRET_KEY = "another key, under which nothing that is stored can be read"
    known_secrets.refresh()

    make_agent(model, model_extra='api_key = "quartz-2-4821"')
    assert mask_text("quartz-2-4821") == "[masked:secret]"
