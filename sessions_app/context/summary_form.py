"""Tells a summary in the form asked for from whatever else a model may answer. Pure."""

import re

from sessions_app.llm.replies import wrote_call_as_text

_BULLET = re.compile(r"\s*+(?:[-*+–—]\s|[•·▪‣●◦・]|-(?=[^\W\d])|\(?\d{1,2}(?:[.)](?!\d)|[、．）]))")
_NON_ANSWER = re.compile(
    r"\W*+(?:(?:I['’]m |I am )?sorry\b|I apologi[sz]e|(?:done|ok|okay)\W*+\Z"
    r"|I(?: can['’]?t| cannot| won['’]t|(?:['’]m| am) (?:unable|not able) to)"
    r" (?:help|assist|summari[sz]e|comply|provide|do that))",
    re.IGNORECASE,
)


def flaw_in(text: str, previous: str = "") -> str | None:
    """Say why the text cannot replace the `previous` summary, if it cannot.

    Small models vary the marker and the number of bullets, wrap them, and add a heading or a
    lead-in. All of that passes, as long as most of the words are in bullets.
    """
    bullets, prose = _bullets_and_prose(text)
    if wrote_call_as_text("\n".join(prose)):
        return "was a tool call"
    said = sum(len(line) for line in prose if not line.rstrip("* ").endswith((":", "：")))
    if not bullets or (said > sum(map(len, bullets)) and len(bullets) < 3):
        return "was not a list of bullets"
    if _NON_ANSWER.match(text) and (len(bullets) == 1 or not _BULLET.match(text)):
        return "was a refusal, or said nothing"
    if len(bullets) == 1 and len(text) * 4 < len(previous):
        return "was one short bullet, which cannot hold the previous summary"
    return None


def _bullets_and_prose(text: str) -> tuple[list[str], list[str]]:
    bullets: list[str] = []
    prose: list[str] = []
    for line in filter(str.strip, text.splitlines()):
        if (marker := _BULLET.match(line)) and any(map(str.isalnum, line[marker.end() :])):
            bullets.append(line)
        elif not (bullets and line[0].isspace()):  # An indented line continues its bullet.
            prose.append(line)
    return bullets, prose
