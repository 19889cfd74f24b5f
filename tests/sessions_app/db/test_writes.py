from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from sessions_app.db.prepared import prepared_update
from sessions_app.db.writes import delete, insert, update
from sessions_app.models import Job


def test_a_row_is_written_as_the_orm_would_write_it(db):
    now = timezone.now()
    job, other = (insert(Job(kind="100% 'a'", subject=each, due_at=now)) for each in "12")
    later = now + timedelta(hours=1)

    assert update(Job, {"pk": job.pk, "failures": 0}, due_at=later, is_set_aside=True)
    assert not update(Job, {"pk": job.pk, "failures": 1}, due_at=now)
    delete(other)

    stored = Job.objects.values_list("pk", "kind", "due_at", "is_set_aside")
    assert list(stored) == [(job.pk, "100% 'a'", later, True)]


def test_a_prepared_update_changes_the_rows_that_its_arguments_pick(db):
    for subject, kind in enumerate("aab"):
        Job.objects.create(kind=kind, subject=subject, due_at=timezone.now())
    fail = prepared_update(
        lambda kind, error: (
            Job.objects.filter(kind=kind),
            {"failures": F("failures") + 1, "last_error": error},
        )
    )

    assert [fail("a", "First."), fail("a", "100%"), fail("c", "None.")] == [2, 2, 0]
    stored = Job.objects.order_by("pk").values_list("failures", "last_error")
    assert list(stored) == [(2, "100%"), (2, "100%"), (0, "")]
