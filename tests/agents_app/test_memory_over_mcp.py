"""The official MCP client, on a real console."""

import asyncio

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support.agents import agent_file
from tests.support.memories import last_step

pytestmark = pytest.mark.slow

FACT = "The staging database is on host db-7."
CODER = '[agents.coder]\nmodel = "main"\nexternal = true\n'


def use(console, token, tool, **arguments):
    async def call():
        headers = {"authorization": f"Bearer {token}"}
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False) as http,
            Client(streamable_http_client(f"{console.url}/mcp", http_client=http)) as client,
        ):
            assert {each.name for each in (await client.list_tools()).tools} == {
                "recall",
                "remember",
            }
            return await client.call_tool(tool, arguments)

    result = asyncio.run(call())
    return "Refused: " * result.is_error + result.content[0].text


def test_a_coding_agent_and_a_console_agent_share_one_curated_memory(console, model):
    console.apply(agent_file(model) + CODER)
    create = ("token", "create", "coder", "--role", "agent", "--agent", "coder")
    token = console.run(*create).stdout.strip()
    console.start()

    def fleet_reads(text):
        console.finished(console.post("/agents/fleet/runs", {"input": text}))
        return last_step(model)

    assert "once your operator has reviewed it" in use(
        console, token, "remember", text=FACT, scope="shared"
    )
    assert FACT not in use(console, token, "recall", query="staging database")
    [memory] = console.get("/memories", status="proposed")["memories"]
    console.post(f"/memories/{memory['id']}/approve")

    assert FACT in fleet_reads("Where is the staging database?")
    assert FACT in use(console, token, "recall", query="staging database")
    assert "Already known" in use(console, token, "remember", text=FACT, scope="shared")

    console.post(f"/memories/{memory['id']}/retract")
    assert "this memory was retracted" in fleet_reads("Are you sure?")
    assert FACT not in use(console, token, "recall", query="staging database")

    for tool, words in (("recall", {"query": "diet"}), ("remember", {"text": "Zoe eats meat."})):
        assert use(console, token, tool, scope="user:zoe", **words).startswith("Refused")
    assert httpx2.post(f"{console.url}/mcp", json={}, trust_env=False).status_code == 401
    assert "Traceback" not in console.errors
