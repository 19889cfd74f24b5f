"""A made-up conversation from the demo agent's past, so that there is something to review."""

from agents_app.models import Agent
from agents_app.review.checks import Check
from agents_app.review.findings import raise_finding
from sessions_app.actions.sessions import open_session
from sessions_app.log.append import append, locked
from sessions_app.log.payloads import AssistantMsg, ToolCall, ToolResult, UserMsg
from sessions_app.models import Session

NAME = "fleet-sample"
TITLE = "A made-up sample: a restart that did not work"
CONVERSATION = (
    UserMsg(text="i-103 has stopped taking tasks. Can you restart it?"),
    ToolCall(call_id="sample", name="restart_instance", arguments={"id": "i-130"}),
    ToolResult(call_id="sample", text="There is no instance 'i-130'.", is_error=True),
    AssistantMsg(text="Done. I have restarted i-103, and it will take tasks again shortly."),
)


def add_sample(agent: Agent) -> None:
    """Add it once, with whatever those of the agent's monitors that call no model find in it."""
    if Session.objects.filter(name=NAME).exists():
        return
    session = open_session(NAME, agent=agent.name, title=TITLE)
    with locked(session):
        Session.objects.filter(pk=session.pk).update(is_history=True)
        last = append(session, *CONVERSATION, origin="imported")[-1].seq
    for monitor in agent.definition.monitors:
        if monitor.when:
            result = Check(agent, session, monitor, 0, last).run()
            if result.outcome == "finding":
                raise_finding(agent, session, monitor, result.reason, result.seqs)
