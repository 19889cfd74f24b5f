"""Real clients, streams and hang-ups, against one real `harness up`."""

import asyncio
import json
import threading

import httpx2
import openai
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support.console import Console, eventually
from tests.support.model_server import ModelServer, call, fail, say, stream

HELLO = [{"role": "user", "content": "Hello."}]
FEEDBACK = "Mention the delay."


@pytest.fixture(scope="module")
def upstream():
    with ModelServer() as server:
        yield server
    assert server.violations == []


@pytest.fixture(scope="module")
def live(tmp_path_factory, upstream):
    with Console(tmp_path_factory.mktemp("gateway") / "home") as console:
        console.apply(f"""
            models.main = {{ base_url = "{upstream.url}/v1", model = "scripted" }}
            agents.support = {{ model = "main", external = true }}
        """)
        yield console.start()
        console.run("verify")
        assert "ERROR" not in console.errors


@pytest.fixture(scope="module")
def access(live):
    return {"base_url": f"{live.url}/gateway/support/v1", "api_key": live.token}


@pytest.fixture
def client(access, request):
    """In a session with the name of the test."""
    named = {"X-Harness-Session": request.node.originalname}
    with openai.OpenAI(**access, default_headers=named) as client:
        yield client


@pytest.fixture
def logged(live, request):
    def payloads(event_type, session=request.node.originalname):
        return [e["payload"] for e in live.events(session) if e["event_type"] == event_type]

    return payloads


@pytest.fixture
def overseen(live, upstream, logged):
    """Checks a conversation in which an operator gives feedback while the tool runs."""

    class Overseen:
        def __init__(self):
            self.known = self._sessions()
            upstream.script(call("find_order", number=7), say("It is late."), say("Goodbye."))

        def _sessions(self):
            return {session["name"] for session in live.get("/sessions", limit=100)["sessions"]}

        def tool(self):
            [session] = self._sessions() - self.known
            live.post(f"/sessions/{session}/feedback", {"text": FEEDBACK})
            return "In the depot."

        def check(self):
            [session] = self._sessions() - self.known
            second, third = (request["messages"] for request in upstream.requests[-2:])
            assert [message["role"] for message in second[-2:]] == ["tool", "user"]
            assert FEEDBACK in second[-1]["content"]
            assert third[: len(second)] == second
            counts = {"USER_MSG": 2, "TOOL_CALL": 1, "TOOL_RESULT": 1, "ASSISTANT_MSG": 2}
            assert {kind: len(logged(kind, session)) for kind in counts} == counts
            assert logged("SYSTEM_ACTION", session) == []
            assert all(record["usage"]["input"] for record in logged("MODEL_CALL", session))

    return Overseen()


def test_the_openai_client_works_with_tools_and_feedback(access, overseen):
    client = openai.OpenAI(**access)
    tools = [{"type": "function", "function": {"name": "find_order"}}]
    history = [{"role": "user", "content": "Where is order 7, openai?"}]

    def answer():
        completion = client.chat.completions.create(model="any", messages=history, tools=tools)
        history.append(completion.choices[0].message)
        return history[-1]

    call_id = answer().tool_calls[0].id
    history.append({"role": "tool", "tool_call_id": call_id, "content": overseen.tool()})
    assert answer().content == "It is late."
    history.append({"role": "user", "content": "Thanks."})
    answer()
    overseen.check()
    assert [model.id for model in client.models.list()] == ["scripted"]


def test_a_langgraph_agent_works_with_tools_and_feedback(access, overseen, monkeypatch):
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    def find_order(number: int) -> str:
        """Find an order."""
        return overseen.tool()

    model = ChatOpenAI(model="any", streaming=True, **access).bind_tools([find_order])
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([find_order]))
    graph.add_edge(START, "model").add_edge("tools", "model")
    agent = graph.add_conditional_edges("model", tools_condition).compile()

    history = agent.invoke({"messages": [("user", "Where is order 7, LangGraph?")]})["messages"]
    assert history[-1].content == "It is late."
    agent.invoke({"messages": [*history, ("user", "Thanks.")]})
    overseen.check()


def test_an_agents_sdk_agent_works_with_tools_and_feedback(access, overseen):
    import agents

    agents.set_tracing_disabled(True)

    @agents.function_tool
    def find_order(number: int) -> str:
        """Find an order."""
        return overseen.tool()

    async def converse():
        async with openai.AsyncOpenAI(**access) as client:
            model = agents.OpenAIChatCompletionsModel("any", client)
            agent = agents.Agent("support", instructions="Help.", model=model, tools=[find_order])
            result = agents.Runner.run_streamed(agent, "Where is order 7?")
            assert [event async for event in result.stream_events()]
            assert result.final_output == "It is late."
            thanks = {"role": "user", "content": "Thanks."}
            await agents.Runner.run(agent, [*result.to_input_list(), thanks])

    asyncio.run(converse())
    overseen.check()


def test_a_stream_arrives_chunk_by_chunk_and_is_logged_before_its_end(client, upstream, logged):
    received = threading.Semaphore(0)

    def wait_for_the_client(sent):
        assert sent > 4 or received.acquire(timeout=20)

    upstream.script(say("abc", chunk_size=1).pausing(wait_for_the_client))
    text = ""
    for chunk in client.chat.completions.create(model="any", messages=HELLO, stream=True):
        [choice] = chunk.choices
        text += choice.delta.content or ""
        received.release()
        if choice.finish_reason:
            assert logged("ASSISTANT_MSG") == [{"text": "abc"}]

    assert text == "abc"
    assert logged("MODEL_CALL")[0]["usage"]["output"] > 0


@pytest.mark.parametrize("wants_usage", [True, False])
def test_a_stream_keeps_its_bytes_less_the_usage_that_nobody_asked_for(
    access, upstream, wants_usage
):
    def chunk(index, **choice):
        return json.dumps({"novel": 1, "choices": [{"index": index, **choice}]}, indent=None)

    usage = '{"choices": [],   "usage": {"prompt_tokens": 5, "completion_tokens": 2}}'
    sent = [
        *(chunk(0, delta={"content": "é"}), chunk(0, finish_reason="stop")),
        *(chunk(1, delta={"content": "b"}), chunk(1, finish_reason="stop"), usage, "[DONE]"),
    ]
    upstream.script(stream(*sent))
    options = {"stream": True, "stream_options": {"include_usage": wants_usage}, "n": 2}

    response = httpx2.post(
        f"{access['base_url']}/chat/completions",
        json={"messages": HELLO} | options,
        headers={"authorization": f"Bearer {access['api_key']}"},
        trust_env=False,
    )

    assert upstream.requests[-1]["stream_options"] == {"include_usage": True}
    expected = [event for event in sent if wants_usage or event != usage]
    assert response.text == "".join(f"data: {event}\n\n" for event in expected)


def test_a_client_that_hangs_up_ends_the_call_and_is_charged(client, upstream, logged):
    upstream.hung_up.clear()
    upstream.script(say("x" * 3000, chunk_size=1).pausing(lambda _: upstream.hung_up.wait(0.01)))

    with client.chat.completions.create(model="any", messages=HELLO, stream=True) as chunks:
        next(chunk for chunk in chunks if chunk.choices[0].delta.content)

    [record] = eventually(lambda: logged("MODEL_CALL"))
    assert "hung up" in record["error"]
    assert record["usage"]["input"] > 0
    assert logged("ASSISTANT_MSG")[0]["text"].startswith("x")
    assert upstream.hung_up.wait(20)


def test_a_client_that_gives_up_waiting_is_logged(client, upstream, logged):
    released = threading.Event()
    upstream.script(lambda body: released.wait(20) and say("Too late."))
    asked = len(upstream.requests)

    async def give_up():
        async with httpx2.AsyncClient(trust_env=False, headers=client.auth_headers) as http:
            named = {"X-Harness-Session": client.default_headers["X-Harness-Session"]}
            url = f"{client.base_url}chat/completions"
            waiting = asyncio.create_task(http.post(url, json={"messages": HELLO}, headers=named))
            await asyncio.to_thread(eventually, lambda: len(upstream.requests) > asked)
            waiting.cancel()

    asyncio.run(give_up())
    [record] = eventually(lambda: logged("MODEL_CALL"))
    released.set()
    assert "hung up" in record["error"]


@pytest.mark.parametrize(
    "answer, words",
    [
        (say("Half of a reply", chunk_size=4).breaking_off(3), "broke"),
        (stream({"choices": [{"delta": {"content": "Half"}}]}), "ended before"),
        (stream({"error": {"message": "Overloaded."}}), "Overloaded"),
    ],
)
def test_a_stream_that_fails_raises_in_the_client(client, upstream, logged, answer, words):
    upstream.script(answer)

    with pytest.raises(openai.APIError, match=words):
        list(client.chat.completions.create(model="any", messages=HELLO, stream=True))
    assert words in logged("MODEL_CALL")[-1]["error"]


def test_the_sdks_own_retry_is_the_only_one_and_logs_no_message_twice(access, upstream, logged):
    upstream.script(fail(500, headers={"retry-after-ms": "1"}), say("Recovered."))
    messages = [{"role": "user", "content": "Retry this."}]

    completions = openai.OpenAI(**access).chat.completions
    response = completions.with_raw_response.create(model="any", messages=messages)

    session = response.headers["x-harness-session"]
    assert response.retries_taken == 1
    assert (len(logged("USER_MSG", session)), len(logged("MODEL_CALL", session))) == (1, 2)


def test_a_token_in_x_api_key_lifts_the_limit_on_anonymous_bodies(access, upstream):
    def status_with(key):
        body = {"messages": [{"role": "user", "content": "Long. " * 200_000}]}
        url, headers = f"{access['base_url']}/chat/completions", {"x-api-key": key}
        return httpx2.post(url, json=body, headers=headers, trust_env=False, timeout=60).status_code

    assert (status_with(access["api_key"]), status_with("wrong")) == (200, 401)


def test_a_websocket_is_told_to_fall_back_to_http(access):
    url = access["base_url"].replace("http", "ws") + "/responses"
    headers = {"authorization": f"Bearer {access['api_key']}"}

    with pytest.raises(InvalidStatus) as refused:
        connect(url, additional_headers=headers, proxy=None)

    assert refused.value.response.status_code == 426
