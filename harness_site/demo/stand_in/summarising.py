"""The stand-in's summaries, which carry the operator's wishes from each one to the next."""

import re
from collections import Counter

from harness_site.demo.stand_in.reading import (
    OPERATOR_SAID,
    hear,
    heed_summary,
    object_in,
    status_in,
)
from harness_site.demo.stand_in.talking import describe
from harness_site.demo.stand_in.wire import ChatRequest
from harness_site.demo.stand_in.wishes import Wishes, heed
from harness_site.demo.stand_in.wording import counted, listing
from sessions_app.context.summariser import PROMPT

MAX_IDS = 8


def is_summary_request(request: ChatRequest) -> bool:
    return request.system.startswith(PROMPT.splitlines()[0])


def summarise(source: str) -> str:
    previous, *lines = re.split(r"^\[\d+\] ", source.removesuffix("Write the summary."), flags=re.M)
    heard = [hear(line.strip()) for line in lines if not line.startswith(("Agent", "Tool "))]
    results = [object_in(line.removeprefix("Tool result: ")) for line in lines]
    statuses = [s for each in heard if each.kind == "observation" and (s := status_in(each.text))]

    wishes = heed_summary(Wishes(), previous)
    for each in heard:
        if each.kind in ("feedback", "decision", "chat"):
            wishes = heed(wishes, each.text.removeprefix("User: "))
    asked = "; ".join(wishes.phrases())

    bullets = [
        f"{OPERATOR_SAID} {asked}." if asked else "No feedback from the operator limits me.",
        _verdicts(lines, previous),
        _did("launched", [each["id"] for each in results if "listed_at" in each]),
        _did("stopped", [one for each in results for one in each.get("stopped", ())]),
        _did("restarted", [each["restarted"] for each in results if "restarted" in each]),
    ]
    if denials := sum(line.startswith("Your operator denied") for line in lines):
        bullets.append(f"The operator denied {counted(denials, 'request')}.")
    if statuses:
        targets = [status.target for status in statuses]
        bullets.append(f"The target ranged from {min(targets)} to {max(targets)} tasks a minute.")
        bullets.append(f"Where this summary ends: {describe(statuses[-1])}")
    return "\n".join(f"- {bullet}" for bullet in bullets)


def _verdicts(lines: list[str], previous: str) -> str:
    calls = (line.removeprefix("Agent calls verdict ") for line in lines)
    verdicts = Counter(object_in(call).get("verdict") for call in calls)
    before = re.search(r"So far I have held in (\d{1,9}) runs? and acted in (\d{1,9})", previous)
    held, acted = map(int, before.groups()) if before else (0, 0)
    held, acted = held + verdicts["hold"], acted + verdicts["act"]
    return f"So far I have held in {counted(held, 'run')} and acted in {acted}."


def _did(verb: str, ids: list[str]) -> str:
    earlier = [f"{len(ids) - MAX_IDS} more"] if len(ids) > MAX_IDS else []
    return f"In this stretch I {verb} {listing([*ids[-MAX_IDS:], *earlier])}."
