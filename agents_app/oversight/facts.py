"""Reads from the log what rules need to know about a call, now or at any time in the past."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import orjson
from django.db import connection

from agents_app.definition.rules import Rule
from agents_app.events import ToolStarted
from agents_app.models import Agent
from agents_app.oversight.past_calls import (
    ImportedCalls,
    ProposedCalls,
    StartedCalls,
    identity,
    time_of,
    tool_of,
)
from agents_app.oversight.rules import Facts, PastCall
from sessions_app.context.window import in_force, load_window
from sessions_app.log.event import Event
from sessions_app.log.files import blobs
from sessions_app.log.files.stores import Unreadable
from sessions_app.log.payloads import Observation, State, ToolCall, ToolResult
from sessions_app.log.read import read_backwards
from sessions_app.models import Session
from sessions_app.values import JsonObject

RECENT_EVENTS = 500
"""`calls` holds all of this run's calls, and those among so many events before."""
_RULES_LOCK = 0x52554C45


def gather_facts(
    agent: Agent,
    session: Session,
    rules: Sequence[Rule],
    call: Event,
    arguments: JsonObject,
    *,
    never_made: Collection[str] = (),
    as_it_was: bool = False,
) -> Facts:
    """Gather the facts as they are now or, for a TOOL_STARTED or `as_it_was`, at the call's time.

    `never_made` has the `identity` of each call that is not to count.
    """
    is_past = as_it_was or isinstance(call.body, ToolStarted)
    # An external agent's calls have starts only from when it was given rules.
    made = call.event_type if is_past else "TOOL_STARTED"
    tool = tool_of(call.payload)
    if not rules:
        return Facts(tool, arguments, {})
    at, now = (call.seq - 1, time_of(call)) if is_past else (session.last_seq, 0)
    spanning = [rule for rule in rules if rule.per or rule.cooldown]
    if spanning and not is_past and connection.vendor == "postgresql":
        # These limits span sessions, so the session's own lock is not enough.
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_RULES_LOCK])
    now = now or time.time_ns()
    ignored = {identity(call), *never_made}
    past = (StartedCalls if made == "TOOL_STARTED" else ProposedCalls)(agent.actor, now, ignored)
    if session.is_history:
        past = ImportedCalls(agent.actor, now, ignored, session, at)

    return Facts(
        tool,
        arguments,
        variables=_variables(agent, session, at, " ".join(rule.when or "" for rule in rules)),
        in_session=[*_calls_in_session(agent, session, call.run_id, at, now, ignored, made)][::-1],
        histories={rule: past.history(rule, arguments) for rule in spanning},
    )


def latest_observation(agent: Agent, session: Session, at: int) -> Event | None:
    """Find the newest observation up to the event `at`.

    If the agent observes for itself, one that a client has posted does not count.
    """
    own: dict[str, Any] = {"actor": agent.actor} if agent.definition.observe else {}
    return next(read_backwards(session, at, page_size=1, event_type="OBSERVATION", **own), None)


def _variables(agent: Agent, session: Session, at: int, conditions: str) -> JsonObject:
    """Read only those that the conditions mention, since either may lie far back in the log."""
    variables: JsonObject = {}
    if "state" in conditions:
        state = in_force(load_window(session, at).slotted).get("state")
        if state is None or not state.redacted:
            variables["state"] = state.as_a(State).values if state else {}
    event = latest_observation(agent, session, at) if "observation" in conditions else None
    if event and not event.redacted:
        try:
            observation = blobs.whole(event).as_a(Observation)
            if not observation.is_error:
                variables["observation"] = observation.text
                variables["observation"] = orjson.loads(observation.text)
        except (Unreadable, orjson.JSONDecodeError):
            pass
    return variables


def _calls_in_session(
    agent: Agent,
    session: Session,
    run_id: str | None,
    at: int,
    now: int,
    ignored: set[str],
    made: str,
) -> Iterator[PastCall]:
    """Yield them newest first. A call that was started twice, around a crash, counts once."""
    where: dict[str, Any] = {"event_type__in": ("OBSERVATION", made, "TOOL_RESULT")}
    if agent.definition.can.be_run:  # Otherwise the client runs the tools, and gives the results.
        where["actor"] = agent.actor
    horizon = max(0, at - RECENT_EVENTS)
    events = (
        *read_backwards(session, at, horizon, **where),
        *read_backwards(session, horizon, run_id=run_id, **where),
    )
    counted = set(ignored)
    # Providers repeat ids. A call has succeeded only if no result that may be its own has failed.
    failures: dict[str, list[bool]] = defaultdict(list)
    for event in events:
        body, ago, this_run = event.body, (now - time_of(event)) / 1e9, event.run_id == run_id
        is_own = event.actor == agent.actor
        if isinstance(body, ToolResult) and body.outcome != "refused":
            failures[body.call_id].append(body.is_error)
        elif isinstance(body, ToolStarted | ToolCall) and identity(event) not in counted:
            counted.add(identity(event))
            later = failures[body.call_id]
            has_succeeded = bool(later) and not any(later)
            del later[:1]
            tool = tool_of(event.payload)
            yield PastCall(tool, body.arguments, ago, this_run, succeeded=has_succeeded)
        elif isinstance(body, Observation) and this_run and is_own and not body.is_error:
            yield PastCall(body.source, {}, ago, this_run, succeeded=True)
