import pytest

from agents_app.models import Run
from agents_app.pages.status import status_of
from tests.support.agents import make_agent, run
from tests.support.model_server import fail


@pytest.mark.usefixtures("db")
def test_while_a_retry_waits_the_failure_and_the_time_of_the_retry_are_shown(model):
    agent = make_agent(model, model_extra="retries = 0")
    model.script(fail(503, "Down."))
    run(agent, "Scale up.")

    status = status_of(agent, agent.main_session)

    assert (status.state, status.trouble.endswith("Down.")) == ("Last run failed", True)
    assert status.next_run_at == Run.objects.get(trigger="retry").due_at
