"""Which model answers, with whose key and headers, and the routes that are only passed through."""

import pytest

from agents_app.oversight.alerts import open_alerts
from agents_app.oversight.pausing import pause_agent
from sessions_app.access.tokens import create_token
from sessions_app.log.read import find_session
from sessions_app.models import Role, Session
from tests.agents_app.gateway.conftest import PATH
from tests.support.agents import OPERATOR, events
from tests.support.leaks import holders_of
from tests.support.model_dialects import DIALECTS, ChatCompletions
from tests.support.model_server import Handler, fail, stream

HELLO = [{"role": "user", "content": "Hello."}]
MESSAGE = {"messages": HELLO, "max_tokens": 9}
ANTHROPIC = 'protocol = "anthropic"\napi_key = "the-consoles-key"'
OWN_KEY = "zq7own46xkey"


@pytest.fixture
def paths(monkeypatch):
    """The path of each request that the model's server gets."""
    seen, answer = [], Handler.do_POST
    monkeypatch.setattr(Handler, "do_POST", lambda self: seen.append(self.path) or answer(self))
    return seen


def with_models(gateway, extra, **protocols):
    tables = (
        f'[models.{name}]\nbase_url = "{gateway.model.url}/v1"\nmodel = "tiny"\nprotocol = "{kind}"'
        for name, kind in protocols.items()
    )
    gateway.define(f"models = {list(protocols)}\n{extra}", "\n".join(tables))


def answered_by(gateway, wanted):
    assert gateway.ask(HELLO, session="s", model=wanted).is_success
    return gateway.model.requests[-1]["model"]


def test_a_request_goes_to_the_model_that_it_names_or_says_once_that_it_did_not(gateway):
    with_models(gateway, "", other="anthropic", small="openai")

    wanted = ["tiny", "small", "scripted", "gpt-mini", "gpt-mini"]
    assert [answered_by(gateway, each) for each in wanted] == ["tiny"] * 2 + ["scripted"] * 3
    requests = events(find_session("s"), "GATEWAY_REQUEST")
    assert [event.body.asked_for for event in requests if event.body.asked_for] == ["gpt-mini"]
    assert gateway.post("anthropic", MESSAGE | {"model": "tiny"}, session="t").is_success
    listed = gateway.send("GET", f"{PATH}/models").json()["data"]
    assert [each["id"] for each in listed] == ["scripted", "tiny"]


def test_any_model_forwards_the_clients_name_but_not_at_the_main_models_prices(gateway):
    gateway.define("any_model = true", "prices = { input = 2, output = 10 }")

    assert answered_by(gateway, "homemade") == "homemade"
    [record] = events(find_session("s"), "MODEL_CALL")
    assert (record.body.model, record.body.cost) == ("homemade", None)


def test_a_protocols_headers_and_query_pass_but_no_others(gateway, model, paths):
    gateway.define(model_extra=ANTHROPIC)
    own = {"anthropic-beta": "novel", "anthropic-version": "2031-01-01", "x-codex-turn-state": "7"}
    model.script(fail(429, headers={"x-codex-turn-state": "8", "set-cookie": "a=b"}))
    headers = own | {"authorization": "", "x-api-key": gateway.token, "cookie": "a=b"}
    headers["anthropic-api-key"] = gateway.token

    response = gateway.send(path=f"{PATH}/messages?beta=true&a=b", json=MESSAGE, headers=headers)

    assert paths == ["/v1/messages?beta=true"]
    [sent] = model.headers
    assert own.items() <= sent.items() and sent["x-api-key"] == "the-consoles-key"
    assert "cookie" not in sent and gateway.token not in str(sent)
    assert response.headers["x-codex-turn-state"] == "8" and "set-cookie" not in response.headers


def test_a_clients_own_key_is_forwarded_only_if_allowed_and_is_never_kept(gateway, model, caplog):
    def sent_with(**headers):
        given = {"x-harness-token": gateway.token, "authorization": f"Bearer {OWN_KEY}"} | headers
        response = gateway.post("anthropic", MESSAGE | {"stream": True}, headers=given)
        return response.status_code, model.headers[-1]

    gateway.define(model_extra=ANTHROPIC)
    assert OWN_KEY not in str(sent_with())

    gateway.define("client_key = true", ANTHROPIC)
    refused = {"type": "error", "error": {"message": f"{OWN_KEY} has expired."}}
    model.script(fail(401, f"{OWN_KEY} is wrong."), stream(refused))
    for expected in (401, 200):
        status, sent = sent_with(**{"x-api-key": gateway.token})
        assert (status, sent["authorization"]) == (expected, f"Bearer {OWN_KEY}")
        assert "x-api-key" not in sent
    assert sent_with(**{"x-api-key": create_token("other", Role.ADMIN)})[0] == 400
    assert sent_with(authorization="")[1]["x-api-key"] == "the-consoles-key"

    assert len(model.headers) == 4 and gateway.token not in str(model.headers)
    assert holders_of(OWN_KEY) == set() and OWN_KEY not in caplog.text
    assert not open_alerts().exists()


class Echo(ChatCompletions):
    violations = staticmethod(lambda body: [])

    def document(self, body, answer, usage):
        return {"echo": body}


@pytest.mark.parametrize(
    "route, protocol, named",
    [
        ("embeddings", "openai", "wanted"),
        ("messages/count_tokens", "anthropic", "scripted"),
        ("responses/input_tokens", "openai", "scripted"),
    ],
)
def test_embeddings_and_counts_pass_unlogged(gateway, model, monkeypatch, route, protocol, named):
    monkeypatch.setitem(DIALECTS, f"/v1/{route}", Echo())
    agent = gateway.define(model_extra=f'protocol = "{protocol}"')
    body = {"model": "wanted", "messages": HELLO, "novel": 1}

    def send():
        return gateway.send(path=f"{PATH}/{route}", json=body)

    assert send().json() == {"echo": body | {"model": named}}
    assert Session.objects.count() == 1 and not events(agent.main_session, "MODEL_CALL")
    pause_agent(agent, actor=OPERATOR)
    assert send().status_code == (423 if route == "embeddings" else 200)
