"""The GPUs that the simulated provider rents out, at prices that move. Pure."""

from dataclasses import dataclass
from random import Random

CAPACITIES = {"L4": 5, "A10": 12, "L40S": 15, "A100": 20, "H100": 30}
"""In tasks a minute."""
USUAL_PRICES = {"L4": 0.39, "A10": 0.88, "L40S": 1.12, "A100": 1.55, "H100": 2.45}
"""In dollars an hour."""

OFFERS_PER_GPU = 50
TICKS_PER_PRICE = 60
_REGIONS = ("eu-north", "eu-west", "us-east", "us-west", "ap-south")


@dataclass(frozen=True)
class Offer:
    offer_id: str
    gpu: str
    price: float
    region: str
    reliability: float
    cpu_cores: int
    memory_gb: int
    disk_gb: int
    download_mbps: int
    cuda_version: str
    interruptible: bool


def offers_at(tick: int) -> list[Offer]:
    """List the offers by GPU, cheapest first. An id names the same machine at any time."""
    drift = Random(tick // TICKS_PER_PRICE)
    offers = []
    for block, gpu in enumerate(CAPACITIES, start=1):
        numbers = range(block * 1000, block * 1000 + OFFERS_PER_GPU)
        machines = [_offer(number, gpu, drift.uniform(0.92, 1.5)) for number in numbers]
        offers += sorted(machines, key=lambda offer: offer.price)
    return offers


def _offer(number: int, gpu: str, markup: float) -> Offer:
    machine = Random(number)
    return Offer(
        offer_id=f"o-{number}",
        gpu=gpu,
        price=round(USUAL_PRICES[gpu] * markup, 2),
        region=machine.choice(_REGIONS),
        reliability=round(machine.uniform(0.95, 0.999), 3),
        cpu_cores=machine.choice((8, 16, 32, 64)),
        memory_gb=machine.choice((64, 128, 256)),
        disk_gb=machine.randrange(200, 2000, 50),
        download_mbps=machine.randrange(500, 9500, 10),
        cuda_version=machine.choice(("12.4", "12.6", "12.8")),
        interruptible=False,
    )
