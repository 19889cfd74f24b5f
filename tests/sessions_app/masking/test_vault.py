import pytest

from agents_app.models import Agent
from sessions_app.errors import Invalid
from sessions_app.models import ModelConnection
from tests.support.agents import make_agent


def test_a_table_that_would_pass_for_a_stored_secret_is_refused(db, model):
    with pytest.raises(Invalid, match=r"key \$sealed"):
        make_agent(model, model_extra='extra_body = { "$sealed" = "x" }')

    assert not ModelConnection.objects.exists()
    assert not Agent.objects.exists()
