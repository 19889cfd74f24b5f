import pytest

from agents_app import expressions
from agents_app.definition.rules import Rule
from agents_app.oversight.rules import Facts, PastCall, judge
from agents_app.runs.queue import run_now
from sessions_app.actions.state import update_state
from sessions_app.log.append import append
from sessions_app.log.payloads import Observation
from tests.support.agents import OPERATOR, events, make_agent, run, said, work
from tests.support.api import Api
from tests.support.model_server import call, calls, say

PENDING = "observation.pending_tasks > 0"


def verdict(*rules, ask_by_default="", past=(), **variables):
    facts = Facts("stop_instance", {"id": "i-1"}, variables, past, past)
    return judge([Rule(tool="stop_*", **rule) for rule in rules], facts, ask_by_default)


def test_a_call_that_no_rule_matches_is_allowed():
    assert (
        verdict({"when": PENDING, "then": "deny"}, observation={"pending_tasks": 0}).then == "allow"
    )


def test_the_strictest_match_wins_and_gives_its_reason():
    rules = [{"then": then, "reason": f"Because {then}."} for then in ("allow", "deny", "ask")]
    assert verdict(*rules).reasons == ("Because deny.",)
    assert verdict(rules[0], rules[2]).then == "ask"


def test_only_a_matching_allow_lifts_the_asking_of_a_destructive_tool():
    def allowing(when):
        return verdict({"when": when, "then": "allow"}, ask_by_default="It is destructive.").then

    assert (allowing("args.id == 'i-1'"), allowing("args.id == 'i-2'")) == ("allow", "ask")


@pytest.mark.parametrize("then", ["allow", "ask", "deny"])
@pytest.mark.parametrize(
    ("when", "variables", "cause"),
    [
        (PENDING, {}, "'observation' is not available"),
        (PENDING, {"observation": {}}, "no field 'pending_tasks'"),
        (PENDING, {"observation": {"pending_tasks": None}}, "overload"),
        (PENDING, {"observation": "Bad gateway"}, ""),
        ("observation.count", {"observation": {"count": 3}}, "neither true nor false"),
        ("observation.owner == 'ops'", {"observation": {"owner": "[masked:secret]"}}, "masked"),
        ("'ops' in observation.owners", {"observation": {"owners": ["[masked:secret]"]}}, "masked"),
        ("observation.contains('busy')", {"observation": "key [masked:secret]"}, "masked"),
    ],
)
def test_a_rule_that_cannot_be_evaluated_asks(when, variables, cause, then):
    judgement = verdict({"when": when, "then": then}, **variables)

    assert judgement.then == "ask"
    assert "cannot be evaluated" in judgement.reasons[0]
    assert cause in judgement.reasons[0]


def test_a_rule_that_costs_more_than_its_limit_asks(monkeypatch):
    monkeypatch.setattr(expressions, "MAX_SECONDS", 0.05)
    when = "observation.ids.all(a, observation.ids.all(b, observation.ids.all(c, a + b + c >= 0)))"

    judgement = verdict({"when": when, "then": "allow"}, observation={"ids": list(range(3_000))})

    assert judgement.then == "ask" and "cannot be evaluated" in judgement.reasons[0]


def test_a_masked_field_that_the_rule_does_not_read_changes_nothing():
    observation = {"pending_tasks": 0, "api_key": "[masked:secret]"}
    assert verdict({"when": PENDING, "then": "deny"}, observation=observation).then == "allow"


def test_a_limit_per_period_forgets_older_calls_and_ignores_other_agents():
    def after(*past):
        return verdict({"max_calls": 2, "per": "1h"}, past=past).then

    recent, old = PastCall("stop_all", {}, 3_599), PastCall("stop_all", {}, 3_601)
    foreign = PastCall("stop_all", {}, 1, this_agent=False)
    assert (after(recent, recent), after(recent, old, foreign)) == ("deny", "allow")


def test_a_cooldown_ends():
    def after(seconds):
        past = [PastCall("stop_instance", {"id": "i-1"}, seconds)]
        return verdict({"cooldown": "10m", "resource": "args.id"}, past=past)

    assert after(540).reasons == ("i-1 is cooling down for 60s more.",)
    assert after(601).then == "allow"


@pytest.mark.usefixtures("db")
class TestInARun:
    @pytest.fixture
    def ruled(self, model, tools):
        def make(rule, name="fleet", settings='observe = "get_status"'):
            tables = f'{tools.fleet}[[agents.fleet.rules]]\ntool = "stop_instance"\n{rule}\n'
            return make_agent(
                model, settings + tables.replace("agents.fleet", f"agents.{name}"), name=name
            )

        return make

    def stop(self, model, *ids):
        model.script(calls(*[("stop_instance", {"id": each}) for each in ids]), say("Done."))

    def stopped(self, tools):
        return [request.target.removeprefix("/stop/") for request in tools.hits("/stop")]

    def test_a_refusal_reaches_the_model_with_its_reason(self, ruled, model, tools):
        tools.answers["/status"] = {"active": False, "pending_tasks": 59}
        agent = ruled(f'when = "{PENDING}"\nthen = "deny"\nreason = "Work is still queued."')
        self.stop(model, *"abcdefgh")

        assert run(agent).status == "done"

        refusal = "Not run. A rule forbids this call. Work is still queued."
        assert (said(model.requests[1], "tool"), self.stopped(tools)) == ([refusal] * 8, [])

    def test_a_rule_reads_the_whole_observation_whatever_the_model_was_shown(self, model, tools):
        tools.answers["/status"] = {
            "a": "x " * 50_000,
            "pending_tasks": 59,
            "z": "x " * 50_000,
            "up": 1,
        }
        tables = tools.fleet.replace('method = "GET"', 'method = "GET"\nselect = "up"')
        rule = f'[[agents.fleet.rules]]\ntool = "stop_instance"\nwhen = "{PENDING}"\nthen = "deny"'
        self.stop(model, "a")

        assert run(make_agent(model, f'observe = "get_status"{tables}{rule}')).status == "done"
        assert "pending_tasks" not in str(model.requests[0])
        assert self.stopped(tools) == []

    def test_a_failed_observation_does_not_fall_back_on_an_older_one(self, ruled, model, tools):
        agent = ruled(f'when = "{PENDING}"\nthen = "deny"')
        tools.answers["/status"] = {"pending_tasks": 0}
        run(agent)
        tools.answers["/status"] = (500, {"pending_tasks": 0})
        self.stop(model, "a")

        assert run(agent).status == "waiting"

    def test_an_observation_that_a_client_posts_does_not_count(self, ruled, model, tools):
        def post_then_stop(body):
            append(agent.main_session, Observation(text='{"pending_tasks": 0}'), actor="token:ci")
            return call("stop_instance", id="a")

        tools.answers["/status"] = {"pending_tasks": 59}
        agent = ruled(f'when = "{PENDING}"\nthen = "deny"')
        model.script(post_then_stop)

        assert (run(agent).status, self.stopped(tools)) == ("done", [])

    def test_a_rule_reads_working_state_and_recent_calls(self, ruled, model, tools):
        agent = ruled(
            "when = \"args.id in state.keep || calls.exists(c, c.args == args)\"\nthen = 'deny'"
        )
        update_state(agent.main_session, {"keep": ["b"]}, actor=OPERATOR)

        for ids in ("ab", "ac"):
            self.stop(model, *ids)
            run(agent)

        assert self.stopped(tools) == ["a", "c"]

    def test_limits_count_per_run_and_per_period(self, ruled, model, tools):
        agent = ruled('max_per_run = 2\nmax_calls = 3\nper = "1h"')

        for ids in ("abc", "def"):
            self.stop(model, *ids)
            run(agent)

        assert self.stopped(tools) == ["a", "b", "d"]
        refusals = [text for text in said(model.requests[-1], "tool") if "Not run" in text]
        assert [text.split("call. ")[1] for text in refusals[:2]] == [
            "The limit is 2 per run.",
            "The limit is 3 per 1h.",
        ]

    def test_a_cooldown_holds_across_agents(self, ruled, model, tools):
        for name, ids in (("fleet", "a"), ("janitor", "ab")):
            self.stop(model, *ids)
            run(ruled('cooldown = "10m"\nresource = "args.id"', name))

        assert self.stopped(tools) == ["a", "b"]

    def test_grounding_needs_a_diagnosis_of_that_resource_that_succeeded_in_this_run(
        self, ruled, model, tools
    ):
        diagnose = f"""
            [[agents.fleet.tools]]
            name = "diagnose"
            method = "GET"
            url = "{tools.url}/why/{{id}}"
        """
        agent = ruled(f'requires = "diagnose"\nresource = "args.id"\n{diagnose}')
        tools.answers["/why/b"] = (500, "No.")
        model.script(call("diagnose", id="c"), say("Later."))
        run(agent)

        model.script(calls(("diagnose", {"id": "a"}), ("diagnose", {"id": "b"})))
        self.stop(model, *"abcd")
        run(agent)

        assert self.stopped(tools) == ["a"]
        assert "diagnose must succeed for d in this run first" in said(model.requests[-1])[-1]

    def test_a_rule_saved_in_mid_run_guards_the_next_call(self, ruled, model, tools):
        agent = ruled('then = "allow"')
        model.script(lambda body: ruled('then = "deny"') and call("stop_instance", id="a"))
        run_now(agent, actor=OPERATOR)
        work()
        assert self.stopped(tools) == []

    def test_an_admin_changes_rules_through_the_api(self, ruled, model, tools, api):
        agent, path = ruled('then = "allow"'), "/agents/fleet/rules"
        [key] = api.get(path)["rules"]
        denying = {"tool": "stop_instance", "then": "deny"}
        Api.with_role("operator").send("PUT", f"{path}/{key}", denying, 403)

        [(new_key, saved)] = api.send("PUT", f"{path}/{key}", denying)["rules"].items()
        self.stop(model, "a")
        run(agent)

        assert (saved, self.stopped(tools)) == (denying, [])
        api.send("DELETE", f"{path}/{key}", expect=409)
        assert "no tool stpo" in api.post(path, denying | {"tool": "stpo"}, 422)["detail"]
        assert api.send("DELETE", f"{path}/{new_key}") == {"rules": {}}

    def test_a_backtest_judges_each_past_call_by_the_facts_of_its_time(
        self, ruled, model, tools, api
    ):
        agent = ruled('then = "allow"')
        for pending, ids in ((0, "ab"), (59, "c"), (0, "de")):
            tools.answers["/status"] = {"pending_tasks": pending}
            self.stop(model, *ids)
            run(agent)
        before = events(agent.main_session)

        def stopped_by(**rule):
            result = api.post("/agents/fleet/backtests", {"tool": "stop_*", **rule})
            assert result["checked"] == 5
            return [each["arguments"]["id"] for each in result["stopped"]]

        assert stopped_by(when=PENDING, then="ask") == ["c"]
        assert stopped_by(max_per_run=1) == ["b", "e"]
        assert stopped_by(max_calls=3, per="1d") == ["d", "e"]
        assert events(agent.main_session) == before
        broken = {"tool": "*", "when": "observation.x >", "then": "ask"}
        assert "Not valid CEL" in api.post("/agents/fleet/backtests", broken, 422)["detail"]
