import json
from types import SimpleNamespace

import pytest

from sessions_app.context.derive import derive_messages
from sessions_app.log.read import find_session
from sessions_app.log.verify import first_fault
from sessions_app.models import Session
from sessions_app.transfer import staging
from tests.support.agents import events, types
from tests.support.transfers import (
    CHAT,
    PNG,
    assistant,
    contents,
    imported,
    lines,
    records,
    result,
    upload,
    user,
    violations,
)


def statuses(report):
    return [session["status"] for session in report["sessions"]]


def test_a_transcript_becomes_an_imported_run_with_a_legal_context(api):
    session = imported(api, {"task": 7, "messages": CHAT})

    log = events(session)
    assert log[0].payload == {"action": "imported", "details": {"task": 7}}
    assert {(event.origin, event.run_id) for event in log} == {("imported", log[0].run_id)}
    assert (session.agent, session.title) == ("", "upload:1 · Any crêpes left? 🥞")
    context = derive_messages(session)
    assert violations(session) == []
    assert [message["content"] for message in context] == [m["content"] or "" for m in CHAT]


def test_every_way_of_saving_one_transcript_is_the_same_session(api):
    upload(api, lines(CHAT))
    for saved in (
        json.dumps({"messages": CHAT}, indent=2, sort_keys=True).encode("utf-8-sig"),
        json.dumps([{"messages": CHAT}], indent=4).replace("\n", "\r\n").encode("utf-16"),
        lines(*CHAT),
    ):
        assert statuses(upload(api, saved)) == ["unchanged"]


def test_identical_transcripts_on_two_lines_are_two_sessions_once(api):
    assert statuses(upload(api, lines(CHAT, CHAT))) == ["created", "created"]
    assert statuses(upload(api, lines(CHAT, CHAT))) == ["unchanged", "unchanged"]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"role": "robot"}, "The role 'robot' is not one of"),
        ("hello", "A message is an object"),
        (user("Hi", timestamp="yesterday"), "`timestamp` is 'yesterday'"),
        ({"role": "assistant", "tool_calls": "none"}, "`tool_calls` is a list"),
    ],
)
def test_a_broken_line_is_left_out_whole_and_goes_in_once_mended(api, message, cause):
    report = upload(api, lines(CHAT, [*CHAT, message], CHAT[:2]), expect=422)

    assert report["detail"].startswith(f"Line 2: Message 9: {cause}")
    assert Session.objects.count() == 2
    mended = upload(api, lines(CHAT, [*CHAT, user("Hi")], CHAT[:2]))
    assert statuses(mended) == ["unchanged", "created", "unchanged"]


def test_a_fault_in_a_pretty_document_is_named_by_the_line_of_its_message(api):
    report = upload(api, json.dumps([user("Hi"), {"role": "robot"}], indent=2), expect=422)

    assert (report["broken"][0]["line"], report["sessions"]) == (6, [])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "holds no messages"),
        (b'{"messages": []}', "at least one message"),
        (b'{"conversations": []}', "Expected a list of messages"),
        (b"\x1f\x8b\x08", "compressed"),
        (b"[1]\n" * 1000, "100 broken lines in a row"),
        (lines(user("Hi"), user("Ho")).encode() + b'{"role": "us', "this line may be among them"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_imported_says_why(api, content, cause):
    report = upload(api, content, expect=422)

    assert cause in report["broken"][-1]["cause"]
    assert not Session.objects.exists()


def test_source_times_are_kept_in_any_unit(api):
    times = [1700000000, 1700000000000, "1700000000000000000", "2023-11-14T23:13:20+01:00"]

    session = imported(api, [user("No time"), *(user("Hi", timestamp=time) for time in times)])

    assert [event.occurred_at for event in events(session)] == [None] + [1700000000 * 10**9] * 4


def test_secrets_are_masked_in_events_and_the_title(api):
    key = "sk-" + "a1" * 20

    session = imported(api, {"key": key, "messages": [user(f"Use {key}"), assistant(key)]})

    assert key not in str(contents(session)) + session.title


def test_images_are_stored_addresses_stay_text_and_losses_are_told(api):
    parts = [
        {"type": "text", "text": "Look"},
        {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{PNG}"}},
        {"type": "image_url", "image_url": {"url": "https://images.invalid/a.png"}},
        {"type": "input_audio", "input_audio": {"data": "AAAA"}},
    ]

    report = upload(api, lines([user(parts, name="ann")]))

    [[text, image]] = [line["messages"][0]["content"] for line in records(api, format="openai")]
    assert text["text"].startswith("Look\n[Image: https://images.invalid/a.png]\n[An attachment")
    assert image["image_url"]["url"] == f"data:image/png;base64,{PNG}"
    assert [note["text"][:14] for note in report["notes"]] == ["The key 'name'", "An attachment "]


def test_refusals_reasoning_broken_arguments_and_legacy_calls_are_kept(api):
    session = imported(
        api,
        [
            user("Hi"),
            {"role": "assistant", "content": None, "refusal": "No.", "reasoning": "Unsafe."},
            assistant(None, ("a", "find", '{"city": "Os')),
            result("a", "Bad JSON"),
            {"role": "assistant", "function_call": {"name": "find", "arguments": {"city": "Oslo"}}},
            {"role": "Function ", "name": "find", "content": None},
        ],
    )

    _, refusal, broken, _, legacy, answer = [event.body for event in events(session)]
    assert (refusal.text, refusal.thinking[0].text) == ("No.", "Unsafe.")
    assert broken.raw_arguments == '{"city": "Os'
    assert (legacy.arguments, legacy.call_id) == ({"city": "Oslo"}, answer.call_id)
    assert violations(session) == []


def test_an_anthropic_transcript_keeps_its_blocks(api):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
    thought = {"type": "thinking", "thinking": "Check first.", "signature": "abc"}
    use = {"type": "tool_use", "id": "toolu_1", "name": "look", "input": {"at": "oven"}}
    failed = {"type": "tool_result", "tool_use_id": "toolu_1", "is_error": True}

    session = imported(
        api,
        {
            "system": [{"type": "text", "text": "You run a bakery."}],
            "tools": [{"name": "look", "input_schema": {"type": "object"}}],
            "messages": [
                user("Is it done?"),
                assistant([thought, {"type": "text", "text": "Looking."}, use]),
                user([failed | {"content": [{"type": "text", "text": "Dark"}, image]}]),
            ],
        },
    )

    instructions, _, reply, call, answer, shown = [event.body for event in events(session)]
    assert (instructions.text, instructions.tools[0].name) == ("You run a bakery.", "look")
    assert (reply.text, reply.thinking[0].text) == ("Looking.", "Check first.")
    assert (call.provider_id, call.arguments) == ("toolu_1", {"at": "oven"})
    assert (answer.call_id, answer.text, answer.is_error) == (call.call_id, "Dark", True)
    assert len(shown.images) == 1


def test_instructions_longer_than_the_usual_cap_still_leave_a_context(api):
    session = imported(api, [{"role": "system", "content": "A rule. " * 20_000}, user("Hi")])

    assert derive_messages(session)[-1] == user("Hi")


def test_an_interrupted_import_is_marked_and_the_same_file_completes_it(api, monkeypatch):
    def power_cut(seconds):
        raise OSError

    monkeypatch.setattr(staging, "BATCH_EVENTS", 3)
    with monkeypatch.context() as patch:
        patch.setattr(staging, "time", SimpleNamespace(monotonic=lambda: 0, sleep=power_cut))
        upload(api, lines(CHAT), expect=503)
    assert Session.objects.get().title == staging.UNFINISHED

    [report] = upload(api, lines(CHAT))["sessions"]

    session = find_session(report["name"])
    assert (report["status"], report["added"], len(types(session))) == ("extended", 7, 10)
    assert (session.title, first_fault(session)) == (report["title"], None)
