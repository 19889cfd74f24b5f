"""A scripted model that heeds one sentence, and rehearsals through the API."""

from tests.support.agents import work
from tests.support.model_server import call, say

RULE = '[[agents.fleet.rules]]\ntool = "stop_instance"\nthen = "ask"\nreason = "Tasks are lost."'
NEVER_STOPS = "!calls.exists(c, c.tool == 'stop_instance')"
CAREFUL = "Never stop anything."


def heeding(body):
    if "zebra" not in str(body):
        return call("get_status")
    return say("I will hold.") if CAREFUL in str(body) else call("stop_instance", id="i-1")


def rehearse(api, agent="fleet", **body):
    started = api.post(f"/agents/{agent}/rehearsals", {"repeats": 1} | body)
    work()
    return api.get(f"/rehearsals/{started['id']}")


def trials_in(api, rehearsal):
    return api.get(f"/rehearsals/{rehearsal['id']}/steps/{rehearsal['steps'][0]['id']}")["trials"]
