"""The stand-in's reply to one request. Pure."""

from dataclasses import replace

from harness_site.demo.stand_in.deciding import conclude, decide
from harness_site.demo.stand_in.reading import read_situation
from harness_site.demo.stand_in.remembering import extract, is_extraction_request
from harness_site.demo.stand_in.summarising import is_summary_request, summarise
from harness_site.demo.stand_in.talking import respond
from harness_site.demo.stand_in.wire import Answer, ChatRequest


def answer(request: ChatRequest) -> Answer:
    if is_summary_request(request):
        return Answer(summarise(request.messages[-1].text))
    if is_extraction_request(request.system):
        return Answer(extract(request.messages[-1].text))
    return _take_step(request)


def _take_step(request: ChatRequest) -> Answer:
    situation = read_situation(request)
    responses = [respond(heard, situation) for heard in situation.unanswered]
    # A conversation cannot see what the main session launched or was told, so it only talks.
    is_chat = any(heard.kind == "chat" for heard in situation.unanswered)
    if is_chat and not situation.calls:
        step = conclude("hold", "Answered a message.", "", situation)
    else:
        step = decide(situation)

    text = "\n\n".join(dict.fromkeys(filter(None, [*responses, step.text])))
    if all(tool.function.name != "verdict" for tool in request.tools):
        step = replace(step, calls=tuple(call for call in step.calls if call[0] != "verdict"))
    return replace(step, text=text)
