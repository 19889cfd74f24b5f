from datetime import timedelta

from django.utils import timezone

from sessions_app.db.prepared import prepared
from sessions_app.models import Job


def test_a_prepared_query_is_built_once_for_each_shape_and_finds_what_the_orm_finds(db):
    now, built = timezone.now(), []
    for number, kind in enumerate(["a", "b", "100% 'c'", "a"]):
        due_at = now + timedelta(hours=number)
        Job.objects.create(kind=kind, subject=number, due_at=due_at, failures=number)

    def query(kinds, by, failures):
        rows = Job.objects.filter(kind__in=kinds, due_at__lte=by, generation=0)
        return rows.exclude(failures=failures).order_by("-pk")

    find = prepared(lambda *arguments: built.append(1) or query(*arguments))
    later = now + timedelta(hours=3)
    for arguments, count in [
        ((["a"], now, 9), 1),
        ((["a"], later, 9), 2),
        ((["b"], later, 1), 0),
        ((["b", "100% 'c'"], later, 9), 2),
        ((["a", "b"], later, 0), 2),
    ]:
        found = [(job.pk, job.due_at) for job in find(*arguments)]
        assert found == list(query(*arguments).values_list("pk", "due_at"))
        assert len(found) == count
    assert len(built) == 2
