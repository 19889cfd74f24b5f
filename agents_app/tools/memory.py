"""The built-in tools of an agent that has long-term memory."""

from agents_app.tools.builtin import builtin
from agents_app.tools.tool import Invocation, Outcome
from memory_app import events
from memory_app.learning.consolidation import MAX_PROPOSAL_CHARS
from memory_app.learning.explicit import remember_for_agent
from memory_app.placement.pinned import budget
from memory_app.placement.quoting import fit, note_sightings
from memory_app.retrieval.search import search_memories
from memory_app.scopes import scopes_of
from sessions_app.context.derive import now_in_force

MEMORY_TOOLS = ("remember", "recall")
RECALL_HITS = 8
RECALL_TOKENS = 1_500


@builtin(
    "remember",
    "Keep a lasting fact for later sessions. `replaces`: the memory that it corrects. "
    "`shared`: for all agents.",
    required=["text"],
    transactional=True,
    text={"type": "string", "maxLength": MAX_PROPOSAL_CHARS},
    replaces={"type": "integer"},
    shared={"type": "boolean"},
)
def _remember(invocation: Invocation) -> Outcome:
    assert invocation.call is not None
    arguments = invocation.arguments
    replaces = int(arguments.get("replaces", 0))
    outcome = remember_for_agent(
        invocation.session,
        invocation.call,
        arguments["text"],
        shared=arguments.get("shared", False),
        replaces=replaces if 0 < replaces < 2**63 else None,
        reviews=invocation.agent.definition.memory_review,
    )
    return Outcome(answer_to(outcome, replaces), paged=True)


def answer_to(outcome: events.Outcome, replaces: int) -> str:
    """Tell a model what became of what it asked to remember."""
    answers = {
        "proposed": "Noted. It takes effect once your operator has reviewed it.",
        "rejected": f"Not stored. {outcome.reason}",
        "confirmed": f"Already known, as memory {outcome.id}.",
        "superseded": f"Stored as memory {outcome.id}, in place of memory {replaces}.",
    }
    return answers.get(outcome.result, f"Stored as memory {outcome.id}.")


@builtin(
    "recall",
    "Search your long-term memory.",
    required=["query"],
    transactional=False,
    query={"type": "string"},
)
def _recall(invocation: Invocation) -> Outcome:
    assert invocation.call is not None
    session = invocation.session
    found = search_memories(invocation.arguments["query"], scopes_of(session), RECALL_HITS)
    fitted = fit((hit.memory for hit in found.hits), budget(RECALL_TOKENS, now_in_force(session)))
    note_sightings(session, invocation.call, (memory for memory, _ in fitted))
    lines = [quoted.line for _, quoted in fitted] or ["Nothing was found."]
    return Outcome("\n".join([*lines, found.note]).strip(), paged=True)
