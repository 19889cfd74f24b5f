import subprocess
import sys
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.conf import settings
from django.db import IntegrityError, connection

from sessions_app.actions.sessions import open_session
from sessions_app.errors import Conflict, Invalid, TooLarge
from sessions_app.log.append import append, locked
from sessions_app.log.event import Draft
from sessions_app.log.files import blobs
from sessions_app.log.payloads import (
    AssistantMsg,
    Image,
    State,
    SystemAction,
    ToolCall,
    ToolResult,
    UserMsg,
)
from sessions_app.log.read import get_event, read_events, rows_of
from sessions_app.log.verify import first_fault
from sessions_app.messages import Thinking
from sessions_app.models import BlobReference, EventRow

KEY = "sk-" + "a1B2" * 12
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


def texts(count):
    return [UserMsg(text=f"Message {number}") for number in range(count)]


def test_each_session_counts_its_own_events_from_one(session):
    other = open_session("other")
    append(session, *texts(2))
    append(other, *texts(1))
    append(session, *texts(1))

    assert [event.seq for event in read_events(session)] == [1, 2, 3]
    assert [event.seq for event in read_events(other)] == [1]


def test_an_event_reads_back_as_it_was_acknowledged(session):
    [event] = append(session, Draft(UserMsg(text="Hi"), run_id="r", retry_count=2), actor="user:a")

    assert get_event(session, 1) == event
    assert (event.stored, event.version, event.origin) == ('{"text":"Hi"}', 1, "live")
    assert event.tokens > 0


def test_timestamps_advance_even_when_the_clock_goes_back(session, monkeypatch):
    [first] = append(session, *texts(1))
    monkeypatch.setattr(time, "time_ns", lambda: first.timestamp - 10**12)

    later = append(session, *texts(2))

    assert [event.timestamp - first.timestamp for event in later] == [1, 2]


def test_an_event_inherits_the_correlation_id_of_its_cause(session):
    [cause] = append(session, Draft(UserMsg(text="Why?"), correlation_id="incident-7"))
    [effect] = append(session, Draft(AssistantMsg(text="Because."), cause=cause))

    assert (effect.caused_by, effect.correlation_id) == (cause.event_id, "incident-7")


def test_the_same_id_again_adds_nothing_whatever_the_order_of_keys(session):
    def action(details):
        return Draft(SystemAction(action="a", details=details), event_id="once")

    first = append(session, action({"x": 1, "y": 2}), action({"x": 1, "y": 2}))
    again = append(session, action({"y": 2, "x": 1}))

    assert first == again * 2
    assert session.last_seq == 1


def test_the_same_id_with_other_content_stores_none_of_the_batch(session):
    append(session, Draft(UserMsg(text="A"), event_id="id"))

    with pytest.raises(Conflict) as refused:
        append(session, UserMsg(text="Fine"), Draft(UserMsg(text="B"), event_id="id"))
    assert refused.value.code == "event_id_in_use"

    assert len(list(read_events(session))) == 1


def test_a_large_batch_reads_back_whichever_fields_its_events_share(session):
    drafts = [Draft(body, correlation_id="same") for body in texts(620)]
    drafts[100] = Draft(State(), run_id="r", cause=drafts[0], retry_count=3, occurred_at=2**62)
    drafts[400] = Draft(UserMsg(text="\0\t\\N 😀"), event_id="a\tb\\")

    acknowledged = append(session, *drafts)

    assert list(read_events(session)) == acknowledged
    assert first_fault(session) is None


def test_a_large_batch_that_is_sent_again_adds_only_what_is_new(session):
    drafts = [Draft(body) for body in texts(600)]
    first = append(session, *drafts[280:290])

    with locked(session):
        again = append(session, *drafts)

    assert again[280:290] == first
    assert session.last_seq == len(list(read_events(session))) == 600
    assert first_fault(session) is None


def test_the_database_refuses_edits_and_deletes(session):
    append(session, *texts(1))

    with pytest.raises(IntegrityError, match="append-only"):
        EventRow.objects.update(payload="{}")
    with pytest.raises(IntegrityError, match="append-only"):
        EventRow.objects.all().delete()


def test_nul_and_half_a_surrogate_pair_are_stored_and_emoji_are_untouched(session):
    details = {"a\0b": {"\ud83d": ["x\udc00y", "\0", "👩‍🚀 😀"]}}

    append(session, SystemAction(action="odd", details=details))

    assert get_event(session, 1).payload["details"] == {"a\0b": {"�": ["x�y", "\0", "👩‍🚀 😀"]}}
    assert first_fault(session) is None


def test_keys_keep_their_order_and_huge_numbers_their_digits(session):
    append(session, ToolCall(call_id="c", name="t", arguments={"z": 10**30, "a": 1}))
    assert f'{{"z":"{10**30}","a":1}}' in get_event(session, 1).stored


def test_a_payload_past_its_limits_is_refused(session):
    nested = {}
    for _ in range(70):
        nested = {"in": nested}
    with pytest.raises(Invalid, match="64 levels"):
        append(session, SystemAction(action="deep", details=nested))
    with pytest.raises(TooLarge, match="16,000,000"):
        append(session, UserMsg(text="word " * 3_200_001))


def test_a_large_payload_moves_to_one_blob_and_leaves_an_excerpt(session):
    result = ToolResult(call_id="c", text="start " + "offer " * 10_000 + "end")

    first, second = append(session, result, result)

    assert len(first.stored) < 17_000
    assert first.body.text.startswith("start")
    assert first.body.text.endswith("end")
    assert blobs.whole(first).body == result
    assert first.blob == second.blob
    assert BlobReference.objects.filter(sha256=first.blob["sha256"]).count() == 2


def test_an_image_is_stored_as_a_blob(session):
    image = Image(media_type="image/png", data=b64encode(PNG).decode())

    [event] = append(session, UserMsg(text="Look.", images=(image,)))

    assert event.payload["images"][0].keys() == {"media_type", "sha256"}
    assert blobs.get(event.body.images[0].sha256) == PNG


@pytest.mark.parametrize("data", ["not base64!", b64encode(b"<svg/>").decode(), ""])
def test_what_is_not_an_image_is_refused(session, data):
    with pytest.raises(Invalid, match="image"):
        append(session, UserMsg(text="", images=(Image(media_type="image/png", data=data),)))


def test_credentials_reach_neither_the_row_nor_the_blob(session):
    filler = "filler " * 5_000
    append(
        session,
        ToolResult(call_id="c", text=f"{filler}{KEY} {filler}"),
        ToolCall(call_id="c", name="t", arguments={"password": "hunter2hunter2", "max_tokens": 5}),
    )

    files = [path for path in (settings.HARNESS_HOME / "blobs").rglob("*") if path.is_file()]
    assert [KEY in path.read_text() for path in files] == [False]
    arguments = get_event(session, 2).body.arguments
    assert arguments["password"].startswith("[masked")
    assert arguments["max_tokens"] == 5


def test_masking_leaves_a_signature_alone(session):
    thinking = Thinking(text="Hm.", source="thinking", sealed={"signature": KEY})
    [event] = append(session, AssistantMsg(text="Yes.", thinking=(thinking,)))
    assert event.body.thinking == (thinking,)


WRITER = """
import sys, django
from django.conf import settings
settings.DATABASES["default"]["NAME"] = sys.argv[1]
django.setup()
from sessions_app.log.append import append
from sessions_app.log.payloads import UserMsg
from sessions_app.models import Session
session = Session.objects.get(name="notes")
print("ready", flush=True)
sys.stdin.readline()
for number in range(100):
    append(session, UserMsg(text=f"{sys.argv[2]} {number}"))
"""


@pytest.mark.slow
def test_four_processes_append_to_one_session_without_a_gap(session):
    def writer(name):
        return subprocess.Popen(
            [sys.executable, "-c", WRITER, str(connection.settings_dict["NAME"]), name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    writers = [writer(name) for name in "abcd"]
    assert [each.stdout.readline() for each in writers] == ["ready\n"] * 4
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each: each.communicate("go\n"), writers))

    assert [each.returncode for each in writers] == [0] * 4
    log = list(read_events(session))
    assert [event.seq for event in log] == list(range(1, 401))
    assert len({event.body.text for event in log}) == 400
    assert first_fault(session) is None


@pytest.mark.parametrize(
    ("where", "index"),
    [
        ({"slot": "checkpoint", "seq__lte": 9}, "event_checkpoint"),
        ({"slot": "redaction"}, "event_redaction"),
        ({"slot__isnull": False, "seq__gt": 9}, "event_slot"),
        ({"run_id": "r", "seq__gt": 9}, "event_run"),
    ],
)
def test_rare_events_are_found_without_reading_the_rest(session, where, index):
    append(session, *texts(2000))
    if connection.vendor == "postgresql":
        connection.cursor().execute("ANALYZE event")

    plan = rows_of(session).filter(**where).order_by("seq")[:10].explain()

    assert index in plan or (connection.vendor == "postgresql" and "event_slot" in plan)


@pytest.mark.skipif(connection.vendor != "sqlite", reason="Only SQLite has this statement.")
def test_the_database_refuses_to_replace_an_event(session):
    append(session, *texts(1))

    with pytest.raises(IntegrityError, match="append-only"), connection.cursor() as cursor:
        cursor.execute("INSERT OR REPLACE INTO event SELECT * FROM event")
