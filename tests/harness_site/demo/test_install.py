"""Starting the demo, again and again, beside whatever else a data folder holds."""

from importlib.resources import files

import pytest

from agents_app.oversight.pausing import pause_agent, resume_agent
from harness_site.demo.install import rest_demo, start_demo
from harness_site.demo.stand_in.server import StandIn
from harness_site.demo.world import demo_folder
from sessions_app.actions.sessions import open_session
from sessions_app.errors import Conflict, NotFound, Refusal
from sessions_app.models import ModelConnection
from tests.support.agents import OPERATOR, apply_text, events, make_agent, skip_ahead, work

SHIPPED = files("harness_site.demo").joinpath("fleet.toml").read_text()


@pytest.fixture
def next_stand_in():
    with StandIn(seconds_per_word=0) as server:
        yield server


def test_a_restart_a_day_later_carries_on_with_the_same_fleet(demo, next_stand_in):
    demo.wait(15)
    before = demo.fleet
    demo.clock.now += 86_400
    skip_ahead(86_400)

    start_demo(next_stand_in)
    assert demo.fleet == before
    demo.wait(10)
    assert demo.troubles() == []
    assert events(demo.session, "SETTINGS_CHANGED") == []


def test_edits_outlast_restarts_and_are_reported(demo, stand_in):
    edited = SHIPPED.replace("max_per_run = 4", "max_per_run = 2")
    apply_text(edited.replace("Explain each", "Never run more than 6 instances.\nExplain each"))

    for _ in range(2):
        assert "Your changes to it were kept: instructions, rules." in start_demo(stand_in)
    assert demo.agent.definition.rules[2].max_per_run == 2
    work()
    assert len(demo.fleet.instances) == 6


def test_a_users_own_fleet_is_neither_replaced_nor_paused(unstarted, stand_in, model):
    own = make_agent(model).definition

    with pytest.raises(Conflict) as refused:
        start_demo(stand_in)
    assert refused.value.code == "name_taken"
    assert rest_demo(stand_in) == []
    assert unstarted.agent.definition == own and not unstarted.agent.paused
    assert ModelConnection.objects.count() == 1


def test_a_session_or_model_with_one_of_the_demos_names_is_left_alone(unstarted, stand_in):
    apply_text('[models.demo-stand-in]\nmodel = "mine"')
    with pytest.raises(Conflict) as refused:
        start_demo(stand_in)
    assert refused.value.code == "name_taken"
    ModelConnection.objects.all().delete()
    open_session("fleet")
    with pytest.raises(Conflict) as refused:
        start_demo(stand_in)
    assert refused.value.code == "name_taken"


def test_without_the_flag_the_agent_rests_until_it_is_resumed(demo, stand_in, next_stand_in):
    stand_in.__exit__()
    rest_demo(next_stand_in)
    demo.wait(15)
    assert len(demo.said()) == 1 and "--demo" in demo.agent.pause_reason

    resume_agent(demo.agent, actor=OPERATOR)
    work()
    assert len(demo.said()) > 1 and demo.troubles() == []


def test_the_flag_ends_that_rest_but_not_a_persons_pause(demo, stand_in):
    rest_demo(stand_in)
    start_demo(stand_in)
    assert not demo.agent.paused

    pause_agent(demo.agent, actor=OPERATOR)
    rest_demo(stand_in)
    assert "It is paused. Resume it from its thread." in start_demo(stand_in)
    assert demo.agent.paused


def test_a_real_model_is_used_only_on_the_start_that_names_it(unstarted, stand_in, model):
    make_agent(model, name="other")
    start_demo(stand_in, "main")
    definition = unstarted.agent.definition
    assert definition.every == 60 and definition.budget.cost_per_day == 2
    work()
    assert "percent_of_target" in model.requests[0]["messages"][1]["content"]

    asked = len(model.requests)
    start_demo(stand_in)
    unstarted.wait(20)
    assert unstarted.agent.definition.every == 5
    assert len(model.requests) == asked and "launch_instance" in unstarted.calls()


def test_a_model_that_cannot_be_used_is_refused_at_the_start(unstarted, stand_in):
    with pytest.raises(NotFound, match="no model 'main'"):
        start_demo(stand_in, "main")
    apply_text('[models.main]\nmodel = "m"\napi_key_env = "DEMO_TEST_UNSET_KEY"')
    with pytest.raises(Refusal, match="DEMO_TEST_UNSET_KEY"):
        start_demo(stand_in, "main")


def test_a_damaged_fleet_file_starts_the_simulation_afresh(demo, stand_in, caplog):
    (demo_folder() / "world.json").write_text("{")
    start_demo(stand_in)
    assert demo.fleet.percent_of_target == 97 and "starts afresh" in caplog.text


def test_there_is_one_sample_with_a_signal_and_a_finding(demo, stand_in, api):
    start_demo(stand_in)

    [sample] = api.get("/sessions", min_attention=1)["sessions"]

    assert (sample["reason"], sample["is_history"]) == ("A finding, a tool failed", True)
    assert "made-up" in sample["title"]
    assert len(api.get("/findings")["findings"]) == 1
