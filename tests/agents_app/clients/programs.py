"""Small agents with a shell, each on its library's defaults. None knows of the console."""

import json
import subprocess
import sys

TASK = "Tidy up."
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}


def shell(command: str) -> str:
    """Run a shell command."""
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout


def with_openai():
    from openai import OpenAI

    client, messages = OpenAI(), [{"role": "user", "content": TASK}]
    tools = [{"type": "function", "function": {"name": "shell", "parameters": SCHEMA}}]
    while True:
        reply = client.chat.completions.create(model="scripted", messages=messages, tools=tools)
        messages.append(message := reply.choices[0].message)
        if not message.tool_calls:
            return message.content
        for call in message.tool_calls:
            result = shell(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def with_anthropic():
    from anthropic import Anthropic

    client, messages = Anthropic(), [{"role": "user", "content": TASK}]
    tools = [{"name": "shell", "input_schema": SCHEMA}]
    while True:
        reply = client.messages.create(
            model="scripted", max_tokens=1024, messages=messages, tools=tools
        )
        messages.append({"role": "assistant", "content": reply.content})
        results = [
            {"type": "tool_result", "tool_use_id": block.id, "content": shell(**block.input)}
            for block in reply.content
            if block.type == "tool_use"
        ]
        if not results:
            return reply.content[-1].text
        messages.append({"role": "user", "content": results})


def with_agents_sdk():
    from agents import Agent, Runner, function_tool

    return Runner.run_sync(Agent(name="Coder", tools=[function_tool(shell)]), TASK).final_output


def with_pydantic_ai(provider):
    from pydantic_ai import Agent

    return Agent(f"{provider}:scripted", tools=[shell]).run_sync(TASK).output


def with_langgraph():
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    def agent(model, prompt, tool):
        bound = ChatOpenAI(model=model).bind_tools([tool])
        graph = StateGraph(MessagesState)
        graph.add_node("model", lambda state: {"messages": bound.invoke(state["messages"])})
        graph.add_node("tools", ToolNode([tool]))
        graph.add_edge(START, "model").add_edge("tools", "model")
        run = graph.add_conditional_edges("model", tools_condition).compile().invoke
        return lambda task: run({"messages": [("system", prompt), ("user", task)]})["messages"]

    def delegate(task: str) -> str:
        """Hand a task to the worker."""
        return agent("small", "You do what you are told.", shell)(task)[-1].text

    return agent("scripted", "You supervise a worker.", delegate)(TASK)[-1].text


if __name__ == "__main__":
    print(globals()[f"with_{sys.argv[1]}"](*sys.argv[2:]))
