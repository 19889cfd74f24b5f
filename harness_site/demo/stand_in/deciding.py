"""Chooses the stand-in's next step, and explains it. A run makes at most one kind of change."""

import re
from collections.abc import Iterator
from typing import Any

from harness_site.demo.stand_in.planning import HIGH, LOW, Outlook
from harness_site.demo.stand_in.reading import SeenCall, Situation, has_failed
from harness_site.demo.stand_in.wire import Answer
from harness_site.demo.stand_in.wording import counted, listing, named

PATIENCE_SECONDS = 60
"""How long it leaves a tool alone after a refusal."""
CHANGES = ("launch_instance", "restart_instance", "stop_instances")


def decide(situation: Situation) -> Answer:
    if any(call.name in CHANGES or has_failed(call) for call in situation.calls):
        return _report(situation)
    if situation.status is None:
        text = "I have no status of the demo's fleet to go by, so I am changing nothing."
        return conclude("hold", "There is no status to go by.", text, situation)

    outlook = Outlook(situation.status, situation.unlisted, situation.wishes)
    if outlook.wishes.frozen:
        text = f"{_capacity(outlook)} You told me to make no changes, so I am only watching."
        return conclude("hold", "The operator asked for no changes.", text, situation)
    if not situation.status.active:
        return _misread(situation, outlook)

    for step in _options(situation, outlook):
        if not _was_refused(situation, step.calls[0][0]):
            return step
    reason, explanation = _why_hold(situation, outlook)
    return conclude("hold", reason, f"{_capacity(outlook)} {explanation}", situation)


def conclude(verdict: str, reason: str, text: str, situation: Situation) -> Answer:
    status = situation.status
    evidence = status and [
        f"capacity {status.capacity} of {status.target}",
        f"{counted(status.pending_tasks, 'task')} pending",
    ]
    return _calling(text, "verdict", verdict=verdict, reason=reason, evidence=evidence or [])


def _options(situation: Situation, outlook: Outlook) -> Iterator[Answer]:
    """What is worth doing, most urgent first."""
    cap = outlook.wishes.cap
    if outlook.room < 0 and (ids := [each.id for each in outlook.stoppable[: -outlook.room]]):
        text = f"I have {len(outlook.machines)} instances and your limit is **{cap}**, so I am "
        yield _calling(f"{text}stopping the smallest: {named(ids)}.", "stop_instances", ids=ids)

    stuck = outlook.status.ids("unresponsive")
    if stuck and not _was_refused(situation, "restart_instance"):
        yield from _repair(situation, stuck[0])

    if outlook.percent < LOW and not _was_refused(situation, "launch_instance"):
        if wanted := outlook.to_launch():
            yield from _launch(situation, outlook, *wanted)
        elif small := outlook.to_swap():
            text = (
                f"{_capacity(outlook)} I am at your limit of {cap}, so I am stopping the "
                f"{small.gpu} `{small.id}` to make room for a larger GPU."
            )
            yield _calling(text, "stop_instances", ids=[small.id])

    if outlook.percent > HIGH and (ids := outlook.spare()):
        text = f"{_capacity(outlook)} The target is met without {named(ids)}, so I am stopping "
        yield _calling(text + ("it." if len(ids) == 1 else "them."), "stop_instances", ids=ids)


def _misread(situation: Situation, outlook: Outlook) -> Answer:
    """The mistake that the demo is there to show: it takes `active=false` for no demand."""
    ids = sorted(each.id for each in outlook.stoppable)
    if ids and not (situation.corrected or outlook.wishes.wary):
        text = (
            "The status says `active=false`, so there is no demand. "
            f"I am **stopping all {counted(len(ids), 'instance')}** to save money."
        )
        return _calling(text, "stop_instances", ids=ids)
    text = (
        f"The status still says `active=false`, but **{outlook.status.pending_tasks} tasks** are "
        "pending. I am changing nothing until the flag clears."
    )
    return conclude("hold", "Tasks are pending although active is false.", text, situation)


def _repair(situation: Situation, stuck: str) -> Iterator[Answer]:
    diagnosis = _latest(situation, "diagnose_instance")
    if diagnosis is None or diagnosis.data.get("id") != stuck:
        text = f"`{stuck}` is **unresponsive**. I will diagnose it before I touch it."
        yield _calling(text, "diagnose_instance", id=stuck)
    elif diagnosis.data.get("needs_restart"):
        text = f"{diagnosis.data.get('finding')} I am restarting `{stuck}`."
        yield _calling(text, "restart_instance", id=stuck)


def _launch(situation: Situation, outlook: Outlook, gpu: str, count: int) -> Iterator[Answer]:
    offers, page = _latest(situation, "list_offers"), _latest(situation, "read_event")
    pattern = rf'"offer_id":"([\w-]+)","gpu":"{re.escape(gpu)}","price":([\d.]+),'
    pages = sum(call.name == "read_event" for call in situation.calls)
    if page and pages == 1 and not re.search(pattern, page.result):
        page = None  # Feedback has changed which GPU it wants.
    if offers is None:
        gap = outlook.status.target - outlook.capacity
        text = f"{_capacity(outlook)} That leaves me {gap} tasks a minute short, so I need "
        yield _calling(f"{text}{counted(count, f'{gpu} instance')}.", "list_offers")
    elif page is None and (cut := re.search(r"read_event\(seq=(\d+)\)", offers.result)):
        text = f"I was shown only the two ends of that list, so I am reading its {gpu} offers."
        yield _calling(text, "read_event", seq=int(cut[1]), find=f'"gpu":"{gpu}"')
    else:
        if cheapest := re.findall(pattern, (page or offers).result)[:count]:
            prices = listing(f"`{offer}` at ${float(price):.2f}" for offer, price in cheapest)
            calls = tuple(("launch_instance", {"offer_id": offer}) for offer, _ in cheapest)
            noun = "offer" if count == 1 else "offers"
            yield Answer(f"I am launching the cheapest {gpu} {noun}: {prices} an hour.", calls)


def _report(situation: Situation) -> Answer:
    """Close the run with what its calls came to."""
    changes = [call for call in situation.calls if call.name in CHANGES and not has_failed(call)]
    failed = next(filter(has_failed, situation.calls), None)
    reason = " ".join(_achieved(changes))
    text = reason and f"Done. {reason}"
    if changes and any(heard.kind in ("feedback", "order") for heard in situation.unanswered):
        text = f"I had already acted when your message came. {reason}"
    if failed and situation.corrected and situation.status:
        pending = situation.status.pending_tasks
        text = (
            f"I misread the flag: **{pending} tasks** are pending, so `active=false` cannot mean "
            "that there is no demand. Every instance stays up."
        )
        reason = f"The stop was not allowed, and {pending} tasks are pending."
    elif failed:
        text += f" My call to `{failed.name}` did not go through, so I will leave it for a while."
        reason += f" The call to {failed.name} did not go through."
    return conclude(
        "act" if changes else "hold", reason.replace("`", "").strip(), text.strip(), situation
    )


def _achieved(changes: list[SeenCall]) -> Iterator[str]:
    results = [call.data for call in changes]
    if launched := [result["id"] for result in results if "id" in result]:
        yield f"Launched {named(launched)}, which will take a while to load."
    if restarted := [result["restarted"] for result in results if "restarted" in result]:
        yield f"Restarted {named(restarted)}."
    if any(call.name == "stop_instances" for call in changes):
        yield f"Stopped {named(each for result in results for each in result.get('stopped', ()))}."


def _why_hold(situation: Situation, outlook: Outlook) -> tuple[str, str]:
    """A reason for the verdict, and a sentence for the reader."""
    status, cap = outlook.status, outlook.wishes.cap
    if refused := [tool for tool in CHANGES if _was_refused(situation, tool)]:
        return "A recent call did not go through.", f"I am leaving {named(refused)} alone for now."
    if outlook.unlisted:
        ids = named(each.id for each in outlook.unlisted)
        sentence = f"I have just launched {ids}, so I will **not launch again** for the same gap."
        return "What I launched is not listed yet.", sentence
    if outlook.percent < LOW and outlook.room <= 0:
        return f"At the limit of {cap}.", f"Your limit of {cap} comes first, so I am holding."
    if outlook.percent < LOW:
        return "There is nothing to launch.", "I found no GPU that I may launch, so I am holding."
    if status.ids("loading"):
        return "Enough capacity is on its way.", "I am holding until the loading is done."
    if outlook.percent > HIGH:
        return "No instance is spare.", "There is no instance that I can do without."
    return "Capacity is near the target.", f"{_queue(situation)}, so I am holding."


def _capacity(outlook: Outlook) -> str:
    status = outlook.status
    sentence = f"Capacity is **{status.percent_of_target}%** of target"
    if loading := len(status.ids("loading")) + len(outlook.unlisted):
        return f"{sentence}, and {outlook.percent}% with {counted(loading, 'instance')} loading."
    return f"{sentence}."


def _queue(situation: Situation) -> str:
    assert situation.status is not None
    now = situation.status.pending_tasks
    change = now - (situation.earlier or situation.status).pending_tasks
    trend = "steady at" if abs(change) < 3 else "up to" if change > 0 else "down to"
    return f"That is close enough, with the queue {trend} {counted(now, 'task')}"


def _was_refused(situation: Situation, tool: str) -> bool:
    when, status = situation.refused_at.get(tool), situation.status
    return when is not None and status is not None and status.clock - when < PATIENCE_SECONDS


def _latest(situation: Situation, tool: str) -> SeenCall | None:
    return next((call for call in reversed(situation.calls) if call.name == tool), None)


def _calling(text: str, tool: str, **arguments: Any) -> Answer:
    return Answer(text, ((tool, arguments),))
