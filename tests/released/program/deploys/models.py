from django.db.models import Q

from agents_app.tools.builtin import builtin
from agents_app.tools.tool import Outcome
from sessions_app.archiving.keeping import keeper
from sessions_app.log.read import read_events
from sessions_app.log.registry import Payload, register


@register
class Deployed(Payload):
    event_type = "DEPLOYED"
    postable = frozenset({"service"})
    searchable = True

    service: str

    def note(self):
        return f"{self.service} was deployed."


@keeper
def keep_deploys(session):
    return Q(event_type="DEPLOYED")


@builtin("list_deploys", "List what was deployed.", required=[], transactional=False)
def list_deploys(invocation):
    deploys = read_events(invocation.session, event_type="DEPLOYED")
    return Outcome(", ".join(event.body.service for event in deploys))
