"""What else holds an erased event's words: rows beside the log, and the free space of files."""

from collections.abc import Sequence

from django.db import connection
from django.db.models import CharField, Value
from django.db.models.functions import Cast, Concat

from agents_app.events import Trigger
from agents_app.gateway.holds import drop_hold
from agents_app.models import Agent, Alert, HeldRequest, OutgoingText, Run
from agents_app.rehearsal.erasure import remove_cases_of
from memory_app.models import Cursor
from memory_app.retrieval.words import word_index
from sessions_app.actions.sessions import as_title
from sessions_app.log.erasure import purge
from sessions_app.log.event import Event
from sessions_app.log.payloads import RunEnded, UserMsg
from sessions_app.log.registry import REDACTED
from sessions_app.models import AnsweredRequest, Job, Session
from sessions_app.review.consumer import forget_stats
from sessions_app.search.global_index import global_index
from sessions_app.search.indexing import history_index
from sessions_app.values import dumps

MAX_BYTES_TO_REWRITE = 1_000_000_000
"""Writers wait while SQLite rewrites its file, and give up after a minute."""


def clear_rows(session: Session, events: Sequence[Event]) -> None:
    """Clear the events' words from titles, errors and alerts. Pass them as they were before."""
    # A title is the start of the first message, which an import puts after a label of its own.
    title = Session.objects.values_list("title", flat=True).get(pk=session.pk)
    opening = title.rpartition(" · ")[2].removesuffix("…")
    messages = (event.body.text for event in events if isinstance(event.body, UserMsg))
    is_from_a_webhook = any(isinstance(e.body, Trigger) and e.body.reason == title for e in events)
    if is_from_a_webhook or (
        opening
        and any(opening in " ".join(text.split()) or opening in as_title(text) for text in messages)
    ):
        Session.objects.filter(pk=session.pk).update(title="")

    for event in events:
        if isinstance(event.body, RunEnded) and event.body.error:
            Run.objects.filter(pk=event.run_id, session=session).update(error=REDACTED)
            cause = event.body.error[:200].replace("\0", "")
            halted = Agent.objects.filter(name=session.agent, pause_reason__contains=cause)
            halted.update(pause_reason=REDACTED)

    # The key is a digest of the words. Without it, the same trouble opens an alert that says them.
    alerts = Alert.objects.filter(session=session, seq__in=[event.seq for event in events])
    alerts.update(key=Concat(Value(REDACTED), Cast("pk", CharField())))
    if any(event.event_type == "TOOL_CALL" for event in events):
        Run.objects.filter(session=session, finished_at=None).update(encrypted_arguments="")
    # A held reply is kept whole beside the log.
    newest = max((event.seq for event in events), default=0)
    for held in HeldRequest.objects.filter(session=session, request_seq__lte=newest):
        drop_hold(held, "Its reply was redacted.")
    OutgoingText.objects.filter(agent__name=session.agent).delete()  # Any may quote these.
    remove_cases_of(session, events)
    Cursor.objects.filter(session=session).update(complaint="")
    forget_stats(session)
    Job.objects.filter(subject=str(session.pk)).exclude(last_error="").update(last_error=REDACTED)


def clear_answers() -> None:
    """Erase the answers kept for retries, which may quote anything. Their keys still work."""
    detail = "This was done already. A redaction has since erased the answer."
    body = dumps({"detail": detail, "code": "answer_redacted"})
    AnsweredRequest.objects.exclude(status=None).update(body=body)


def clear_files() -> None:
    """Clear erased words from blobs, segments, and what SQLite's files keep of deleted rows."""
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            for index in (history_index(), global_index(), word_index()):
                # FTS5 deletes by writing the terms once more. Only a merge drops them.
                cursor.execute(f"INSERT INTO {index.table} ({index.table}) VALUES ('optimize')")
            cursor.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
            # `secure_delete` misses the image that a row leaves when it moves to another page.
            if cursor.fetchone()[0] <= MAX_BYTES_TO_REWRITE:
                cursor.execute("VACUUM")
    purge()
