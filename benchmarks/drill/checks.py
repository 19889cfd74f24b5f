"""Judges a drill: each promise is a function from the evidence to what breaks it. Pure."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]


@dataclass
class Evidence:
    logs: dict[str, list[Json]]
    """Each session's events, as the API serves them at the end."""
    runs: list[Json]
    acknowledged: list[tuple[str, str]]
    """The session and text of each event that a client was told is stored."""
    executions: Counter[str]
    """By ticket, as the tools counted them."""
    streams: dict[str, list[Json]]
    pages: dict[str, list[int]]
    cards: list[Json]
    """The approvals of the gateway's calls, as the API serves them at the end."""
    received: Counter[str]
    """By ticket, the responses in which the gateway's clients saw it."""
    illegal_requests: list[str]
    """Why the model refused what the gateway forwarded."""
    holds: list[str]
    """The session of each hold that is still stored, with its encrypted reply."""
    verify_status: int
    verify_output: str

    def events(self, event_type: str) -> list[Json]:
        return [e for log in self.logs.values() for e in log if e["event_type"] == event_type]

    def payloads(self, event_type: str) -> list[Json]:
        return [event["payload"] for event in self.events(event_type)]


def acknowledged_events(evidence: Evidence) -> Iterator[str]:
    stored = Counter(
        (session, event["payload"]["text"])
        for session, log in evidence.logs.items()
        for event in log
        if event["event_type"] in ("USER_MSG", "FEEDBACK")
    )
    for session, text in evidence.acknowledged:
        if (times := stored[session, text]) != 1:
            yield f"{session} holds {text[:30]!r} {times} times"


def gaps(evidence: Evidence) -> Iterator[str]:
    for session, log in evidence.logs.items():
        if [event["seq"] for event in log] != list(range(1, len(log) + 1)):
            yield f"{session} is not numbered from 1 to {len(log)}"


def repeated_writes(evidence: Evidence) -> Iterator[str]:
    for ticket, times in evidence.executions.items():
        if times > 1:
            yield f"{ticket} was executed {times} times"


def accounts_of_calls(evidence: Evidence) -> Iterator[str]:
    """What the log says of each call is what the tools saw."""
    results = defaultdict(list)
    for result in evidence.payloads("TOOL_RESULT"):
        results[result["call_id"]].append(result)
    started = {start["arguments"].get("ticket") for start in _starts_of_writes(evidence)}
    decisions = evidence.payloads("APPROVAL_DECIDED")
    approved = {each["call_id"] for each in decisions if each["decision"] == "approved"}

    for ticket in evidence.executions.keys() - started:
        yield f"{ticket} was executed, but never logged as started"
    for call in evidence.payloads("TOOL_CALL"):
        if len(answers := results[call["call_id"]]) != 1:
            yield f"{call['call_id']} has {len(answers)} results"
        elif ticket := call.get("arguments", {}).get("ticket"):
            executed, [result] = ticket in evidence.executions, answers
            if result.get("outcome") != "unknown" and executed == result.get("is_error", False):
                yield f"{ticket} was {'' if executed else 'not '}executed: {result['text']}"
            if executed and call["name"] == "destroy" and call["call_id"] not in approved:
                yield f"{ticket} was executed without approval"


def _starts_of_writes(evidence: Evidence) -> list[Json]:
    return [start for start in evidence.payloads("TOOL_STARTED") if start["effect"] != "read"]


def stuck_runs(evidence: Evidence) -> Iterator[str]:
    """Every run ends once, and only a model that hung is a reason to fail."""
    endings = defaultdict(list)
    for event in evidence.events("RUN_ENDED"):
        endings[event["run_id"]].append(event["payload"]["status"])
    for run in evidence.runs:
        expected = [] if run["status"] == "skipped" else [run["status"]]
        if endings[run["id"]] != expected:
            yield f"{run['id']} is {run['status']}, with the endings {endings[run['id']]}"
        elif run["status"] == "failed" and "(timeout)" not in run["error"]:
            yield f"{run['id']} failed: {run['error']}"


def viewers(evidence: Evidence) -> Iterator[str]:
    for session, events in evidence.streams.items():
        if events != evidence.logs[session]:
            yield f"the {len(events)} events streamed from {session} are not its log"
    for session, shown in evidence.pages.items():
        logged = {event["seq"]: event["event_type"] for event in evidence.logs[session]}
        if shown != list(logged):
            missing = [f"{logged[seq]} {seq}" for seq in sorted(logged.keys() - shown)[:10]]
            yield f"the page of {session} draws {len(shown)} of {len(logged)}, without {missing}"


def unapproved_calls(evidence: Evidence) -> Iterator[str]:
    for ticket in evidence.received.keys() - _approvals(evidence).keys():
        yield f"{ticket} reached its client, but was never approved"


def repeated_releases(evidence: Evidence) -> Iterator[str]:
    for ticket, approvals in _approvals(evidence).items():
        if (times := evidence.received[ticket]) > approvals:
            yield f"{ticket} reached its client {times} times, on {approvals} approvals"


def _approvals(evidence: Evidence) -> Counter[str]:
    approved = (card for card in evidence.cards if card["status"] == "approved")
    return Counter(card["arguments"]["ticket"] for card in approved)


def forwarded_requests(evidence: Evidence) -> Iterator[str]:
    for reason in evidence.illegal_requests:
        yield f"the model refused a request: {reason}"


def holds_left(evidence: Evidence) -> Iterator[str]:
    for session in evidence.holds:
        yield f"{session} still has a hold"


def verification(evidence: Evidence) -> Iterator[str]:
    if evidence.verify_status != 0:
        yield evidence.verify_output


PROMISES: dict[str, Callable[[Evidence], Iterator[str]]] = {
    "Acknowledged events lost or doubled": acknowledged_events,
    "Sessions with a gap": gaps,
    "Writes executed twice": repeated_writes,
    "Calls that the log misreports": accounts_of_calls,
    "Runs stuck, or ended wrongly": stuck_runs,
    "Viewers that differ from the log": viewers,
    "Held calls that reached a client unapproved": unapproved_calls,
    "Approvals that released a call twice": repeated_releases,
    "Forwarded requests that a provider would refuse": forwarded_requests,
    "Holds or encrypted replies left behind": holds_left,
    "Complaints from `harness verify`": verification,
}


def breaches(evidence: Evidence) -> dict[str, list[str]]:
    return {promise: list(check(evidence)) for promise, check in PROMISES.items()}
