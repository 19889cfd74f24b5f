from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from sessions_app.access.groups import save_group
from sessions_app.access.tokens import create_token
from sessions_app.log.append import append
from sessions_app.log.payloads import UserMsg
from sessions_app.models import Role
from sessions_app.models.review import SORTED_COLUMNS
from tests.support.agents import OPERATOR, events, make_agent, run, work
from tests.support.api import Api
from tests.support.leaks import holders_of
from tests.support.pages import HTMX, markup, signed_in, words
from tests.support.transfers import assistant, imported, records, troubled, user


@pytest.fixture
def three(api):
    """A calm conversation, one with a failed tool, and one with that and pushback."""
    made = [
        imported(api, {"messages": messages})
        for messages in (
            [user("Good morning"), assistant("Hello")],
            troubled("Where is my parcel?"),
            [*troubled("Where is my refund?"), user("That is wrong."), assistant("Sorry.")],
        )
    ]
    work()
    return made


def names(api, **query):
    return [each["name"] for each in api.get("/sessions", **query)["sessions"]]


def named(*sessions):
    return [each.name for each in sessions]


def test_what_most_needs_attention_comes_first_with_its_reason(api, three):
    calm, failed, worst = three

    listed = api.get("/sessions", sort="attention")["sessions"]

    assert [each["name"] for each in listed] == named(worst, failed, calm)
    assert [each["reason"] for each in listed] == [
        "A tool failed, the user pushed back",
        "A tool failed",
        "",
    ]
    assert listed[1]["cause"] == events(failed, "TOOL_RESULT")[0].seq
    assert names(api) == named(*three)


@pytest.mark.parametrize("order", ["asc", "desc"])
def test_paging_by_any_sort_lists_each_session_once(api, three, order):
    for sort in SORTED_COLUMNS:
        seen, after = [], 0
        while after is not None:
            page = api.get("/sessions", sort=sort, order=order, limit=1, after=after)
            seen, after = seen + [each["name"] for each in page["sessions"]], page["next"]

        assert seen == names(api, sort=sort, order=order), sort
        assert sorted(seen) == sorted(named(*three)), sort


def test_filters_all_hold_at_once(api, three):
    calm, failed, worst = three
    api.post(f"/sessions/{failed.name}/tags", {"add": ["Late  Parcel"]})

    assert names(api, signal="tool_errors") == named(failed, worst)
    assert names(api, signal=["tool_errors", "pushback"]) == named(worst)
    assert names(api, signal="tool_errors", max_turns=1) == named(failed)
    assert names(api, tag="late parcel") == named(failed)
    assert names(api, q="MORNING") == named(calm)
    assert names(api, until="2020-01-01T00:00") == []


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"sort": "colour"}, "cannot be sorted by 'colour'"),
        ({"signal": "smoke"}, "no signal 'smoke'"),
        ({"metadata": "plan"}, "key=value"),
        ({"min_cost": "-1"}, "min_cost"),
        ({"q": "\0"}, "q"),
        ({"sort": "turns", "after": "999"}, "Start again"),
    ],
)
def test_a_bad_view_is_refused_with_its_cause(api, query, cause):
    assert cause in api.get("/sessions", expect=422, **query)["detail"]
    assert signed_in("viewer").get("/sessions/", query).status_code == 422


def test_a_reviewed_session_needs_attention_again_only_for_what_is_new(api, three):
    worst = three[2]

    assert api.post(f"/sessions/{worst.name}/review", {})["attention"] == 0
    assert names(api, reviewed=True) == named(worst)
    append(worst, UserMsg(text="You forgot my question."))
    work()

    again = api.get(f"/sessions/{worst.name}")
    assert (again["reviewed"], again["reason"]) == (False, "The user pushed back")


def test_marking_covers_what_was_on_the_screen_and_opens_the_next(api, three):
    _, failed, worst = three

    answer = signed_in("operator").post(
        f"/sessions/{worst.name}/review", {"through": 3}, headers=HTMX
    )

    assert answer.headers["HX-Redirect"] == f"{failed.get_absolute_url()}?at=3"
    assert api.get(f"/sessions/{worst.name}")["reason"] == "The user pushed back"


def test_the_page_and_home_give_the_reasons_in_words(three):
    viewer = signed_in("viewer")

    page = words(markup(viewer.get("/sessions/")))

    assert page.index("Where is my refund?") < page.index("Where is my parcel?")
    assert "A tool failed, the user pushed back" in page
    assert "Worth reading" in words(markup(viewer.get("/")))
    assert "No session matches" in markup(viewer.get("/sessions/?tag=none&min_attention=1"))


def test_tags_are_events_and_are_checked(api, session):
    api.post("/sessions/notes/tags", {"add": ["a", "b"]})
    api.post("/sessions/notes/tags", {"add": ["a"]})

    assert api.post("/sessions/notes/tags", {"remove": ["A"]})["tags"] == ["b"]
    assert [event.body.tags for event in events(session)] == [("a", "b"), ("b",)]
    api.post("/sessions/notes/tags", {"add": ["<b>"]}, expect=422)
    api.post("/sessions/notes/tags", {"add": [f"t{n}" for n in range(20)]}, expect=422)


def test_an_agents_token_relays_its_users_rating_beside_the_operators(api, model):
    run_id = run(make_agent(model), "Hello").pk
    api.post("/sessions/fleet/ratings", {"run_id": run_id, "rating": "up", "note": "Brief."})

    relayed = Api.with_role("agent", "fleet").post("/sessions/fleet/ratings", {"rating": "down"})

    assert relayed == {"run_id": run_id, "rating": "down", "by_user": True}
    assert api.get("/sessions/fleet/ratings")["ratings"] == [
        {"run_id": run_id, "rating": "up", "note": "Brief."},
        relayed,
    ]
    assert api.get("/sessions/fleet")["signals"] == {"rated_down": 1}
    thread = words(markup(signed_in("viewer").get("/sessions/fleet/")))
    assert "Its user rated it down" in thread and "Brief." in thread


def test_labels_select_what_is_exported(api, three):
    calm, failed, _ = three
    api.post(f"/sessions/{failed.name}/tags", {"add": ["keep"]})
    api.post(f"/sessions/{calm.name}/ratings", {"rating": "up"})
    work()

    def openings(lines):
        return [line["messages"][0]["content"] for line in lines]

    assert openings(records(api, format="openai", tag="keep")) == ["Where is my parcel?"]
    assert openings(records(api, format="openai", rating="up")) == ["Good morning"]
    call_command("export", "--format=markdown", "--where=tag=keep", stdout=(out := StringIO()))
    assert "parcel" in out.getvalue() and "refund" not in out.getvalue()
    with pytest.raises(CommandError, match="FILTER=VALUE"):
        call_command("export", "--where=tags=keep")


def test_a_reader_learns_nothing_of_the_types_that_are_withheld(three):
    save_group("support", ["USER_MSG", "ASSISTANT_MSG"], actor=OPERATOR)
    reader = Api(create_token("support", Role.VIEWER, groups=["support"]))

    listed = reader.get("/sessions", sort="turns")["sessions"]

    assert [each["signals"] for each in listed] == [{"pushback": 1}, {}, {}]
    assert {(each["attention"], each["tokens"], each["tags"]) for each in listed} == {(None,) * 3}
    for query in ({"sort": "attention"}, {"signal": "tool_errors"}, {"min_cost": 1}, {"tag": "a"}):
        reader.get("/sessions", expect=403, **query)


def test_a_redaction_takes_the_words_out_of_the_list(api):
    session = imported(api, {"messages": troubled("My pin is quokka")})
    api.post(f"/sessions/{session.name}/tags", {"add": ["wombat"]})
    work()
    seqs = [1, events(session, "TAGGED")[0].seq]

    api.post(
        "/redactions",
        {"events": [{"session": session.name, "seq": n} for n in seqs], "reason": "Private"},
    )
    work()

    assert holders_of("quokka") | holders_of("wombat") == set()
    assert api.get("/sessions", signal="tool_errors")["sessions"][0]["tags"] == []
