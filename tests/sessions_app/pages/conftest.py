import pytest

from tests.support.agents import make_agent
from tests.support.pages import signed_in


@pytest.fixture
def operator(db):
    return signed_in("operator")


@pytest.fixture
def viewer(db):
    return signed_in("viewer")


@pytest.fixture
def agent(db, model):
    return make_agent(model)


@pytest.fixture
def fleet(agent):
    return agent.main_session
