from django.core.files.uploadedfile import SimpleUploadedFile

from sessions_app.models import Session
from sessions_app.transfer import http
from tests.support.agents import make_agent
from tests.support.api import Api
from tests.support.pages import markup, signed_in, words
from tests.support.transfers import CHAT, exported, imported, lines, upload


def file(content):
    return {"file": SimpleUploadedFile("bakery.jsonl", content.encode())}


def test_the_page_lists_what_went_in_and_what_did_not(db):
    content = lines(CHAT, [{"role": "<b>"}])

    page = markup(signed_in("operator").post("/import/", file(content)))

    assert "bakery:1 · Any crêpes left? 🥞" in words(page) and "10 events added" in words(page)
    assert "Line 2. Message 1: The role '<b>'" in words(page)


def test_the_api_takes_a_form_as_well_as_a_bare_body(api):
    response = api.client.post("/api/v1/import", file(lines(CHAT)))

    assert response.json()["sessions"][0]["title"].startswith("bakery:1")
    assert api.client.post("/api/v1/import", {"other": "x"}).status_code == 422


def test_only_an_unconfined_operator_imports(db, model):
    make_agent(model)

    for role, agent in [("viewer", ""), ("agent", ""), ("operator", "fleet")]:
        upload(Api.with_role(role, agent), lines(CHAT), expect=403)
    assert signed_in("viewer").post("/import/", file(lines(CHAT))).status_code == 403


def test_an_upload_past_the_limit_stores_nothing(api, monkeypatch):
    monkeypatch.setattr(http, "MAX_UPLOAD_BYTES", 1_000)

    assert "at most 1,000 bytes" in upload(api, lines(CHAT, CHAT), expect=413)["detail"]
    assert not Session.objects.exists()


def test_the_page_offers_the_same_downloads_as_the_api(api):
    name, viewer = imported(api, CHAT).name, signed_in("viewer")
    assert f"/export/?session={name}&amp;format=openai" in markup(
        viewer.get("/export/", {"session": name})
    )

    response = viewer.get("/export/", {"session": name, "format": "openai"})

    assert response["Content-Disposition"] == f'attachment; filename="{name}.openai.jsonl"'
    assert response.getvalue().decode() == exported(api, format="openai")
