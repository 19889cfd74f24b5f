"""What the stand-in says back to a person."""

import re

from harness_site.demo.stand_in.reading import FleetStatus, Heard, Situation
from harness_site.demo.stand_in.remembering import talk_of_memory
from harness_site.demo.stand_in.wishes import MAX_READ_CHARS, Wishes, heed, is_understood
from harness_site.demo.stand_in.wording import counted, listing
from sessions_app.log.token_count import clip

_PHRASINGS = (
    "Try “never run more than 6 instances”, “never launch H100”, “make no changes” or "
    "“lift the limits”, or ask me for the status or the cost."
)


def respond(heard: Heard, situation: Situation) -> str:
    if heard.kind == "retired":
        return f"That standing order no longer applies. {_in_force(situation.wishes)}"
    if is_understood(heard.text):
        return _acknowledge(heard, situation)
    if heard.kind == "decision":
        return f"I have your note: “{_as_typed(heard.text)}”"
    if heard.kind != "order" and (reply := talk_of_memory(heard.text, situation.memories)):
        return reply
    if heard.kind != "order" and (reply := _answer_question(heard.text, situation)):
        return reply
    return (
        f"**I did not understand** “{_as_typed(heard.text)}”, so it changes nothing. "
        f"I am a rule-based stand-in, not a language model. {_PHRASINGS}"
    )


def describe(status: FleetStatus) -> str:
    states = ("running", "loading", "unresponsive")
    counts = listing(f"{len(ids)} {state}" for state in states if (ids := status.ids(state)))
    return (
        f"Capacity is {status.capacity} against a target of {status.target} "
        f"({status.percent_of_target}%), with {counts} and "
        f"{counted(status.pending_tasks, 'task')} pending."
    )


def _acknowledge(heard: Heard, situation: Situation) -> str:
    sentences = ["Understood.", _in_force(situation.wishes)]
    if heard.kind != "order" and heed(situation.wishes, heard.text) != situation.wishes:
        sentences.append("Where a standing order or my instructions are stricter, they win.")
    if heard.kind == "chat":
        sentences.append("That holds in this session; my scheduled runs read the `fleet` thread.")
    return " ".join(sentences)


def _in_force(wishes: Wishes) -> str:
    if phrases := wishes.phrases():
        return f"I will {listing(f'**{phrase}**' for phrase in phrases)}."
    return "I am under no limits from you."


def _answer_question(text: str, situation: Situation) -> str | None:
    text, status = text[:MAX_READ_CHARS].strip().lower(), situation.status

    def asks(topics: str) -> bool:
        is_question = "?" in text or re.match(r"(how|what|why|who|tell|show)\b|\w+\W*$", text)
        return bool(is_question and re.search(rf"\b(?:{topics})\b", text))

    if asks("why|explain") and situation.last_reason:
        return f"The reason for my last verdict: {situation.last_reason}"
    if asks("limits?|orders?|constraints?"):
        return _in_force(situation.wishes)
    if status and asks("costs?|costing|spend|spending|price|bill"):
        size = counted(len(status.instances), "instance")
        return f"The fleet costs **${status.cost_per_hour:.2f} an hour**, for {size}."
    if status and asks("status|fleet|capacity|instances|queue|tasks|going|doing|happening"):
        return describe(status)
    if asks("who|help|you") or re.match(r"(hi|hello|hey)\b", text):
        return f"I am a rule-based stand-in for a language model, minding a GPU fleet. {_PHRASINGS}"
    if re.match(r"(thanks|thank you|good job|well done)\W*$", text):
        return "You are welcome."
    return None


def _as_typed(text: str) -> str:
    """Quote a message: short, on one line, and with nothing that Markdown would act on."""
    short = clip(" ".join(text[:MAX_READ_CHARS].split()), 160, " … ")
    return re.sub(r"([\\`*_\[\]<>&~|])", r"\\\1", short)
