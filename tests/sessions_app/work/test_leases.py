"""Only a worker that has died counts towards setting its work aside."""

from contextlib import ExitStack
from datetime import timedelta

import pytest
from django.utils import timezone

from sessions_app.models import Job
from sessions_app.work.leases import MAX_CRASHES, Lease, _take, claim, revoke_all
from tests.support.faults import fail_once


@pytest.fixture
def job(db):
    return Job.objects.create(kind="any", subject="any")


def lapse():
    revoke_all(Job.objects.all())


def test_workers_that_die_in_a_row_have_the_work_set_aside(job):
    for _ in range(MAX_CRASHES):
        _take(Job.objects.all(), job.pk, {})
        lapse()

    with claim(Job.objects.all(), job.pk) as lease:
        assert lease.keeps_crashing


@pytest.mark.parametrize("is_taken_over", [False, True])
def test_a_worker_that_outlives_its_lease_did_not_crash(job, is_taken_over):
    for _ in range(MAX_CRASHES):
        with claim(Job.objects.all(), job.pk) as slow:
            lapse()
            if is_taken_over:
                other = _take(Job.objects.all(), job.pk, {})
            slow.check()
        if is_taken_over:
            other.check()
            Job.objects.update(lease_until=None)

    with claim(Job.objects.all(), job.pk) as lease:
        assert lease.row.crashes == 0


def test_workers_of_this_process_that_are_too_slow_to_report_did_not_crash(job):
    with ExitStack() as starved:
        for _ in range(MAX_CRASHES + 1):
            lease = starved.enter_context(claim(Job.objects.all(), job.pk))
            lapse()

        assert (lease.row.generation, lease.row.crashes) == (MAX_CRASHES + 1, 0)


def test_a_renewal_lasts_a_whole_lease_from_the_time_of_its_write(job, monkeypatch, settings):
    with claim(Job.objects.all(), job.pk) as lease, monkeypatch.context() as patching:
        asked_at = timezone.now() - timedelta(hours=1)
        patching.setattr(timezone, "now", lambda: asked_at)
        assert lease.renew()

    left = Job.objects.get().lease_until - timezone.now()
    assert 0 < left.total_seconds() <= settings.HARNESS_LEASE_SECONDS


def test_renewals_go_on_after_any_failure(job, monkeypatch, settings):
    settings.HARNESS_LEASE_SECONDS = 0.2
    renewed = fail_once(monkeypatch, Lease, "renew")
    with claim(Job.objects.all(), job.pk):
        assert renewed.wait(30)
