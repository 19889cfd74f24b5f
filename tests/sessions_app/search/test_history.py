"""Searching a session, on whichever database the tests run against."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions_app.actions.sessions import fork_session, open_session
from sessions_app.errors import Invalid
from sessions_app.log.append import append
from sessions_app.log.payloads import Notice, Reset, Summary, ToolCall, ToolResult, UserMsg
from sessions_app.search import history
from sessions_app.search.history import search_history, snippet

FILLER = "All quiet on the fleet today. "


def say(session, *texts):
    return append(session, *(UserMsg(text=text) for text in texts))


def found(session, query, k=10):
    return [event.seq for event in search_history(session, query, k)]


def test_rarer_words_weigh_more_and_equals_come_newest_first(session):
    say(session, "fan broken", *["quiet"] * 3, *["disk checked", "quiet", "quiet"] * 2)
    assert found(session, "the disk or the fan") == [1, 8, 5]
    assert found(session, "the disk or the fan", k=1) == [1]


def test_an_answer_is_lifted_by_the_question_before_it(session):
    say(session, "Which region hosts billing?")
    append(session, *[Notice(text="Not searchable.", kind="test")] * 5)
    say(session, "We moved it to Frankfurt.", *["quiet"] * 3, "We moved desks.")
    assert found(session, "where billing moved")[:2] == [7, 1]


def test_summaries_and_resets_hide_nothing(session):
    say(session, "The spare key is under the mat.")
    append(session, Summary(text="They spoke of a key."), Reset())
    assert found(session, "spare keys") == [1]


def test_a_search_stays_in_its_session(session):
    other = open_session("other")
    say(other, "quiet", "walrus", f"{session.pk}:walrus")
    say(session, "quiet", "quiet", "quiet")
    assert sorted(found(other, "walrus")) == [2, 3]
    assert found(session, "walrus") == found(session, f"{other.pk}:walrus") == []


def test_a_fork_finds_only_what_it_copied(session):
    say(session, "walrus before", "walrus after")
    assert found(fork_session(session, 1, actor="test"), "walrus") == [1]


@pytest.mark.parametrize(
    ("identifier", "lookalike"),
    [
        ("i-0abc123", "i-0abc1234"),
        ("gpu-node-17", "gpu-node-170 and cpu-node-17"),
        ("ana@example.com", "ana@example.org and bo@example.com"),
        ("/etc/app/config.toml", "/etc/config/app.toml"),
        ("10.0.3.7", "10.0.7.3"),
        ("C:\\temp\\new.txt", "C:\\new\\temp.txt"),
    ],
)
def test_an_exact_identifier_comes_first(session, identifier, lookalike):
    say(session, f"{FILLER * 20} We looked at {identifier}.", *[f"{lookalike} overheated"] * 15)
    assert found(session, f"has {identifier.upper()} overheated?")[0] == 1


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("明天上午重启数据库服务器", "数据库"),
        ("我的猫很可爱", "猫"),
        ("東京のサーバーを再起動しました", "ｻｰﾊﾞｰ"),
        ("重启gpu-node-17之后", "gpu-node-17"),
        ("서버를 재시작했습니다", "재시작"),
        ("Перезапустить СЕРВЕР", "сервер"),
        ("सर्वर बंद है", "सर्वर"),
        ("Café in der Straße", "cafe strasse"),
        ("shipped🚀today", "🚀"),
        ("before\0after", "after\0"),
        ("To be or not to be", "to be"),
        ("x" * 400 + "7", "x" * 400 + "7"),
    ],
)
def test_text_in_any_script_is_found(session, text, query):
    say(session, text, "无关内容 unrelated")
    assert found(session, query) == [1]


def test_words_behind_json_escapes_are_found(session):
    append(
        session,
        ToolCall(call_id="1", name="write", arguments={"text": "one\nwalrus"}),
        ToolResult(call_id="1", text=json.dumps({"city": "北京", "half": "\ud83d"})),
    )
    assert (found(session, "walrus"), found(session, "北京")) == ([1], [2])


@pytest.mark.parametrize(
    "query",
    ['"disk', "disk AND NOT", "NEAR(disk", "-disk*", "terms: ^disk", "!disk' & (:*", "disk\\ %s"],
)
def test_operators_are_plain_text(session, query):
    say(session, "disk full", "quiet")
    assert found(session, query) == [1]


@pytest.mark.parametrize("query", ["", "  ", "\0", "\ud83d", '"*"', "___"])
def test_a_query_without_words_finds_nothing(session, query):
    say(session, "disk full")
    assert found(session, query) == []


@pytest.mark.slow
def test_any_text_finds_itself(session):
    @settings(max_examples=60)
    @given(st.text(max_size=60))
    def check(text):
        [event] = say(session, f"{text} mark{session.last_seq}")
        assert found(session, event.body.text)[0] == event.seq

    check()


def test_the_limits_are_stated(session):
    say(session, "disk full")
    assert found(session, "disk " * 2000) == [1]
    with pytest.raises(Invalid, match="10,000 characters"):
        search_history(session, "x" * 10_001)
    with pytest.raises(Invalid, match="1 to 100"):
        search_history(session, "disk", k=0)


def test_lookups_do_not_crowd_out_the_original(session):
    say(session, "The walrus is in bay four.")
    append(
        session,
        ToolCall(call_id="1", name="search_history", arguments={"query": "walrus"}),
        ToolResult(call_id="1", text="walrus", paged=True),
    )
    assert found(session, "walrus") == [1]


def test_the_middle_of_a_blob_is_found_and_shown(session):
    near_misses = f"Checked gpu-node-170. {FILLER * 40}" * 40
    text = f"{near_misses}The fan of gpu-node-17 has failed. {near_misses}"
    [event] = append(session, ToolResult(call_id="1", text=text))
    assert "failed" not in event.stored

    assert found(session, "failing") == [1]
    shown = snippet(event, "gpu-node-17", 120)
    assert "The fan of gpu-node-17 has failed." in shown
    assert len(shown) <= 120
    assert shown[0] == shown[-1] == "…"


def test_a_huge_event_takes_one_place(session):
    say(session, "one error", "error in the log. " * 10_000)
    assert sorted(found(session, "error")) == [1, 2]


def test_common_words_are_found_together_however_long_ago(session, monkeypatch):
    monkeypatch.setattr(history, "MAX_MATCHES", 10)
    say(session, "disk failed", *["disk fine", "quiet", "quiet", "fan failed"] * 20)
    assert found(session, "disk failed")[0] == 1


@pytest.mark.parametrize("chars", [0, 1, 3, 30, 300, 3000])
@pytest.mark.parametrize("place", [0, 50, 100])
def test_a_snippet_fits_and_holds_the_match_wherever_it_is(session, chars, place):
    [event] = say(session, f"{FILLER * place}Retrying now. {FILLER * (100 - place)}")
    shown = snippet(event, "retries", chars)
    assert len(shown) <= chars
    assert chars < 30 or "Retrying" in shown


def test_a_snippet_without_a_match_is_the_opening(session):
    short, long = say(session, "Short.", "First words. " + FILLER * 50)
    assert snippet(short, "walrus", 50) == "Short."
    assert snippet(long, "walrus", 50).startswith("First words.")
