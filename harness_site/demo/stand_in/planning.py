"""The stand-in's arithmetic: what to launch, and what to stop."""

from dataclasses import dataclass
from math import ceil

from harness_site.demo.stand_in.reading import FleetStatus, Machine
from harness_site.demo.stand_in.wishes import Wishes

LOW, HIGH = 95, 120
"""It holds between these percentages of the target."""
MAX_LAUNCHES = 4
PREFERRED_CAPACITY = 20
"""Modest instances follow the demand more closely than large ones."""


@dataclass(frozen=True)
class Outlook:
    """The fleet as it will be once everything on its way has loaded."""

    status: FleetStatus
    unlisted: list[Machine]
    wishes: Wishes

    @property
    def machines(self) -> list[Machine]:
        return [*self.status.instances, *self.unlisted]

    @property
    def capacity(self) -> int:
        return sum(map(self._size, self.machines))

    @property
    def percent(self) -> int:
        return round(100 * self.capacity / self.status.target)

    @property
    def room(self) -> int:
        """How many more instances the operator allows. It is negative above their limit."""
        cap = self.wishes.cap
        return MAX_LAUNCHES if cap is None else cap - len(self.machines)

    @property
    def stoppable(self) -> list[Machine]:
        """The instances that the operator has not asked to keep, smallest first."""
        free = (each for each in self.status.instances if each.id not in self.wishes.kept)
        return sorted(free, key=self._size)

    @property
    def allowed_gpus(self) -> dict[str, int]:
        """The capacity of each GPU that it may launch, smallest first."""
        sizes = sorted(self.status.gpu_capacity.items(), key=lambda pair: pair[1])
        return {gpu: size for gpu, size in sizes if gpu not in self.wishes.banned}

    def to_launch(self) -> tuple[str, int] | None:
        """A GPU and how many of it: the smallest that closes the gap in the room there is."""
        gap, gpus = self.status.target - self.capacity, self.allowed_gpus
        if gap <= 0 or self.room <= 0 or not gpus:
            return None
        largest = max(gpus, key=gpus.__getitem__)
        count = min(ceil(gap / min(PREFERRED_CAPACITY, gpus[largest])), self.room, MAX_LAUNCHES)
        return next((gpu for gpu, size in gpus.items() if size * count >= gap), largest), count

    def spare(self) -> list[str]:
        """The oldest instances that the target can do without, and never most of the fleet."""
        surplus, chosen = self.capacity - self.status.target, []
        for machine in self.status.instances:
            if machine.id not in self.wishes.kept and self._size(machine) <= surplus:
                surplus -= self._size(machine)
                chosen.append(machine.id)
        return chosen[: len(self.status.instances) // 2]

    def to_swap(self) -> Machine | None:
        """A small instance to replace with a larger one, which is how to grow at the limit."""
        largest = max(self.allowed_gpus.values(), default=0)
        if self.room == 0 and len(self.status.instances) > 1:
            return next((each for each in self.stoppable if self._size(each) < largest), None)
        return None

    def _size(self, machine: Machine) -> int:
        return self.status.gpu_capacity.get(machine.gpu, 0)
