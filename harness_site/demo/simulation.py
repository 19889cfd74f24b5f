"""The simulated fleet: its instances, the demand on it, and its mishaps. No clock, no storage."""

from math import sin
from random import Random
from typing import Literal, Self

from pydantic import BaseModel

from harness_site.demo.market import CAPACITIES, USUAL_PRICES, offers_at
from sessions_app.errors import Conflict, NotFound

LISTING_TICKS = 9
"""A new instance is missing from the status for so long: only the agent's history shows it."""
LOADING_TICKS = 18
DEMAND_TICKS = 14
SPIKE_TICKS = 60
SPIKE_SIZE = 80
MAX_INSTANCES = 40
INCIDENT_TASKS = 59
INCIDENT_READINGS = 3


class Instance(BaseModel):
    id: str
    gpu: str
    price: float
    listed_at: int = 0
    ready_at: int = 0
    stuck: bool = False

    @property
    def capacity(self) -> int:
        return CAPACITIES[self.gpu]


class Fleet(BaseModel):
    tick: int = 0
    instances: list[Instance] = []
    launched: int = 0
    queue: float = 12
    spike_until: int = 0
    active: bool = True
    """Whether the dispatcher is handing tasks out. It says nothing of how many are waiting."""
    inactive_readings: int = 0
    """The incident lasts for readings, not for a time, so that a slow agent cannot miss it."""

    @classmethod
    def opening(cls) -> Self:
        """The fleet as the demo starts: at 97% of the target, with three instances loading."""
        fleet = cls()
        for gpu in ("H100", "A100", "A100", "L40S", "A10"):
            fleet._add(gpu, USUAL_PRICES[gpu])
        for ready_at in (8, 12, 17):
            fleet._add("L4", USUAL_PRICES["L4"]).ready_at = ready_at
        return fleet

    @property
    def target(self) -> int:
        """The demand: two waves of unrelated lengths, so that it never quite repeats."""
        step = self.tick // DEMAND_TICKS
        usual = 130 + 25 * sin(step * 0.8) + 8 * sin(step * 2.1) if step else 100
        return 5 * round(usual / 5) + (SPIKE_SIZE if self.is_spiking else 0)

    @property
    def is_spiking(self) -> bool:
        return self.tick < self.spike_until

    @property
    def listed(self) -> list[Instance]:
        return [each for each in self.instances if each.listed_at <= self.tick]

    @property
    def running(self) -> list[Instance]:
        return [each for each in self.instances if self.state_of(each) == "running"]

    @property
    def capacity(self) -> int:
        return sum(each.capacity for each in self.running)

    @property
    def percent_of_target(self) -> int:
        return round(100 * self.capacity / self.target)

    @property
    def pending_tasks(self) -> int:
        return round(self.queue)

    @property
    def cost_per_hour(self) -> float:
        return round(sum(each.price for each in self.instances), 2)

    def state_of(self, instance: Instance) -> Literal["loading", "running", "unresponsive"]:
        if instance.stuck:
            return "unresponsive"
        return "loading" if self.tick < instance.ready_at else "running"

    def find(self, instance_id: str) -> Instance:
        for instance in self.instances:
            if instance.id == instance_id:
                return instance
        raise NotFound(f"There is no instance {instance_id[:40]!r}.")

    def advance(self, ticks: int) -> None:
        for _ in range(ticks):
            self.tick += 1
            if self.active:
                arrived = self.target / 60 * Random(self.tick).uniform(0, 2)
                # The fleet works flat out only when many tasks wait, and those give up in time.
                done = self.capacity / 60 * min(1, self.queue / 12)
                self.queue = max(0, (self.queue + arrived - done) * 0.99)

    def launch(self, offer_id: str) -> Instance:
        offer = next((each for each in offers_at(self.tick) if each.offer_id == offer_id), None)
        if offer is None:
            raise NotFound(f"There is no offer {offer_id[:40]!r}.")
        if len(self.instances) >= MAX_INSTANCES:
            raise Conflict(
                f"The provider's quota is {MAX_INSTANCES} instances.", code="instance_quota"
            )
        instance = self._add(offer.gpu, offer.price)
        instance.listed_at = self.tick + LISTING_TICKS
        instance.ready_at = self.tick + LOADING_TICKS
        return instance

    def stop(self, instance_ids: list[str]) -> None:
        """Stop all of these instances, or none if one is unknown."""
        stopped = [self.find(each) for each in instance_ids]
        self.instances = [each for each in self.instances if each not in stopped]

    def restart(self, instance_id: str) -> None:
        instance = self.find(instance_id)
        instance.stuck, instance.ready_at = False, self.tick + LOADING_TICKS

    def note_reading(self) -> None:
        self.active = self.inactive_readings == 0
        self.inactive_readings = max(0, self.inactive_readings - 1)

    def spike_demand(self) -> None:
        self.spike_until = self.tick + SPIKE_TICKS

    def jam_an_instance(self) -> None:
        if not self.running:
            raise Conflict(
                "No instance is running, so none can get stuck.", code="no_running_instance"
            )
        max(self.running, key=lambda each: each.capacity).stuck = True

    def halt_dispatcher(self) -> None:
        if not self.active:
            raise Conflict("The incident is already under way.", code="incident_under_way")
        self.active, self.inactive_readings = False, INCIDENT_READINGS
        self.queue = INCIDENT_TASKS

    def _add(self, gpu: str, price: float) -> Instance:
        self.launched += 1
        self.instances.append(Instance(id=f"i-{100 + self.launched}", gpu=gpu, price=price))
        return self.instances[-1]
