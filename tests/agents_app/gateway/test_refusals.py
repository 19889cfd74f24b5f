"""What the gateway refuses, and how the failures of a model reach a client."""

import pytest

from agents_app.oversight.alerts import open_alerts
from agents_app.oversight.budgets import spent_today
from agents_app.oversight.pausing import pause_agent, resume_agent
from sessions_app.access.tokens import create_token
from sessions_app.actions.sessions import set_paused
from sessions_app.models import Role, Session
from tests.support.agents import OPERATOR, events, make_agent
from tests.support.model_server import ModelServer, fail, say

HELLO = [{"role": "user", "content": "Hello."}]


def refusal(response, status, *, retry="false"):
    assert response.status_code == status, response.text
    assert response.headers["x-should-retry"] == retry
    error = response.json()["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    return error["message"]


def test_only_the_agents_own_token_or_an_operators_is_let_in(gateway, model):
    def asked_with(token):
        return gateway.ask(HELLO, headers={"authorization": f"Bearer {token}"})

    assert "harness token create" in refusal(asked_with("wrong"), 401)
    refusal(asked_with(create_token("reader", Role.VIEWER)), 403)
    refusal(asked_with(create_token("other", Role.AGENT, "sales")), 403)
    refusal(asked_with(create_token("loose", Role.AGENT)), 403)
    assert model.requests == []
    assert asked_with(create_token("operator", Role.OPERATOR)).is_success


def test_other_routes_say_what_to_do(gateway, model):
    make_agent(model)
    gateway.token = create_token("admin", Role.ADMIN)

    assert "POST" in refusal(gateway.send("GET", "/gateway/support/v1/responses"), 426)
    assert "/v1" in refusal(gateway.send(path="/gateway/support/chat/completions"), 404)
    assert "no agent" in refusal(gateway.send(path="/gateway/nobody/v1/chat/completions"), 404)
    assert "external" in refusal(gateway.send(path="/gateway/fleet/v1/chat/completions"), 409)
    assert "POST" in refusal(gateway.send("GET"), 405)


def test_a_bad_request_is_named_and_leaves_nothing_behind(gateway, settings):
    assert "JSON" in refusal(gateway.send(content=b"{"), 400)
    assert "JSON" in refusal(gateway.send(content=b'{"seed": NaN}'), 400)
    assert "`messages`" in refusal(gateway.ask([]), 400)
    assert "messages[1]" in refusal(gateway.ask([*HELLO, {"role": "robot"}]), 400)
    assert "`user`" in refusal(gateway.ask(HELLO, user=7), 400)
    assert "128" in refusal(gateway.ask(HELLO, user="x" * 129), 400)
    assert "name" in refusal(gateway.ask(HELLO, session="a/b"), 400)
    assert "10,000" in refusal(gateway.ask(HELLO * 10_001), 413)
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 50
    assert "50 bytes" in refusal(gateway.ask(HELLO), 413)
    assert Session.objects.count() == 1


def test_a_pause_stops_calls_until_it_is_lifted(gateway, model):
    agent, ann = gateway.define(), gateway.customer()
    ann.say("One.")
    session = ann.session

    set_paused(session, True, actor=OPERATOR)
    assert "session" in refusal(ann.say("Two."), 423)
    assert gateway.customer().say("Someone else.").is_success
    set_paused(session, False, actor=OPERATOR)
    pause_agent(agent, actor=OPERATOR)
    assert "agent" in refusal(ann.send(), 423)
    resume_agent(agent, actor=OPERATOR)

    assert ann.send().is_success
    assert ann.session == session
    assert len(model.requests) == 3


def test_usage_and_cost_count_against_the_budget(gateway, model):
    agent = gateway.define("budget.tokens_per_day = 1000", "prices = { input = 2, output = 10 }")
    ann = gateway.customer()
    ann.say("One.", say("First.", usage=(900, 100)))

    assert "1,000 tokens" in refusal(ann.say("Two."), 429)
    assert (spent_today(agent).tokens, spent_today(agent).cost) == (1000, pytest.approx(0.0028))
    assert events(ann.session, "MODEL_CALL")[0].body.cost == pytest.approx(0.0028)
    assert open_alerts().count() == 1
    assert len(model.requests) == 1


def test_the_models_error_is_passed_on_as_it_is_and_not_retried(gateway, model):
    ann = gateway.customer()
    response = ann.say("Hello.", fail(429, "Slow down.", retry_after=7, code="rate_limit"))

    assert (response.status_code, response.headers["retry-after"]) == (429, "7")
    error = {"message": "Slow down.", "type": "api_error", "code": "rate_limit"}
    assert response.json() == {"error": error}
    assert len(model.requests) == 1
    assert "Slow down." in events(ann.session, "MODEL_CALL")[0].body.error


def test_neither_side_learns_the_others_key(gateway, model):
    key = "upstream-" + "k7" * 10
    gateway.define(model_extra=f'api_key = "{key}"')
    model.script(fail(401, f"The key {key} is wrong."))

    response = gateway.ask(HELLO, headers={"cookie": "a=b", "openai-organization": "org"})

    assert model.headers[0]["authorization"] == f"Bearer {key}"
    assert gateway.token not in str(model.headers)
    assert not {"cookie", "openai-organization"} & model.headers[0].keys()
    assert (response.status_code, key in response.text) == (401, False)
    assert open_alerts().count() == 1


def test_a_model_that_is_down_is_worth_a_retry(gateway):
    with ModelServer() as gateway.model:
        gateway.define()

    assert "Could not connect" in refusal(gateway.ask(HELLO), 502, retry="true")


@pytest.mark.parametrize("limit", ["timeout", "stall_timeout"])
def test_a_model_that_hangs_is_given_up_on(gateway, model, limit):
    gateway.define(model_extra=f'{limit} = "100ms"')
    model.script(lambda body: model.hung_up.wait() and say("Too late."))

    response = gateway.ask(HELLO)
    model.hung_up.set()

    assert f"({limit})" in refusal(response, 504, retry="true")


def test_an_answer_in_another_protocol_is_passed_on_and_logged_as_a_failure(gateway):
    gateway.model.script(fail(200, body="<h1>Welcome</h1>"))

    assert gateway.ask(HELLO, session="s").text == "<h1>Welcome</h1>"
    [call] = events(Session.objects.get(name="s"), "MODEL_CALL")
    assert "not in the Chat Completions protocol" in call.body.error
    assert call.body.usage is None


def test_a_client_past_its_rate_is_told_to_retry_in_openais_words(gateway, settings):
    settings.HARNESS_RATE_LIMIT = 1
    # Of three, at least two fall in the same minute.
    answers = [gateway.send("GET", "/gateway/support/v1/models") for _ in range(3)]
    refused = next(answer for answer in answers if answer.status_code == 429)

    assert refused.json()["error"]["code"] == "rate_limit_exceeded"
    assert refused.headers["x-should-retry"] == "true"
    assert 1 <= int(refused.headers["retry-after"]) <= 60


@pytest.mark.parametrize("depth", [100, 900, 5_000])
@pytest.mark.parametrize(
    "body",
    [
        '{"messages": [{"role": "user", "content": "Hello.", "extra": DEEP}]}',
        '{"messages": [{"role": "user", "content": "Hello."}], "extra": DEEP}',
        '{"messages": [{"role": "user", "content": "Hello."}], "tools": [{"extra": DEEP}]}',
    ],
)
def test_a_request_that_is_nested_too_deeply_is_refused(gateway, body, depth):
    answer = gateway.send(content=body.replace("DEEP", "[" * depth + "]" * depth))

    assert (answer.status_code, gateway.model.requests) == (400, [])
