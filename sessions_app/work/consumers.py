"""Log consumers: background work that follows every session's log, off the append path."""

from abc import ABC, abstractmethod

from django.db.models import Q

from sessions_app.models import Job, Session
from sessions_app.work import jobs
from sessions_app.work.dispatch import JOBS


class LogConsumer(ABC):
    """Subclass this, and `register` an instance in the app's `apps.py`."""

    kind: str
    """The kind of its jobs. It is stored, so it must never change."""
    queue = JOBS
    reads = Q()
    """The events that it reads. By default, all."""

    def notice(self, session: Session) -> None:
        """Queue a job for a session that has grown. It runs under the session's lock: be quick."""
        jobs.enqueue(self.kind, session.pk)

    @abstractmethod
    def consume(self, job: Job) -> None:
        """Read past the cursor, and move it. It may run twice, and is retried if it raises."""

    def cursor(self, session: Session) -> int | None:
        """The last `seq` consumed. What it `reads` after that is not archived. None keeps none."""
        return None


CONSUMERS: list[LogConsumer] = []


def register(*consumers: LogConsumer) -> None:
    for consumer in consumers:
        jobs.handler(consumer.kind, queue=consumer.queue)(consumer.consume)
        jobs.follower(consumer.notice)
        CONSUMERS.append(consumer)


def unconsumed(session: Session) -> Q:
    """The session's events that some consumer has yet to read."""
    events = Q()
    for consumer in CONSUMERS:
        if (seq := consumer.cursor(session)) is not None:
            events |= Q(seq__gt=seq) & consumer.reads
    return events
