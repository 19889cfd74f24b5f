import pytest
from django.conf import settings
from django.core.management import CommandError, call_command

from harness_site.models import Redaction
from harness_site.redaction import execute
from harness_site.redaction.actions import forget
from memory_app import store
from memory_app.models import Memory
from sessions_app.actions.sessions import fork_session, open_session
from sessions_app.actions.state import update_state
from sessions_app.archiving.archive import Archiver
from sessions_app.context.checkpoints import reset_context
from sessions_app.log.append import append
from sessions_app.log.files import segments
from sessions_app.log.payloads import AssistantMsg, UserMsg
from sessions_app.models import Segment, Session
from tests.support.agents import OPERATOR, Death, events, run, work
from tests.support.leaks import holders_of
from tests.support.memories import eager_agent, extractor_says, keep, stored
from tests.support.model_server import call
from tests.support.pages import markup, signed_in
from tests.support.transfers import CHAT, contents, imported, records, violations

pytestmark = pytest.mark.usefixtures("db")

USER, FACT = "zq7user44x", "zq7fact44x"


def test_a_user_is_forgotten_everywhere_and_nobody_else_is(model, tools, api, capsys):
    agent = eager_agent(model, tools.fleet)
    chat = open_session(f"chat-{USER}", agent="fleet", user=USER)
    other = open_session("other", agent="fleet", user="u2")
    moved = keep(f"Someone lives at {FACT} street.", "agent:fleet", pinned=True)
    extractor_says(model)
    run(agent, "I am someone else.", other)
    store.revise(moved, actor=OPERATOR, scope=f"user:{USER}")
    extractor_says(model, [{"text": f"The user's locker is {FACT}.", "cites": "locker"}])
    run(agent, f"My locker is {FACT}.", chat)
    update_state(chat, {"locker": FACT}, actor=OPERATOR)
    reset_context(chat, actor=OPERATOR)
    model.script(call("raise_alert", text=f"Locker {FACT}"), call("delete_volume", id=FACT))
    run(agent, "Clear out my locker.", chat)
    lesson = keep("Lockers are on the first floor.")
    store.cite(lesson, chat, events(chat, "USER_MSG"))
    Archiver(0, actor=OPERATOR, report=pytest.fail).run()
    assert {"archive", "event", "memory_app_memory"} <= holders_of(FACT)

    call_command("forget", f"user:{USER}", "--dry-run")
    assert capsys.readouterr().out.startswith("This would erase 1 session and")
    call_command("forget", f"user:{USER}", reason=f"{USER} asked for it")
    work()

    assert f"To review:\n  memory {lesson.pk}. It was learnt in" in capsys.readouterr().out
    assert holders_of(FACT) == set()
    assert stored() == [("Lockers are on the first floor.", "shared", "active")]
    assert events(other, "USER_MSG")[0].body.text == "I am someone else."
    assert api.get("/approvals", status="pending")["approvals"] == []
    call_command("verify")

    chat.refresh_from_db()
    assert (chat.user, chat.paused, violations(chat)) == ("", True, [])
    assert all(event.body for event in events(chat))
    admin = signed_in("admin")
    step = events(chat, "MODEL_CALL")[0].seq
    for path in ("/", chat.get_absolute_url(), f"{chat.get_absolute_url()}inspect/{step}/"):
        markup(admin.get(path))
    lines = (each | {"session": "copy"} for each in records(api, chat.name))
    assert contents(imported(api, *lines)) == contents(chat)


def test_the_id_leaves_too_with_forks_and_whatever_arrives_late(api):
    chat = open_session(f"chat-{USER}", user=USER)
    append(chat, *(UserMsg(text=f"I am {USER}") for _ in range(501)))
    fork_session(chat, 2, actor=OPERATOR, name="fork")
    keep("Likes tea.", f"user:{USER}")

    answer = api.post("/forget", {"scope": f"user:{USER}", "reason": f"{USER} asked"})
    append(chat, AssistantMsg(text=f"Goodbye, {USER}"))
    work()

    assert (len(answer["sessions"]), answer["reason"]) == (2, "[redacted] asked")
    # The audit log is never redacted, and its entry for the fork names the session.
    assert (
        holders_of(f"I am {USER}") == holders_of(f"user:{USER}") == holders_of("Goodbye") == set()
    )
    assert {table for table in holders_of(USER) if "sqlite" not in table} == {"event"}
    assert not any(USER in event.stored for each in Session.objects.all() for event in events(each))
    assert open_session(f"chat-{USER}", user=USER).last_seq == 0


def test_running_it_again_finishes_what_a_crash_left(monkeypatch):
    append(open_session("chat", user="zq7user45x"), UserMsg(text=FACT))
    keep(FACT, "user:zq7user45x")

    def die(*arguments, **options):
        raise Death

    with monkeypatch.context() as patch, pytest.raises(Death):
        patch.setattr(execute, "erase_events", die)
        forget("user:zq7user45x", actor=OPERATOR)

    call_command("forget", "user:zq7user45x")

    assert Redaction.objects.get().finished_at
    assert holders_of(FACT) == holders_of("zq7user45x") == set()


def test_a_damaged_archive_does_not_keep_a_user_from_being_forgotten(api):
    chat = imported(api, {"messages": CHAT})
    Session.objects.update(user="u1")
    Archiver(0, actor=OPERATOR, report=pytest.fail).run()
    segment = settings.HARNESS_HOME / "archive" / Segment.objects.get().name
    segment.write_bytes(segment.read_bytes()[:-1])
    segments.load.cache_clear()

    call_command("forget", "user:u1")

    assert (segment.exists(), violations(chat)) == (False, [])
    call_command("verify")


def test_only_an_end_user_can_be_forgotten(capsys):
    keep("For everyone.")
    open_session("nobodys")
    for scope in ("shared", "agent:fleet", "user:", "u1"):
        with pytest.raises(CommandError, match="as user:ID"):
            call_command("forget", scope)

    call_command("forget", "user:stranger")

    assert capsys.readouterr().out == "Nothing is held about that user.\n"
    assert (Memory.objects.count(), Session.objects.get().name) == (1, "nobodys")
