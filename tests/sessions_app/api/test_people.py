"""People and tokens by the API."""

import pytest
from django.test import Client

from sessions_app.access.groups import save_group
from sessions_app.errors import Conflict
from sessions_app.models import AnsweredRequest
from tests.support.api import Api


def test_a_teammate_is_invited_signed_out_and_made_inactive(api, client):
    invited = api.post("/users", {"name": "night@example.com", "role": "viewer"}, 201)
    path = "/users/night@example.com"
    client.get(invited["link"])

    [browser] = api.get(f"{path}/sign-ins")["sign_ins"]
    assert (browser["method"], browser["address"]) == ("link", "127.0.0.1")
    api.send("DELETE", f"{path}/sign-ins/{browser['id']}", expect=204)
    assert client.get("/").status_code == 302

    link = api.post(f"{path}/links", expect=201)["link"]
    [unused] = api.get(f"{path}/links")["links"]
    api.send("DELETE", f"{path}/links/{unused['id']}", expect=204)
    assert Client().get(link).status_code == 403

    changed = api.send("PATCH", path, {"role": "operator", "active": False})
    assert (changed["role"], changed["active"]) == ("operator", False)
    assert api.get("/users")["users"] == [changed]
    assert api.post(f"{path}/links", expect=409)["code"] == "user_inactive"


def test_a_token_is_made_listed_and_revoked(api):
    made = api.post("/tokens", {"name": "ci", "role": "viewer", "expires": "30d"}, 201)
    ci = Api(made.pop("token"))
    assert made["expires_at"] and made in api.get("/tokens")["tokens"]
    ci.get("/sessions")

    api.send("DELETE", "/tokens/ci", expect=204)
    ci.get("/sessions", 401)


@pytest.mark.parametrize(("path", "key"), [("/tokens", "token"), ("/users", "link")])
def test_a_retry_gets_the_same_secret_which_is_not_stored_in_the_clear(api, path, key):
    body, headers = {"name": "new", "role": "viewer"}, {"Idempotency-Key": "k"}
    first, again = (api.post(path, body, 201, headers) for _ in "12")

    assert first == again
    assert first[key][-30:] not in AnsweredRequest.objects.get().body


@pytest.mark.parametrize(("first", "second"), [("ops", "OPS"), ("ärzte", "Ärzte")])
def test_a_new_name_cannot_differ_from_another_only_by_case(api, first, second):
    for path in ("/users", "/tokens"):
        api.post(path, {"name": first, "role": "viewer"}, 201)
        assert api.post(path, {"name": second, "role": "viewer"}, 409)["code"] == "name_taken"
        assert second not in str(api.get(path))

    save_group(first, [], actor="test")
    with pytest.raises(Conflict):
        save_group(second, [], actor="test")
