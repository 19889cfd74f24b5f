import json

import pytest
from django.core.management import CommandError, call_command

from harness_site.models import Redaction
from harness_site.redaction import execute
from harness_site.redaction.actions import redact
from harness_site.redaction.reports import review_of
from sessions_app.actions.feedback import send_message
from sessions_app.actions.sessions import fork_session, open_session
from sessions_app.archiving.archive import Archiver
from sessions_app.context.derive import derive_context, derive_messages
from sessions_app.context.rebuild import rebuild
from sessions_app.errors import Refusal
from sessions_app.log.append import append
from sessions_app.log.audit import audit_log
from sessions_app.log.payloads import AssistantMsg, Image, Summary, ToolResult, UserMsg
from sessions_app.log.read import get_event
from sessions_app.log.verify import first_fault
from sessions_app.messages import Thinking
from sessions_app.search.history import search_history
from tests.support import logs
from tests.support.agents import OPERATOR, Death, events, make_agent, run, skip_ahead, work
from tests.support.leaks import holders_of
from tests.support.model_server import call, say
from tests.support.tampering import tamper
from tests.support.transfers import PNG, exported, imported, records, upload, violations

pytestmark = pytest.mark.usefixtures("db")

LEAK = "zq7leak41x"


def erase(session, *seqs):
    redaction = redact([(session.name, seq) for seq in seqs], actor=OPERATOR, reason="A leak")
    assert (redaction.problem, bool(redaction.finished_at)) == ("", True)
    return redaction


def test_a_leak_leaves_every_file_and_the_log_still_verifies(session, api, capsys):
    append(session, *(UserMsg(text=f"Message {number}") for number in range(300)))
    big = ToolResult(call_id="c", text=f"{logs.prose(20_000)} {LEAK} {logs.prose(20_000)}")
    picture = Image(media_type="image/png", data=PNG)
    leaks = append(
        session, logs.called("c"), big, UserMsg(text=f"It is {LEAK}.", images=(picture,))
    )[1:]
    kept = {"Idempotency-Key": "once"}
    told = api.post("/sessions/notes/feedback", {"text": f"Use {LEAK}"}, headers=kept)
    fork = fork_session(session, 304, actor=OPERATOR)
    upload(api, exported(api, "notes").replace('"session":"notes"', '"session":"copy"'))
    work()
    Archiver(0, actor=OPERATOR, report=pytest.fail).run()
    assert {"archive", "blobs", "event", "search_passage"} <= holders_of(LEAK)

    call_command("redact", "notes", *(event.seq for event in leaks), told["seq"], reason="Pasted")

    assert "erased 9 events.\n  notes: event 302 (TOOL_RESULT)\n" in capsys.readouterr().out
    assert holders_of(LEAK) == holders_of("pixels") == set()
    assert search_history(session, LEAK) == []
    assert len(search_history(session, "Message 17")) == 10
    assert derive_messages(fork)[-3]["content"] == "[redacted]"
    assert violations(session) == violations(fork) == []
    call_command("verify")
    api.post("/sessions/notes/feedback", {"text": f"Use {LEAK}"}, headers=kept)
    assert holders_of(LEAK) == set()
    entry = next(e.body for e in events(audit_log()) if e.body.action == "redaction.events")
    assert (entry.subject, entry.details["seqs"]) == ("notes", [302, 303, 304])


def test_requests_that_held_it_verify_as_redacted_here_in_a_fork_and_once_imported(model, api):
    agent = make_agent(model)
    main = agent.main_session
    for text in ("Hello", f"It is {LEAK}"):
        run(agent, text)
    [leak] = [event for event in events(main, "USER_MSG") if LEAK in event.stored]
    before = events(main)[-1].seq

    erase(main, leak.seq)
    run(agent, "Go on")

    def verdicts(session):
        assert first_fault(session) is None
        calls = (event.body for event in events(session, "MODEL_CALL"))
        return [rebuild(session, each).verdict for each in calls if each.purpose == "step"]

    assert LEAK not in json.dumps(model.requests[-1])
    assert verdicts(main) == ["matches", "redacted", "matches"]
    assert verdicts(fork_session(main, before, actor=OPERATOR)) == ["matches", "redacted"]
    lines = records(api, "fleet")
    copy = imported(api, *lines)
    assert verdicts(copy) == ["matches", "redacted", "matches"]
    assert get_event(copy, leak.seq).redacted

    lines[leak.seq - 1]["payload"]["text"] = "Something else"
    refusal = upload(api, "\n".join(map(json.dumps, lines)), expect=422)
    assert "no redaction records that" in json.dumps(refusal)


def test_a_tombstone_cannot_be_altered_even_when_its_record_is_redacted(session):
    append(session, UserMsg(text="One"), UserMsg(text="Two"))
    erase(session, 2)
    erase(session, 3)
    assert first_fault(session) is None

    tamper("UPDATE event SET payload = replace(payload, '[redacted]', 'Pay me') WHERE seq = 2")

    assert first_fault(session).seq == 2


def test_a_redaction_starts_an_epoch_in_which_old_signatures_are_not_sent(session):
    signed = Thinking(text="Hm.", source="thinking", sealed={"signature": "S"}, model="scripted")
    append(
        session, UserMsg(text=LEAK), logs.answered(1), AssistantMsg(text="Hi", thinking=(signed,))
    )
    assert derive_context(session).entries[-1].message.thinking[0].sealed

    erase(session, 1)

    assert derive_context(session).entries[-1].message.thinking[0].sealed is None


def test_what_was_looked_up_goes_too_and_what_was_derived_is_listed(model):
    agent = make_agent(model, "memory = false")
    chat = open_session("chat", agent="fleet", user="u1")
    leak = send_message(chat, f"The door code is {LEAK}", actor=OPERATOR)
    model.script(
        call("read_event", seq=leak.seq),
        call("search_history", query="door"),
        say(f"Noted: {LEAK}"),
        say("The weather is fine."),
    )
    work()
    run(agent, "And the weather?", chat)
    [summary] = append(chat, Summary(text="- They told us how to get in."))

    first = erase(chat, leak.seq)

    assert [event.redacted for event in events(chat, "TOOL_RESULT")] == [True, True]
    review = {item.words: item for item in review_of(first)}
    assert next(iter(review.values())).event.seq == summary.seq
    assert f"Noted: {LEAK}" in review
    assert not any("weather" in words for words in review)

    erase(chat, *(item.event.seq for item in review.values()))
    assert all(item.is_erased for item in review_of(first))
    assert holders_of(LEAK) == set()


def test_a_redaction_that_is_cut_short_is_finished_by_its_job(session, monkeypatch):
    append(session, UserMsg(text=LEAK))
    fork = fork_session(session, 1, actor=OPERATOR)
    work()

    def die(*arguments):
        raise Death

    with monkeypatch.context() as patch, pytest.raises(Death):
        patch.setattr(execute, "unindex", die)
        erase(session, 1)
    assert (first_fault(session), get_event(fork, 1).redacted) == (None, False)
    fork_session(fork, 1, actor=OPERATOR)

    skip_ahead(60)
    work()

    assert Redaction.objects.get().finished_at
    assert holders_of(LEAK) == set()


def test_asking_again_after_a_crash_finishes_the_first_redaction_with_its_leads(
    session, monkeypatch
):
    append(session, UserMsg(text=f"It is {LEAK}"), AssistantMsg(text=f"So it is {LEAK}?"))

    def die():
        raise Death

    with monkeypatch.context() as patch, pytest.raises(Death):
        patch.setattr(execute, "clear_files", die)
        erase(session, 1)

    again = erase(session, 1)

    assert again == Redaction.objects.get()
    assert [lead["seq"] for lead in again.review] == [2]


def test_a_store_that_cannot_delete_leaves_it_unfinished_until_it_can(session, monkeypatch):
    append(session, ToolResult(call_id="c", text=f"{LEAK} " * 5_000))

    def refuse(*arguments):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch, pytest.raises(CommandError, match=r"not finished.*denied"):
        patch.setattr("sessions_app.log.files.folder.DurableFolder.delete", refuse)
        call_command("redact", "notes", 1)
    assert holders_of(LEAK) == {"blobs"}

    call_command("redact", "notes", 1)

    assert holders_of(LEAK) == set()
    assert len(events(session, "REDACTED")) == 1


@pytest.mark.parametrize(
    ("targets", "reason", "cause"),
    [
        ([("notes", 1), ("notes", 9)], "", "has no event 9"),
        ([("_audit", 1)], "", "There is no session"),
        ([], "", "at least one"),
        ([("notes", 1)] * 501, "", "at most 500"),
        ([("notes", 1)], "x" * 501, "at most 500 characters"),
    ],
)
def test_a_mistake_erases_nothing(session, targets, reason, cause):
    append(session, UserMsg(text="Keep me"))
    with pytest.raises(Refusal, match=cause):
        redact(targets, actor=OPERATOR, reason=reason)
    assert [event.redacted for event in events(session)] == [False]


def test_another_session_that_only_uses_the_same_id_is_left_alone(api):
    for name in ("a", "b"):
        api.post("/sessions", {"name": name})
        event = {"event_id": "1", "event_type": "USER_MSG", "payload": {"text": "Hello"}}
        api.post(f"/sessions/{name}/events", {"events": [event]})

    answer = api.post("/redactions", {"events": [{"session": "a", "seq": 1}]})

    assert answer["events"] == [{"session": "a", "seq": 1}]
    assert api.get("/sessions/b/events")["events"][0]["payload"] == {"text": "Hello"}
