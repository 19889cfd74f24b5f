import json

import pytest
from django.test import Client

from memory_app import store
from memory_app.models import Entity, Memory
from sessions_app.actions.sessions import open_session
from sessions_app.log.append import append
from sessions_app.log.payloads import Observation, UserMsg
from sessions_app.models import User
from tests.support.agents import OPERATOR, make_agent, run
from tests.support.memories import keep, stored

pytestmark = pytest.mark.usefixtures("db")

LIST = "/admin/memory_app/memory/"
FORM = {"text": "Tea is at four.", "scope_name": "shared", "kind": "fact", "importance": 3}


def signed_in(role):
    client = Client()
    client.force_login(User.objects.create_user(role, role=role))
    return client


def act(browser, action, memories, **form):
    ticked = [memory.pk for memory in memories]
    return browser.post(LIST, {"action": action, "_selected_action": ticked, **form}, follow=True)


def test_only_the_admin_role_gets_in():
    memory = keep("Tea is at four.")
    retract = f"{LIST}{memory.pk}/do/retract/"

    assert Client().post(retract).status_code == 302
    operator = signed_in("operator")
    assert {operator.get(LIST).status_code, operator.post(retract).status_code} == {403}
    assert stored()[0][2] == "active"
    assert signed_in("admin").get(LIST).status_code == 200


def test_adding_and_editing_go_through_the_store_and_nothing_deletes(admin_browser):
    admin_browser.post(f"{LIST}add/", FORM | {"about": "Tea"})
    memory = Memory.objects.get()
    page = f"{LIST}{memory.pk}/change/"
    assert "A scope is" in admin_browser.post(page, FORM | {"scope_name": "all"}).text

    edit = {"text": "Tea is at five.", "scope_name": "agent:x", "valid_until": "2100-01-01T09:00"}
    admin_browser.post(page, FORM | edit)

    assert stored() == [("Tea is at five.", "agent:x", "active")]
    assert [(each.actor, each.state["entities"]) for each in memory.revisions.all()] == [
        (OPERATOR, ["tea"]),
        (OPERATOR, []),
    ]
    assert "Tea is at four." in admin_browser.get(page).text
    assert admin_browser.post(f"{LIST}{memory.pk}/delete/", {"post": "yes"}).status_code == 403


def test_the_list_searches_and_filters(admin_browser):
    keep("Tea is at four.", "user:u1")
    store.retract(keep("Coffee is at nine."), actor=OPERATOR)

    def listed(**query):
        page = admin_browser.get(LIST, query).text
        return [word for word in ("Tea is", "Coffee is") if word in page]

    assert listed(q="tea") == listed(q="user:u1") == listed(scope="users") == ["Tea is"]
    assert listed(status__exact="retracted") == listed(scope="shared") == ["Coffee is"]


def test_ticked_memories_are_pinned_moved_merged_and_exported(admin_browser):
    parts = [keep("Tea is at four."), keep("Tea is green.", "agent:x")]

    act(admin_browser, "pin", parts)
    assert "Tea is at four. Tea is green." in act(admin_browser, "merge", parts).text
    refused = act(admin_browser, "merge", parts, confirmed="", text="Green tea at four.")
    assert "different scopes" in refused.text
    act(admin_browser, "move", parts, confirmed="", scope="agent:y")
    act(admin_browser, "merge", parts, confirmed="", text="Green tea at four.")

    whole = Memory.objects.get(status="active")
    assert (whole.text, whole.scope.name, whole.pinned) == ("Green tea at four.", "agent:y", True)
    assert "Nothing was changed" in act(admin_browser, "approve", [*parts, whole]).text
    assert Memory.objects.filter(status="active").count() == 1
    assert json.loads(act(admin_browser, "export", [whole]).getvalue())["text"] == whole.text


def test_every_page_shows_a_memorys_text_as_text(admin_browser, model):
    text = "Host a7 <script>alert(1)</script> serves billing."
    memory = keep(text, entities=["<script>"])
    fleet, other = make_agent(model), make_agent(model, name="other")
    store.cite(memory, fleet.main_session, append(fleet.main_session, UserMsg(text=text)))
    run(other, "Which host serves billing?")
    entity = Entity.objects.get(name="a7")

    pages = {
        LIST: "",
        f"{LIST}{memory.pk}/change/": "/sessions/fleet/?at=2",
        f"{LIST}{memory.pk}/runs/": "/sessions/other/?run=",
        f"{LIST}try/?q=billing": "matches billing",
        "/admin/memory_app/entity/": "a7",
        f"/admin/memory_app/entity/{entity.pk}/change/": "agent other",
        "/sessions/other/": "Recalled",
    }
    for address, expected in pages.items():
        page = admin_browser.get(address).text
        assert "&lt;script&gt;" in page and "<script>" not in page and expected in page, address


def test_one_click_turns_a_message_into_a_memory_of_the_sessions_own_scope():
    chat = open_session("chat", user="u1")
    append(chat, UserMsg(text="I like tea. " * 2000), Observation(text="Not a message."))
    operator, viewer = signed_in("operator"), signed_in("viewer")
    button = "/sessions/chat/events/1/remember"
    assert button in operator.get("/sessions/chat/").text
    assert button not in viewer.get("/sessions/chat/").text
    assert viewer.post(button).status_code == 403

    operator.post(button)
    operator.post(button)

    [memory] = Memory.objects.all()
    assert (memory.scope.name, memory.status, memory.sources.get().seq) == ("user:u1", "active", 1)
    assert operator.post("/sessions/chat/events/2/remember").status_code == 422


def test_restoring_says_that_the_memory_which_superseded_it_is_still_active(admin_browser):
    old, new = keep("I live in Berlin."), keep("I live in Lisbon.")
    store.supersede(old, by=new, actor=OPERATOR)

    page = admin_browser.post(f"/admin/memory_app/memory/{old.pk}/do/restore/", follow=True)

    assert "still active. Retract it if it is wrong: I live in Lisbon." in page.text
