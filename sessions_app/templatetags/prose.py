"""Shows text that came from a person, a model or a tool. None of it can act on the page."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import nh3
from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from pydantic import BaseModel

from sessions_app.log.packing import EXCERPT_GAP
from sessions_app.log.token_count import clip
from sessions_app.values import well_formed

register = template.Library()

_TAGS = {"p", "br", "hr", "a", "em", "strong", "s", "code", "pre", "blockquote", "ul", "ol", "li"}
_TAGS |= {"h1", "h2", "h3", "h4", "h5", "h6", "table", "thead", "tbody", "tr", "th", "td"}
_CLEANER = nh3.Cleaner(
    tags=_TAGS,
    attributes={"a": {"href"}, "ol": {"start"}},
    url_schemes={"http", "https", "mailto"},
    link_rel="noopener noreferrer nofollow",
    set_tag_attribute_values={"a": {"target": "_blank"}},
)
_PLAIN_PARAGRAPH = re.compile(r"[^\W\d_](?:[^\s\0&<>*_~`\[\\]++| (?!\Z))*+")
"""One line that starts with a letter, and has nothing that Markdown or HTML gives a meaning."""
MAX_MARKDOWN_PIECES = 1_000
"""Lines and cells, beyond one for every twenty characters."""
MAX_LINK_CHARS_PER_CHAR = 12
"""Percent-encoding alone can make an address twelve times as long."""
_TABLE_RULE = re.compile(r"^[ \t>|:-]++$", re.MULTILINE)
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[{\[]\s*[}\]]|[^\s{}\[\],:"]+|\S')


@dataclass(frozen=True)
class Excerpt:
    text: str
    clipped: bool


@cache
def _parser() -> MarkdownIt:
    # Without the image rule an image is a link, so that reading never makes a request.
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True})
    return parser.enable(["table", "strikethrough"]).disable("image")


@register.filter
def markdown(text: str) -> SafeString:
    """Render it, or show it as it is if rendering would cost far more than prose does."""
    if _PLAIN_PARAGRAPH.fullmatch(text):
        return mark_safe(f"<p>{text}</p>\n")
    pieces = text.count("\n")
    for block in text.split("\n\n") if "|" in text else ():
        # Each row of a table has as many cells as its heading, however short the row is.
        rules = [rule.count("|") for rule in _TABLE_RULE.findall(block)]
        pieces += max(rules, default=0) * block.count("\n")
    if pieces > MAX_MARKDOWN_PIECES + len(text) // 20:
        return format_html("<pre>{}</pre>", text)
    parser = _parser()
    tokens = parser.parse(text)
    # Each use of a reference repeats its address and title, however short the use is.
    spans = (span for token in tokens for span in token.children or ())
    repeated = sum(len(str(value)) for span in spans for value in span.attrs.values())
    if repeated > MAX_LINK_CHARS_PER_CHAR * len(text):
        return format_html("<pre>{}</pre>", text)
    return mark_safe(_CLEANER.clean(parser.renderer.render(tokens, parser.options, {})))


@register.filter
def excerpt(text: str, chars: int) -> Excerpt:
    shown = clip(text, chars, "\n[… clipped …]\n")
    return Excerpt(shown, clipped=len(text) > chars or EXCERPT_GAP in text)


@register.filter
def one_line(text: str, chars: int = 200) -> str:
    words = " ".join(text[: chars * 4].split())
    return words if len(words) <= chars else words[: chars - 1] + "…"


@register.filter
def as_json(value: Any) -> str:
    data = value.model_dump(mode="json") if isinstance(value, BaseModel) else value
    return well_formed(json.dumps(data, indent=2, ensure_ascii=False))


@register.filter
def inline_json(value: Any) -> str:
    return well_formed(json.dumps(value, ensure_ascii=False))


@register.filter
def argument(value: Any) -> str:
    """Show a tool's argument as JSON, so that 5 and "5" differ. A script keeps its lines."""
    return well_formed(value) if isinstance(value, str) and "\n" in value else inline_json(value)


@register.filter
def list_items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


@register.filter
def pairs(values: dict[str, Any]) -> list[tuple[str, Any]]:
    """A dictionary's items. In a template, `values.items` would find a key of that name first."""
    return list(values.items())


@register.filter
def indented(text: str) -> str:
    """JSON with line breaks, and any other text as it is. Only white space changes."""
    if text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            json.loads(text)
            return _indent(text)
    return text


def _indent(text: str) -> str:
    # Parsing and writing it again would round long numbers and drop repeated keys.
    pieces, depth = [], 0
    for token in _JSON_TOKEN.findall(text):
        depth += (token in ("{", "[")) - (token in ("}", "]"))
        new_line = "\n" + "  " * min(depth, 20)
        if token in ("{", "[", ","):
            pieces.append(token + new_line)
        elif token in ("}", "]"):
            pieces.append(new_line + token)
        else:
            pieces.append(": " if token == ":" else token)
    return "".join(pieces)
