"""Proposes a change to a rule that asked, so that calls like the one on its card stop asking."""

import re
from contextlib import suppress
from dataclasses import dataclass

from agents_app.definition.rules import Rule
from agents_app.events import ApprovalRequested
from agents_app.expressions import MAX_CHARS, Unevaluable, evaluate
from agents_app.models import Approval
from agents_app.oversight.facts import gather_facts
from agents_app.oversight.rules import Facts, Judgement, as_logged, judge
from agents_app.oversight.visible_text import cel_literal
from agents_app.shell.calls import command_of
from agents_app.shell.words import is_known
from sessions_app.errors import Conflict
from sessions_app.log.read import get_event, read_backwards
from sessions_app.masking.mask import contains_mask

MAX_COMMANDS = 30
"""In a longer line, the exception is for the whole line rather than for one of its commands."""

_LISTING = re.compile(r"\bcommands\((?:command|args\.\w+)\)")


@dataclass(frozen=True)
class AskedCall:
    """The call on a card, and the agent's rules as they are now."""

    request: ApprovalRequested
    rules: list[Rule]
    facts: Facts

    @classmethod
    def of(cls, approval: Approval) -> "AskedCall":
        agent, session = approval.agent, approval.session
        asked = get_event(session, approval.request_seq)
        if asked.redacted:
            raise Conflict("This request has been redacted.", code="redacted")
        request = asked.as_a(ApprovalRequested)
        calls = read_backwards(session, asked.seq, event_type="TOOL_CALL")
        call = next(each for each in calls if each.payload["call_id"] == request.call_id)
        rules = [rule for rule in agent.definition.rules if rule.covers(request.tool)]
        return cls(request, rules, gather_facts(agent, session, rules, call, request.arguments))

    def rule_at(self, place: int) -> Rule | None:
        """Return the rule in this place on the card, unless it has been changed or removed."""
        shown = self.request.rules[place : place + 1]
        return next((rule for rule in self.rules if as_logged(rule) in shown), None)

    def judged_with(self, old: Rule, new: Rule, ask_by_default: str = "") -> Judgement:
        rules = [new if rule == old else rule for rule in self.rules]
        covering = [rule for rule in rules if rule.covers(self.facts.tool)]
        return judge(covering, self.facts, ask_by_default)

    def narrowed(self, rule: Rule) -> Rule | None:
        """Return the rule with an exception for this call, if one can be written."""
        for when in (self._without_its_commands(rule), self._without_the_call(rule)):
            fits = when and len(when) <= MAX_CHARS and not contains_mask(when)
            if fits and not self._stops(rule, when):
                return rule.model_copy(update={"when": when})
        return None

    def _without_its_commands(self, rule: Rule) -> str:
        """Leave out just the commands that matched. The rest of any line is judged as before."""
        when = rule.when or ""
        if not (listing := _LISTING.search(when)):
            return ""
        commands, args = [], self.facts.args
        with suppress(Unevaluable):
            commands = evaluate(listing[0], {"args": args, "command": command_of(args)})
        known = dict.fromkeys(cel_literal(words) for words in commands if all(map(is_known, words)))
        if len(known) > MAX_COMMANDS:
            return ""
        matched = [each for each in known if self._stops(rule, _filtered(when, f"c == {each}"))]
        return _filtered(when, " && ".join(f"c != {each}" for each in matched)) if matched else ""

    def _without_the_call(self, rule: Rule) -> str:
        args = self.facts.args
        if command := command_of(args):
            differs = f"command != {cel_literal(command)}"
        elif isinstance(path := args.get("file_path"), str):
            differs = f"!(has(args.file_path) && args.file_path == {cel_literal(path)})"
        else:
            differs = f"args != {cel_literal(args)}"
        if rule.tool != self.facts.tool:
            differs = f"(tool != {cel_literal(self.facts.tool)} || {differs})"
        if not rule.when:
            return differs
        ending = "\n" if "//" in rule.when else ""  # It may end in a comment.
        return f"{differs}\n&& ({rule.when}{ending})"

    def _stops(self, rule: Rule, when: str) -> bool:
        return judge([rule.model_copy(update={"when": when})], self.facts).then != "allow"


def _filtered(when: str, test: str) -> str:
    return _LISTING.sub(lambda found: f"{found[0]}.filter(c, {test})", when)
