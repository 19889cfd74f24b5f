"""What a redaction must take from cases and rehearsals, which may quote what it erases."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from agents_app.models import Case, Comparison, Rehearsal
from sessions_app.log.event import Event
from sessions_app.log.read import rows_of
from sessions_app.models import Session

_SETTINGS = ("INSTRUCTIONS", "SETTINGS_CHANGED", "FEEDBACK")


def rehearsed_from(session: Session, seq: int) -> Iterator[tuple[int, int]]:
    """Yield the session's key and `seq` of each event of the trials that could read this event."""
    for comparison in Comparison.objects.filter(source=session, last__gte=seq):
        own = comparison.rehearsal.session
        trials = rows_of(own).filter(run_id__in=list(comparison.trial_ids))
        yield own.pk, comparison.expectation_seq
        yield from trials.values_list("session_id", "seq")


def settings_rehearsed(session: Session, events: Sequence[Event]) -> Iterator[tuple[int, int]]:
    """Yield the starts of an agent's rehearsals, if the events hold its instructions or orders."""
    settings = (e for e in events if e.slot or e.event_type != "FEEDBACK")
    if session.name == session.agent and any(e.event_type in _SETTINGS for e in settings):
        for rehearsal in Rehearsal.objects.filter(agent__name=session.agent):
            yield rehearsal.session_id, 1


def remove_cases_of(session: Session, events: Sequence[Event]) -> None:
    """Delete the cases whose step, or the rest of whose run, is among these events."""
    cases = Case.objects.filter(session=session)
    hit = [case.pk for case in cases if any(case.seq <= e.seq <= case.last for e in events)]
    if hit:
        Case.objects.filter(pk__in=hit).delete()


def remove_cases_that(hold_a_secret: Callable[[Iterable[str]], bool]) -> None:
    cases = Case.objects.all()
    hit = [case.pk for case in cases if hold_a_secret((case.name, case.expect, case.question))]
    Case.objects.filter(pk__in=hit).delete()
