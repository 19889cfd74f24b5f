"""What stands over a run in the thread: its steps, cost, ending and rating. Pure."""

from dataclasses import dataclass, field

from sessions_app.actions.ratings import Rating, RunRated
from sessions_app.log.event import Event
from sessions_app.log.payloads import ModelCall, RunEnded
from sessions_app.log.withheld import Withheld

IN_HEADINGS = ("MODEL_CALL", "RUN_ENDED", "RUN_RATED", "APPROVAL_REQUESTED", "APPROVAL_DECIDED")


@dataclass
class RunHeading:
    first: Event
    calls: list[ModelCall] = field(default_factory=list)
    ended: Event | None = None
    ratings: list[Event] = field(default_factory=list)
    undecided: set[str] = field(default_factory=set)
    """The ids of the requests for a permission that nobody has given or refused yet."""
    version: int = 0
    aside: str = ""
    """What the run is, unless it is on the main line: a sub-agent, a branch or a side call."""

    def add(self, event: Event) -> None:
        """Take in the run's next event of the types `IN_HEADINGS`."""
        self.version = event.seq
        if isinstance(event.body, ModelCall):
            self.calls.append(event.body)
        elif isinstance(event.body, RunRated):
            self.ratings.append(event)
        elif _is_an_ending(event):
            self.ended = event
        elif event.event_type == "APPROVAL_DECIDED":
            self.undecided.discard(str(event.caused_by))
        elif event.payload.get("kind") == "permission":
            self.undecided.add(event.event_id)

    @property
    def seq(self) -> int:
        return self.first.seq

    @property
    def holds(self) -> list[int]:
        """The events that are drawn here, and nowhere else."""
        end = [self.ended] if self.ended and is_drawn_in_heading(self.ended) else []
        return [event.seq for event in (*end, *self.ratings)]

    @property
    def rating(self) -> Rating | None:
        return self.rated.rating

    @property
    def rated(self) -> RunRated:
        return self._latest_rating(by_user=False)

    @property
    def rated_by_user(self) -> RunRated:
        return self._latest_rating(by_user=True)

    def _latest_rating(self, *, by_user: bool) -> RunRated:
        newest_first = (event.as_a(RunRated) for event in reversed(self.ratings))
        return next((each for each in newest_first if each.by_user == by_user), RunRated())

    @property
    def is_ours(self) -> bool:
        """Whether this console runs it, and will therefore log its end."""
        return self.first.origin == "live" and not self.first.actor.startswith("token:")

    @property
    def awaits_approval(self) -> bool:
        return bool(self.undecided) and self.first.origin == "live"

    @property
    def steps(self) -> int:
        return sum(call.is_answered_step for call in self.calls)

    @property
    def tokens(self) -> int:
        answered = (call for call in self.calls if not call.error)
        return sum(c.usage.input + c.usage.output if c.usage else c.estimate for c in answered)

    @property
    def estimated(self) -> bool:
        return any(call.usage is None and not call.error for call in self.calls)

    @property
    def cost(self) -> float:
        return sum(call.cost or 0 for call in self.calls)

    @property
    def milliseconds(self) -> float:
        """The run's duration. A model call is logged as it ends, so an opening one is added."""
        if self.ended is None:
            return 0
        unlogged = self.first.body.latency_ms if isinstance(self.first.body, ModelCall) else 0
        return unlogged + (self.ended.time - self.first.time).total_seconds() * 1000


def is_drawn_in_heading(event: Event) -> bool:
    """Whether its run's heading says all that the event does, so that it needs no row."""
    body = event.body
    is_plain_ending = isinstance(body, RunEnded) and not (body.error or body.verdict or body.flag)
    return (is_plain_ending or isinstance(body, RunRated)) and bool(event.run_id)


def _is_an_ending(event: Event) -> bool:
    """Whether the event ends a run, which even its placeholder tells."""
    if isinstance(event, Withheld):
        return event.event_type == RunEnded.event_type
    return isinstance(event.body, RunEnded)
