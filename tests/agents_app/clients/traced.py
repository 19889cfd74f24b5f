"""A supervisor and its worker, traced by a real instrumentation through the real exporter.

The exporter is set up by the environment, as the snippet does it.
"""

import sys

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

SUPERVISOR, WORKER, TASK = "You supervise a worker.", "You count pallets.", "Check the depot."


def with_genai():
    from pydantic_ai import Agent, ModelRetry

    def count(bay: int) -> str:
        """Count the pallets in a bay."""
        if bay > 4:
            raise ModelRetry("There is no such bay.")
        return "12"

    async def delegate(input: str) -> str:
        """Hand a task to the worker."""
        return (await worker.run(input)).output

    Agent.instrument_all()
    model = "openai-chat:scripted"
    worker = Agent(model, name="worker", instructions=WORKER, tools=[count])
    Agent(model, name="supervisor", instructions=SUPERVISOR, tools=[delegate]).run_sync(TASK)


def with_openinference():
    from agents import Agent, Runner, function_tool
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    @function_tool
    def count(bay: int) -> str:
        """Count the pallets in a bay."""
        if bay > 4:
            raise ValueError("There is no such bay.")
        return "12"

    OpenAIAgentsInstrumentor().instrument(exclusive_processor=True)  # Nothing goes to OpenAI.
    worker = Agent(name="worker", model="scripted", instructions=WORKER, tools=[count])
    tools = [worker.as_tool("delegate", "Hand a task to the worker.")]
    supervisor = Agent(name="supervisor", model="scripted", instructions=SUPERVISOR, tools=tools)
    Runner.run_sync(supervisor, TASK)


if __name__ == "__main__":
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    for convention in sys.argv[1:]:
        globals()[f"with_{convention}"]()
    provider.shutdown()
