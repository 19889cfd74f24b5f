"""Has a user's earlier conversations read at once, so that a new one opens with their memories."""

from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from memory_app.learning.extraction import cursor_of
from memory_app.models import Cursor
from sessions_app.models import Job, Session
from sessions_app.work import jobs

JOB = "extract-memories"
HURRIED_SESSIONS = 5
OPENING_WAIT = timedelta(seconds=5)
"""A conversation's first step waits this long, at most, for its user's last one to be read."""


def hurry_extraction(user: str, *, apart_from: str) -> None:
    theirs = Session.objects.filter(user=user, forked_from=None, is_history=False).exclude(agent="")
    recent = theirs.exclude(name=apart_from).order_by("-last_timestamp")[:HURRIED_SESSIONS]
    for other in sorted(recent, key=lambda each: each.pk):
        if (cursor := cursor_of(other)).seq < other.last_seq:
            Cursor.objects.filter(pk=cursor.pk).update(hurry_through=other.last_seq)
            jobs.enqueue(JOB, other.pk)


def is_extracting(user: str) -> bool:
    """Tell whether a hurried extraction of the user's is still to come, and has not failed."""
    unread = Cursor.objects.filter(session__user=user, seq__lt=F("hurry_through"))
    subjects = [str(pk) for pk in unread.values_list("session_id", flat=True)]
    due = Job.objects.filter(kind=JOB, subject__in=subjects, due_at__lte=timezone.now())
    return due.filter(failures=0).exists()
