import pytest

from agents_app.oversight.approvals import pending
from tests.support.agents import make_agent, run
from tests.support.model_server import call, calls
from tests.support.pages import signed_in

RULE = """
[[agents.fleet.rules]]
tool = "stop_instance"
when = "observation.pending_tasks > 0"
then = "ask"
reason = "Work is still queued."
"""


@pytest.fixture
def admin(db):
    return signed_in("admin")


@pytest.fixture
def operator(db):
    return signed_in("operator")


@pytest.fixture
def viewer(db):
    return signed_in("viewer")


@pytest.fixture
def fleet_with(db, model, tools):
    """Make the agent with its tools and rule, and these further settings."""
    tools.answers["/status"] = {"pending_tasks": 59}
    return lambda extra="": make_agent(model, f'observe = "get_status"\n{extra}{tools.fleet}{RULE}')


@pytest.fixture
def agent(fleet_with):
    return fleet_with()


@pytest.fixture
def ask(agent, model):
    """Have the agent ask to stop these instances, and return the requests."""

    def ask(*ids, session=None, **options):
        model.script(calls(*(call("stop_instance", id=each) for each in ids), **options))
        return list(pending().filter(run=run(agent, session=session)))

    return ask
