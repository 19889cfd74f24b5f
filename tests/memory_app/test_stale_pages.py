"""Each form of the memory admin acts on what its page showed, and once."""

import re

import pytest

from memory_app import store
from memory_app.content import Content
from memory_app.models import Memory, Status
from sessions_app.access.groups import save_group
from sessions_app.access.users import change_user
from tests.support.agents import OPERATOR, make_agent, run
from tests.support.memories import keep, stored
from tests.support.pages import markup, signed_in, words

pytestmark = pytest.mark.usefixtures("db")

LIST = "/admin/memory_app/memory/"
FOUR, FIVE, SIX = "Tea is at four.", "Tea is at five on host-7a.", "Tea is at six."
FORM = {"text": FOUR, "scope_name": "shared", "kind": "fact", "importance": 3}


def propose(**fields):
    content = Content.checked(text=FOUR, scope="shared", **fields)
    return store.add([store.New(content, Status.PROPOSED)], actor="agent:fleet")[0]


def carried(page):
    return dict(re.findall(r'name="(as_of|key)" value="([^"]*)"', markup(page)))


@pytest.fixture
def tab(admin_browser):
    """Opens a page, and returns a function that submits its form."""

    def opened(address, to=None):
        hidden = carried(admin_browser.get(address))
        assert hidden
        return lambda **form: admin_browser.post(to or address, hidden | form, follow=True)

    return opened


def test_approve_and_pin_take_the_edit_with_them_and_a_second_click_adds_nothing(tab):
    memory = propose()
    for verb, text, again in (("approve", FIVE, "approved"), ("pin", SIX, "pinned")):
        submit = tab(f"{LIST}{memory.pk}/change/")
        form = FORM | {"text": text, "verb": verb}
        submit(**form)
        assert f"was {again} already" in submit(**form).text
        assert stored() == [(text, "shared", "active")]

    actions = [revision.action for revision in memory.revisions.all()]
    assert actions == ["created", "edited", "approved", "edited", "pinned"]


def test_two_tabs_merge_different_fields_and_a_clash_keeps_the_typing(tab, admin_browser):
    page = f"{LIST}{keep(FOUR).pk}/change/"
    first, second, third = tab(page), tab(page), tab(page)

    first(**FORM | {"text": FIVE, "scope_name": "agent:x", "valid_until": "2100-01-01T09:00"})
    assert "meanwhile is kept" in second(**FORM | {"importance": 5}).text
    refused = third(**FORM | {"text": SIX})

    assert (stored(), Memory.objects.get().importance) == ([(FIVE, "agent:x", "active")], 5)
    assert "Nothing was changed" in refused.text and FIVE in refused.text
    assert 'value="2100-01-01T09:00:00"' in refused.text
    shown = {field.name: field.value() or "" for field in refused.context["form"]}
    admin_browser.post(page, carried(refused) | shown)
    assert (stored(), Memory.objects.get().importance) == ([(SIX, "agent:x", "active")], 5)


@pytest.mark.parametrize("verb", ["approve", "retract"])
def test_no_button_decides_on_words_that_its_page_did_not_show(tab, verb):
    memory = propose()
    review = tab(f"{LIST}review/", f"{LIST}{memory.pk}/do/{verb}/")
    own, listing = tab(f"{LIST}{memory.pk}/change/"), tab(LIST)
    store.revise(memory, actor=OPERATOR, text=FIVE)

    for page in (
        review(),
        own(**FORM, verb=verb),
        listing(action=verb, _selected_action=memory.pk),
    ):
        assert "Nothing was changed" in page.text
    assert stored() == [(FIVE, "shared", "proposed")]


def test_reject_on_a_stale_review_page_leaves_an_approved_memory_alone(tab):
    memory = propose()
    reject = tab(f"{LIST}review/", f"{LIST}{memory.pk}/do/retract/")
    store.approve(memory, actor=OPERATOR)

    assert "was approved by" in reject().text
    assert stored() == [(FOUR, "shared", "active")]


def test_a_filtered_list_says_how_much_it_did_and_select_all_takes_in_no_newcomer(tab):
    ids = [propose().pk, propose().pk]
    submit = tab(f"{LIST}?status__exact=proposed")
    store.approve(Memory.objects.get(pk=ids[0]), actor=OPERATOR)
    propose()

    everything = submit(action="approve", _selected_action=ids, select_across=1)
    assert "Nothing was changed" in everything.text
    ticked = submit(action="approve", _selected_action=ids)
    assert "Approved 1 memory. 1 was approved already." in ticked.text
    assert [status for *_, status in stored()] == ["active", "active", "proposed"]


def test_adding_merging_and_moving_happen_once_and_only_to_what_was_shown(tab, admin_browser):
    add = tab(f"{LIST}add/")
    for text in (FOUR, FOUR, FIVE):
        add(**FORM | {"text": text})
    first, second = Memory.objects.order_by("pk")

    def confirming(action, **typed):
        form = {"action": action, "_selected_action": [first.pk, second.pk]}
        form |= carried(admin_browser.post(LIST, form)) | typed | {"confirmed": ""}
        return lambda: admin_browser.post(LIST, form, follow=True).text

    stale = confirming("merge", text="Tea twice."), confirming("move", scope="agent:typed")
    store.revise(second, actor=OPERATOR, text=SIX)
    for submit, typed in zip(stale, ("Tea twice.", "agent:typed"), strict=True):
        assert "Nothing was changed" in (page := submit()) and typed in page

    move = confirming("move", scope="agent:x")
    assert "already" not in move() and "2 were moved already" in move()
    merge = confirming("merge", text="Tea twice.")
    assert "already" not in merge() and "already" in merge()
    assert stored()[2:] == [("Tea twice.", "agent:x", "active")]


def test_an_operator_follows_a_memorys_link_and_can_only_read(model):
    memory = keep("Billing is on host a7, <b>Ibex4471qq</b>.")
    store.revise(memory, actor=OPERATOR, text="Billing is on host <b>a7</b>.")
    run(make_agent(model), "Which host has billing?")
    operator, link = signed_in("operator"), f"/memories/{memory.pk}/"

    assert f'href="{link}"' in markup(operator.get("/sessions/fleet/"))
    page = markup(operator.get(link))
    assert "Billing is on host <b>a7</b>." in words(page) and "/sessions/fleet/?run=" in page
    assert "Ibex4471qq" not in page and "/admin/" not in page
    assert signed_in("admin").get(link).url == f"{LIST}{memory.pk}/change/"

    save_group("narrow", ["USER_MSG"], actor=OPERATOR)
    change_user("operator", groups=["narrow"], actor=OPERATOR)
    assert operator.get(link).status_code == 403
