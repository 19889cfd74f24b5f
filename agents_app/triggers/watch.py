"""Wake-ups from outside an agent: triggers, and events in other agents' sessions."""

from contextlib import suppress
from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from agents_app.definition.agent import AgentDefinition
from agents_app.definition.rules import EventTrigger
from agents_app.events import Trigger
from agents_app.expressions import Unevaluable, is_true
from agents_app.models import Agent, Run, Watch
from agents_app.oversight.alerts import raise_alert
from agents_app.runs.queue import active_run, new_run, require_runnable
from sessions_app.db.prepared import prepared
from sessions_app.log.append import append, locked
from sessions_app.log.event import BLOB_KEY, Draft, Event, new_id
from sessions_app.log.files import blobs
from sessions_app.log.read import read_events
from sessions_app.models import Job, Session
from sessions_app.work import jobs
from sessions_app.work.consumers import LogConsumer
from sessions_app.work.dispatch import URGENT

MAX_DEPTH = 3
"""How many times in a row one agent's run may wake another's."""
LONGEST_BURST = 10
"""In debounce periods. Past this the run starts, or a steady stream would put it off for ever."""
_NOT_PASSED_ON = ("thinking", BLOB_KEY)


def fire_trigger(agent: Agent, draft: Draft, *, actor: str) -> Event:
    """Log the trigger. A run reads it, with the rest of its burst, once the burst is over."""
    require_runnable(agent)
    session = agent.main_session
    draft.correlation_id = draft.correlation_id or new_id()
    with locked(session):
        before = session.last_seq
        [event] = append(session, draft, actor=actor)
        if event.seq > before:  # Otherwise it is the sender's retry.
            queue_run_for(agent, session, event)
    return event


def queue_run_for(agent: Agent, session: Session, trigger: Event) -> None:
    """Have a run read a logged trigger, once its burst is over. Call under the session's lock."""
    debounce = timedelta(seconds=agent.definition.debounce)
    run = active_run(session) or new_run(agent, session, "trigger", cause=trigger)
    if run.is_pending_retry:
        Run.objects.filter(pk=run.pk).update(trigger="trigger", created_at=timezone.now())
        run.refresh_from_db()
    depth = max(run.depth, trigger.as_a(Trigger).depth)
    Run.objects.filter(pk=run.pk).update(trigger_seq=max(run.trigger_seq, trigger.seq), depth=depth)
    due_at = min(timezone.now() + debounce, run.created_at + debounce * LONGEST_BURST)
    Run.objects.filter(pk=run.pk, trigger="trigger", generation=0).update(due_at=due_at)


def watch_sources(agent: Agent, definition: AgentDefinition) -> None:
    """Start following new sources from their present end, and stop following dropped ones."""
    sources = {trigger.agent for trigger in definition.on}
    whole = {trigger.agent for trigger in definition.on if trigger.sessions == "all"}
    watches = Watch.objects.filter(agent=agent)
    others = Session.objects.filter(agent__in=whole).values("name")
    watches.exclude(source__in=sources).exclude(source__in=others).delete()
    for session in Session.objects.filter(name__in=sources):
        Watch.objects.get_or_create(
            agent=agent, source=session.name, defaults={"seq": session.last_seq}
        )
    watches.filter(source__in=whole, all_since=None).update(all_since=timezone.now())
    watches.exclude(source__in=whole).update(all_since=None)


@prepared
def _watches_behind(source: str, seq: int) -> QuerySet[Watch]:
    return Watch.objects.filter(source=source, seq__lt=seq)


@prepared
def _watches_of_all(agent: str) -> QuerySet[Watch]:
    return Watch.objects.filter(source=agent, all_since__isnull=False)


class TriggerConsumer(LogConsumer):
    """Wakes the agents that watch a session. Each `Watch` row is a cursor, with its own job."""

    kind = "watch"
    queue = URGENT

    def notice(self, session: Session) -> None:
        if session.agent not in ("", session.name) and not session.forked_from_id:
            for main in _watches_of_all(session.agent):
                Watch.objects.get_or_create(
                    agent_id=main.agent_id, source=session.name, defaults={"seq": 0}
                )
        for watch in _watches_behind(session.name, session.last_seq):
            jobs.enqueue(self.kind, watch.pk)

    def consume(self, job: Job) -> None:
        watch = Watch.objects.select_related("agent").filter(pk=job.subject).first()
        if watch is None:
            return
        source, since = Session.objects.get(name=watch.source), None
        wanted = [trigger for trigger in watch.agent.definition.on if trigger.agent == source.agent]
        if source.name != source.agent:
            wanted = [trigger for trigger in wanted if trigger.sessions == "all"]
            since = Watch.objects.get(agent=watch.agent, source=source.agent).all_since
        types = {trigger.event_type for trigger in wanted}
        events = read_events(
            source, watch.seq, source.last_seq, event_type__in=types, origin="live"
        )
        for event in events:
            is_news = since is None or event.timestamp >= since.timestamp() * 1e9
            if is_news and any(_matches(trigger, event) for trigger in wanted):
                _pass_on(watch.agent, source, event)
        Watch.objects.filter(pk=watch.pk).update(seq=source.last_seq)

    def cursor(self, session: Session) -> int | None:
        return min(
            Watch.objects.filter(source=session.name).values_list("seq", flat=True), default=None
        )


def _matches(trigger: EventTrigger, event: Event) -> bool:
    if trigger.event_type != event.event_type:
        return False
    # Payloads leave out their empty fields, so a missing one means "no", not "unknown".
    with suppress(Unevaluable):
        return trigger.when is None or is_true(
            trigger.when, {"payload": blobs.whole(event).payload}
        )
    return False


def trigger_id(source: Session, event: Event) -> str:
    """The id of the trigger that an event causes. It is stable, so a repeated job adds nothing."""
    return f"{trigger_id_prefix(source)}{event.seq}"


def trigger_id_prefix(source: Session) -> str:
    """Begin the id of a trigger from this session.

    An id cannot be redacted, so it names only a main session: another's name may be a user's.
    """
    return f"trigger:{source.name if source.name == source.agent else f'#{source.pk}'}:"


def _pass_on(agent: Agent, source: Session, event: Event) -> None:
    run = Run.objects.filter(pk=event.run_id).first() if event.run_id else None
    depth = (run.depth if run else event.payload.get("depth", 0)) + 1
    if depth > MAX_DEPTH:
        text = f"An event of {source.agent} did not wake {agent.name}: agents are waking in a loop."
        raise_alert(agent, agent.main_session, text, key="trigger-loop")
        return
    payload = {key: value for key, value in event.payload.items() if key not in _NOT_PASSED_ON}
    trigger = Trigger(
        reason=f"{event.event_type} {event.seq}",
        payload=payload,
        source=source.agent,
        session=source.name if source.name != source.agent else "",
        depth=depth,
    )
    draft = Draft(trigger, event_id=trigger_id(source, event), cause=event)
    fire_trigger(agent, draft, actor=f"agent:{source.agent}")
