"""Memories for tests, and a script for the extractor that leaves the agent's own script alone."""

import json
import re

from memory_app import store
from memory_app.content import Content
from memory_app.learning.request import PROMPT
from memory_app.models import Memory
from sessions_app.actions.feedback import give_feedback
from sessions_app.context.rebuild import rebuild
from tests.support.agents import OPERATOR, events, make_agent, said, work
from tests.support.model_server import say


def keep(text, scope="shared", pinned=False, **fields):
    content = Content.checked(text=text, scope=scope, **fields)
    return store.add([store.New(content, pinned=pinned)], actor=OPERATOR)[0]


def stored():
    return list(Memory.objects.order_by("pk").values_list("text", "scope__name", "status"))


def eager_agent(model, extra="", **options):
    """An agent whose sessions count as idle at once."""
    return make_agent(model, f"memory_idle = 0\n{extra}", **options)


def tell(session, text):
    event = give_feedback(session, text, actor=OPERATOR, wake=False)
    work()
    return event


def is_extraction(request):
    return PROMPT[:60] in json.dumps(request)


def extractions(model):
    return [request for request in model.requests if is_extraction(request)]


def last_step(model):
    """All the text of the agent's latest request."""
    return "\n".join(said([r for r in model.requests if not is_extraction(r)][-1]))


def extractor_says(model, *answers, otherwise="Nothing to do."):
    """Each answer is a list of memories, or a raw answer. After the last, it finds nothing.

    A memory's `cites` is some text of the event that it names as its source.
    """
    waiting = list(answers)

    def respond(request):
        if not is_extraction(request):
            return say(otherwise)
        answer = waiting.pop(0) if waiting else []
        if not isinstance(answer, list):
            return answer
        return say(json.dumps({"memories": [_citing(each, said(request)[1]) for each in answer]}))

    model.respond = respond


def _citing(memory, source):
    memory = dict(memory)
    if "sources" not in memory:
        words = re.escape(memory.pop("cites", memory["text"]))
        memory["sources"] = [int(re.search(rf"^\[(\d+)\] .*{words}", source, re.MULTILINE)[1])]
    return memory


def every_request_rebuilds(session):
    calls = events(session, "MODEL_CALL")
    return bool(calls) and all(rebuild(session, call.body).verdict == "matches" for call in calls)
