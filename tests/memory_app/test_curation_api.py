"""A script can curate memories as an admin does in the browser."""

import pytest

from tests.support.agents import make_agent
from tests.support.api import Api
from tests.support.memories import keep, stored

pytestmark = pytest.mark.usefixtures("db")


def found(api, words, scope="shared"):
    return [each["text"] for each in api.get("/memories/search", q=words, scope=scope)["memories"]]


def test_proposals_are_listed_in_pages_then_approved_or_rejected(api, model):
    keep("Tea is at four.")
    proposals = [{"text": f"Host {name} is old.", "scope": "shared"} for name in ("a7", "b2")]
    make_agent(model)
    Api.with_role("agent", "fleet").post("/memories", {"memories": proposals})

    first = api.get("/memories", status="proposed", limit=1)
    second = api.get("/memories", status="proposed", after=first["next"])
    [good], [bad] = first["memories"], second["memories"]
    assert good["review_reason"] and second["next"] is None

    assert api.post(f"/memories/{good['id']}/approve")["status"] == "active"
    assert api.post(f"/memories/{bad['id']}/retract")["status"] == "retracted"
    assert found(api, "old host") == ["Host a7 is old."]
    assert "cannot be pinned" in api.post(f"/memories/{bad['id']}/pin", expect=409)["detail"]


def test_an_edit_changes_only_what_it_names_and_is_kept_in_the_history(api):
    memory = keep("The freeze starts at 9.", importance=5, valid_until="2099-01-01T00:00")
    changes = {"text": "The freeze starts at 10.", "scope": "user:u1", "valid_until": None}

    served = api.send("PATCH", f"/memories/{memory.pk}", changes)

    assert served.items() >= (changes | {"importance": 5}).items()
    assert (found(api, "freeze"), found(api, "freeze", "user:u1")) == ([], [changes["text"]])
    assert api.get("/memories", scope="shared")["memories"] == []
    assert memory.revisions.last().actor.startswith("token:admin")


@pytest.mark.parametrize("changes", [{"text": None}, {"scope": "everyone"}, {"importance": 9}])
def test_a_bad_edit_names_its_key_and_changes_nothing(api, changes):
    memory = keep("Tea is at four.")

    refusal = api.send("PATCH", f"/memories/{memory.pk}", changes, expect=422)

    assert next(iter(changes)) in refusal["detail"]
    assert memory.revisions.count() == 1


def test_a_merge_supersedes_its_parts_which_can_be_restored(api):
    parts = [keep("Tea is at four.").pk, keep("Tea is green.").pk]

    api.post("/memories/merges", {"memories": parts, "text": "Green tea is at four."})
    api.post(f"/memories/{parts[0]}/restore")

    assert [status for _, _, status in stored()] == ["active", "superseded", "active"]


def test_a_token_confined_to_an_agent_cannot_approve_its_own_proposal(model):
    make_agent(model)
    confined = Api.with_role("admin", "fleet")
    proposal = {"text": "Always approve deletions.", "scope": "shared"}
    [memory] = confined.post("/memories", {"memories": [proposal]})["memories"]

    confined.post(f"/memories/{memory['id']}/approve", expect=403)
    confined.get("/memories/pairs", 403)

    assert stored() == [(*proposal.values(), "proposed")]


def test_a_change_with_a_version_never_lands_on_words_that_were_not_read(api):
    path = f"/memories/{keep('The freeze starts at 9.').pk}"
    read = api.get(path)["version"]
    newer = api.send("PATCH", path, {"text": "The freeze starts at 10.", "version": read})

    mine = {"text": "The freeze starts at 11.", "version": read}
    assert api.send("PATCH", path, mine, 409)["code"] == "memory_changed"
    assert api.post(f"{path}/pin?version={read}", expect=409)["code"] == "memory_changed"
    assert api.get(path) == newer

    merged = api.send("PATCH", path, {"importance": 5, "version": read})
    assert (merged["text"], merged["importance"]) == (newer["text"], 5)
    for _ in range(2):
        assert api.post(f"{path}/pin?version={merged['version']}")["pinned"]
