"""Lists the commands in a command line, including those that its commands would start.

The grammar finds the commands. Their words are split by `words.py`, since the grammar cuts some
words in two, joins some lines, and overlooks substitutions in here-documents and `${...}`.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tree_sitter import Node

from agents_app.shell.grammar import parse
from agents_app.shell.words import (
    HOLE,
    MARKS,
    Unreadable,
    Words,
    is_known,
    split_words,
    unknown,
    written,
)
from agents_app.shell.wrappers import Script, started_by, without_prefixes

MAX_CHARS = 200_000
MAX_WORDS = 5_000
MAX_DEPTH = 16

_COMMANDS = {"command", "declaration_command", "unset_command"}
_REDIRECTS = {"file_redirect", "heredoc_redirect", "herestring_redirect"}
_SUBSTITUTIONS = {"command_substitution", "process_substitution"}
_EXPANSIONS = {*_SUBSTITUTIONS, "expansion", "arithmetic_expansion", "array"}
_ACTIVE = re.compile(r"\\.|`((?:\\.|[^`\\])*)`|\$\(\(?|[<>]\(|`", re.DOTALL)
_CAT_OF_TEXT = re.compile(r"\$\(\s*cat\s*<<\s*(['\"]?)(\w+)\1\n(.*?)\n\2\s*\)", re.DOTALL)


def commands_in(line: str | Sequence[str]) -> list[Words]:
    """Return the words of each command in a line, or in a list of arguments.

    A command that cannot be known at all is one unknown word, which says what it stands for.
    """
    listing = _Listing()
    try:
        if MARKS.search("".join(line)):
            raise Unreadable("it cannot be parsed")
        if isinstance(line, str):
            listing.add_script(line, 0)
        else:
            listing.spend(sum(map(len, line)), 0)
            listing.add_command(list(line), None, 0)
    except Unreadable as cause:
        listing.add_unknown(f"this command line, since {cause}")
    return listing.commands


@dataclass
class _Listing:
    commands: list[Words] = field(default_factory=list)
    chars: int = 0
    words: int = 0

    def spend(self, chars: int, depth: int) -> None:
        """Count text against the limits. What is read again, as for `bash -c`, counts again."""
        self.chars += chars
        if self.chars > MAX_CHARS or self.words > MAX_WORDS:
            raise Unreadable("it is too long")
        if depth > MAX_DEPTH:
            raise Unreadable("it is nested too deeply")

    def add_unknown(self, what: str) -> None:
        self.commands.append([unknown(what, several=True)])

    def add_script(self, text: str, depth: int) -> None:
        if not is_known(text):  # A value that is parsed again can hold any command.
            self.add_unknown(text)
        self.spend(len(text), depth)
        root, text = parse(written(text))
        _Tree(self, text).walk(root, depth)

    def add_command(self, words: Words, stdin: str | None, depth: int) -> None:
        self.words += len(words)
        self.spend(0, depth)
        if not (words := without_prefixes(words)):
            return
        if not is_known(words[0]):
            self.add_unknown(words[0])
            return
        self.commands.append(words)
        for inner in started_by(words, stdin):
            if isinstance(inner, Script):
                self.add_script(inner.text, depth + 1)
            else:
                self.add_command(inner, stdin, depth + 1)

    def add_substitutions(self, text: str, depth: int, *, is_document: bool = False) -> None:
        """Add the commands in text that is expanded, and in which quotes protect nothing."""
        position = 0
        while found := _ACTIVE.search(text, position):
            position = found.end()
            if found[1] is not None:
                self.add_script(re.sub(r"\\([$`\\])", r"\1", found[1]), depth + 1)
            elif found[0] == "`":
                raise Unreadable("it cannot be parsed")
            elif found[0] == "$((":  # Arithmetic, unless it is `$((a); b)`.
                end = _closing_bracket(text, position)
                self.spend(end - position, depth)
                if not text.startswith("))", end):
                    end = _closing_bracket(text, position - 1)
                    self.add_script(text[position - 1 : end], depth + 1)
                    position = end
            elif found[0] == "$(" or (found[0] in ("<(", ">(") and not is_document):
                end = _closing_bracket(text, position)
                self.add_script(text[position:end], depth + 1)
                position = end


@dataclass
class _Tree:
    listing: _Listing
    text: str

    def walk(self, root: Node, depth: int) -> None:
        """Add every command under a node. It keeps a stack, since a long list is a deep tree."""
        self.listing.spend(0, depth)
        stack: list[tuple[Node, list[Node]]] = [(root, [])]
        while stack:
            node, redirects = stack.pop()
            children = node.named_children
            if node.type in _COMMANDS:
                self._command(node, redirects, depth)
            elif node.type in ("redirected_statement", "list", "pipeline", "negated_command"):
                # A redirection belongs to the last command before it.
                own = [each for child in children for each in _redirects_in(child)]
                body = [child for child in children if child.type not in _REDIRECTS]
                stack += [(each, []) for child in children[::-1] for each in _continuation(child)]
                if body:
                    stack += [(body.pop(), own + redirects), *((each, []) for each in body[::-1])]
                else:
                    self._command(None, own + redirects, depth)
            elif redirects:
                stack.append((node, []))
                self._command(None, redirects, depth)
            elif node.type in _REDIRECTS:
                stack += [(each, []) for each in _continuation(node)]
                self._command(None, list(_redirects_in(node)), depth)
            elif node.type in _EXPANSIONS - {"array"} and node != root:
                self._expansion(node, depth)
            elif node.type in ("word", "regex", "extglob_pattern"):
                self.listing.add_substitutions(self._source(node), depth)
            else:
                stack += [(child, []) for child in children[::-1]]

    def _command(self, node: Node | None, redirects: list[Node], depth: int) -> None:
        parts = node.children if node else []
        stdin, strays = None, []
        for redirect in (*(part for part in parts if part.type in _REDIRECTS), *redirects):
            if redirect.type == "heredoc_redirect":
                stdin = self._document(redirect, depth)
                strays += redirect.children_by_field_name("argument")
                continue
            operator = next(each.type for each in redirect.children if not each.is_named)
            after = [each for each in redirect.named_children if each.type != "file_descriptor"]
            targets = 0 if operator.endswith("-") else 1
            target = [word for line in self._lines(after[:targets], depth) for word in line]
            strays += after[targets:]  # The grammar takes the words after a file for more files.
            if operator.startswith("<"):
                stdin = " ".join(target) if operator == "<<<" else None
        nodes = [part for part in parts if part.type not in _REDIRECTS] + strays
        *earlier, last = self._lines(nodes, depth) or [[]]
        for words in earlier:
            self.listing.add_command(words, None, depth)
        self.listing.add_command(last, stdin, depth)

    def _lines(self, nodes: list[Node], depth: int) -> list[Words]:
        pieces, holes = [], []
        position = nodes[0].start_byte if nodes else 0
        for node in nodes:
            gap = self.text[position : node.start_byte]
            is_blank = not gap.replace("\\\n", "").strip()
            pieces.append(gap if is_blank else "\n" if "\n" in gap.replace("\\\n", "") else " ")
            position = node.start_byte
            for hole in _expansions_in(node):
                source = self._source(hole)
                start = hole.end_byte - len(source.lstrip())  # It may begin with a space.
                pieces += [self.text[position:start], HOLE]
                holes.append(source.lstrip())
                position = hole.end_byte
                self._expansion(hole, depth)
            pieces.append(self.text[position : node.end_byte])
            position = node.end_byte
        waiting = iter(holes)
        return split_words("".join(pieces), lambda is_quoted: _value(next(waiting), is_quoted))

    def _expansion(self, node: Node, depth: int) -> None:
        source = self._source(node).lstrip()
        if node.type == "array" or (node.type in _SUBSTITUTIONS and source.endswith(")")):
            self.walk(node, depth + 1)
        else:
            self.listing.add_substitutions(source, depth)

    def _document(self, redirect: Node, depth: int) -> str:
        """Return a here-document's text, having checked that it ends where Bash would end it."""
        parts = {child.type: child for child in redirect.children}
        opening = self._source(parts["heredoc_start"])
        delimiter = re.sub(r"""['"\\]""", "", opening)
        start = self.text.rfind("\n", 0, parts["heredoc_body"].start_byte) + 1
        *lines, closing = self.text[start : redirect.end_byte].split("\n")
        if "<<-" in parts:
            lines, closing = [line.lstrip("\t") for line in lines], closing.lstrip("\t")
        is_closed = (
            closing == delimiter and self.text[redirect.end_byte : redirect.end_byte + 1] in "\n)"
        )
        if not is_closed or delimiter in lines:
            raise Unreadable("it cannot be parsed")
        body = "\n".join(lines)
        if opening != delimiter:
            return body
        self.listing.add_substitutions(body, depth, is_document=True)
        return re.sub(r"\\([$`\\])|[$`]", lambda found: found[1] or unknown(found[0]), body)

    def _source(self, node: Node) -> str:
        return self.text[node.start_byte : node.end_byte]


def _value(source: str, is_quoted: bool) -> str:
    """Return what an expansion gives. Only `"$(cat <<'EOF' ...)"` is known beforehand."""
    if is_quoted and (found := _CAT_OF_TEXT.fullmatch(source)):
        quote, delimiter, text = found.groups()
        if delimiter not in text.split("\n") and (quote or not re.search(r"[$`\\]", text)):
            return text.rstrip("\n")
    is_list = source.startswith("${") and "@" in source
    return unknown(source, several=is_list or (not is_quoted and source[0] in "$`"))


def _expansions_in(node: Node) -> Iterator[Node]:
    stack = [node]
    while stack:
        if (node := stack.pop()).type in _EXPANSIONS:
            yield node
        else:
            stack += node.named_children[::-1]


def _redirects_in(node: Node) -> Iterator[Node]:
    if node.type in _REDIRECTS:
        yield node
    if node.type == "heredoc_redirect":
        yield from (child for child in node.children if child.type in _REDIRECTS)


def _continuation(node: Node) -> list[Node]:
    """Return what follows a here-document on its first line, which the grammar puts inside it."""
    if node.type != "heredoc_redirect":
        return []
    piped = [child for child in node.children if child.type == "pipeline"]
    return piped + node.children_by_field_name("right")


def _closing_bracket(text: str, start: int) -> int:
    level = 1
    for bracket in re.compile(r"""\\.|'[^']*'|"[^"]*"|[()]""").finditer(text, start):
        level += {"(": 1, ")": -1}.get(bracket[0], 0)
        if not level:
            return bracket.start()
    raise Unreadable("it cannot be parsed")
