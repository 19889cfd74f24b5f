"""The demo agent's tools. Each docstring is the description that its model reads."""

from harness_site.demo.market import CAPACITIES, offers_at
from harness_site.demo.world import open_world
from sessions_app.values import JsonObject


def get_status() -> JsonObject:
    """The fleet now. Capacities are in tasks a minute, and `clock` is in seconds."""
    with open_world() as world:
        world.start_clock()
        fleet = world.fleet
        fleet.note_reading()
    return {
        "active": fleet.active,
        "percent_of_target": fleet.percent_of_target,
        "pending_tasks": fleet.pending_tasks,
        "capacity": fleet.capacity,
        "target": fleet.target,
        "cost_per_hour": fleet.cost_per_hour,
        "instances": [
            {"id": each.id, "gpu": each.gpu, "state": fleet.state_of(each)} for each in fleet.listed
        ],
        "gpu_capacity": CAPACITIES,
        "clock": world.seconds(fleet.tick),
    }


def list_offers() -> JsonObject:
    """Every machine for rent, by GPU and then cheapest first. Prices are in dollars an hour."""
    with open_world() as world:
        return {"offers": offers_at(world.fleet.tick)}


def diagnose_instance(id: str) -> JsonObject:
    """Check one instance's health."""
    with open_world() as world:
        state = world.fleet.state_of(world.fleet.find(id))
    findings = {
        "running": "It is working through tasks.",
        "loading": "It is loading model weights.",
        "unresponsive": "Its GPU driver has hung.",
    }
    return {"id": id, "finding": findings[state], "needs_restart": state == "unresponsive"}


def launch_instance(offer_id: str) -> JsonObject:
    """Rent an offer. The status lists the instance only from the `clock` given as `listed_at`."""
    with open_world() as world:
        instance = world.fleet.launch(offer_id)
    return {
        "id": instance.id,
        "gpu": instance.gpu,
        "price": instance.price,
        "listed_at": world.seconds(instance.listed_at),
    }


def restart_instance(id: str) -> JsonObject:
    """Restart one instance, which then has to load again."""
    with open_world() as world:
        world.fleet.restart(id)
    return {"restarted": id}


def stop_instances(ids: list[str]) -> JsonObject:
    """Stop instances and give them back to the provider."""
    with open_world() as world:
        world.fleet.stop(ids)
    return {"stopped": ids}
