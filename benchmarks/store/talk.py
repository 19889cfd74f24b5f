"""Made-up talk about a fleet of servers: prose with names, numbers, links and the odd secret."""

import json
from collections.abc import Iterator
from itertools import cycle
from random import Random
from typing import NamedTuple

_REGIONS = ("eu-west-1", "eu-central-1", "us-east-2", "ap-southeast-1")
_SERVICES = ("billing", "checkout", "search", "ingest", "reports", "the image resizer")
_QUESTIONS = (
    "Why did {service} slow down at {clock}?",
    "Can we stop {host} tonight, or does {service} still need it?",
    "Please keep at least {count} instances in {region} until the launch is over.",
    "Finance says that we spent ${price} an hour more than planned yesterday.",
    "I think the alert about {service} was noise, but have another look before you close it.",
    "What would it cost to move everything out of {region}?",
    "The customer wrote again, and they're not happy about the delay.",
    "See https://status.example.com/incidents/{number} for what the provider says.",
)
_ANSWERS = (
    "The queue for {service} held {number} tasks at {clock}, which is {count}% above its usual "
    "level for that hour.",
    "I would leave {host} running for now, because it is still loading and has work waiting.",
    "Prices in {region} rose to ${price} an hour, so I moved {count} workers to cheaper machines.",
    "Nothing needs to change: capacity is close to the target and no task has waited long.",
    "There are two likely causes, and the logs do not yet tell them apart.",
    "If the backlog keeps growing at this rate, we will need another {count} instances by morning.",
    "The last deployment of {service} finished without errors, and its health checks all pass.",
    "That matches what we saw last week — a burst of retries after the cache was emptied.",
    "The key point is that a restart would drop the jobs in progress, so I have not done it.",
    "\n\n- **{region}**: {count} running, none failed\n- `{host}`: draining since {clock}\n\n",
    "I'll check again in five minutes and tell you if anything has moved.",
    "Stopping it would save very little, since the hour has already been paid for.",
)
SECRET_EVERY = 200


class Said(NamedTuple):
    role: str
    text: str


class Talk:
    """The same seed gives the same words."""

    def __init__(self, seed: int = 0) -> None:
        self._chance = Random(seed)

    def messages(self) -> Iterator[Said]:
        for role in cycle(("user", "assistant")):
            yield Said(role, self.question() if role == "user" else self.answer())

    def question(self) -> str:
        text = self._sentences(_QUESTIONS, 1, 4)
        if self._chance.randrange(SECRET_EVERY):
            return text
        return f"{text} Use sk-{self._chance.randbytes(24).hex()} for that."

    def answer(self) -> str:
        return self._sentences(_ANSWERS, 2, 10)

    def host(self) -> str:
        return f"i-{self._chance.getrandbits(32):08x}"

    def status(self) -> str:
        """What a tool might answer."""
        chance = self._chance
        instances = [
            {"id": self.host(), "region": chance.choice(_REGIONS), "load": chance.randrange(100)}
            for _ in range(chance.randint(2, 6))
        ]
        return json.dumps({"pending_tasks": chance.randrange(500), "instances": instances})

    def _sentences(self, forms: tuple[str, ...], least: int, most: int) -> str:
        chosen = self._chance.sample(forms, self._chance.randint(least, most))
        return " ".join(map(self._filled, chosen)).strip()

    def _filled(self, form: str) -> str:
        chance = self._chance
        return form.format(
            service=chance.choice(_SERVICES),
            region=chance.choice(_REGIONS),
            host=self.host(),
            clock=f"{chance.randrange(24):02}:{chance.randrange(60):02}",
            count=chance.randint(2, 40),
            number=chance.randint(100, 9999),
            price=f"{chance.uniform(0.1, 9):.2f}",
        )
