"""Cards for commands and edits, and changing a rule from its card."""

import html
import json
import re

import pytest

from agents_app.definition.rules import Rule
from agents_app.models import Agent
from agents_app.oversight.approvals import decide, pending
from agents_app.oversight.call_view import view_of
from agents_app.oversight.rules import Facts, judge
from agents_app.setup.edit import add_starter_rules, key_of, replace_rule
from tests.support.agents import OPERATOR, make_agent, run, work
from tests.support.api import Api
from tests.support.model_server import call
from tests.support.pages import HTMX, markup, words

PATCH = "*** Begin Patch\n*** Update File: a.py\n@@ def f():\n-old\n+new\n*** End Patch\n"


@pytest.fixture
def coder(db, model, tools):
    bash = f'[[agents.fleet.tools]]\nname = "Bash"\nurl = "{tools.url}/bash"\n'
    agent = make_agent(model, bash + tools.fleet)
    add_starter_rules(agent, actor=OPERATOR)
    return agent


@pytest.fixture
def held(coder, model):
    def held(tool="Bash", **arguments):
        model.script(call(tool, **arguments))
        run(Agent.objects.get())
        return pending().get()

    return held


def form_of(page):
    fields = dict(re.findall(r'<textarea[^>]* name="(\w+)"[^>]*>(.*?)</textarea>', page, re.DOTALL))
    fields["tool"] = re.search(r'name="tool" value="([^"]*)"', page)[1]
    return {name: html.unescape(value) for name, value in fields.items()} | {"then": "ask"}


def narrow(admin, request):
    url = f"/inbox/approvals/{request.pk}/rules/0/"
    assert url in markup(admin.get("/inbox/"))
    page = markup(admin.get(url))
    assert admin.post(url, form_of(page) | {"save": "yes"}).status_code == 302
    return words(page)


def then(tool="Bash", **arguments):
    rules = [rule for rule in Agent.objects.get().definition.rules if rule.covers(tool)]
    return judge(rules, Facts(tool, arguments, {})).then


@pytest.mark.parametrize(
    ("arguments", "text", "others"),
    [
        ({"cmd": "ls -l", "workdir": "/"}, "ls -l", {"workdir": "/"}),
        ({"command": ["sh", "-c", "a b"]}, "sh -c 'a b'", {}),
        ({"input": PATCH}, PATCH.strip(), {}),
        (
            {"file_path": "a", "old_string": "x\ny", "new_string": "x\nz\n", "replace_all": True},
            " x\n-y\n+z\n+",
            {"replace_all": True},
        ),
        (
            {"file_path": "a", "edits": [{"old_string": "x", "new_string": "", "all": True}]},
            '@@ Edit 1 of 1 {"all":true}\n-x',
            {},
        ),
        (
            {"file_path": "a", "content": "-x\n", "edits": [1]},
            "@@ The whole file, replacing any that is there\n+-x",
            {"edits": [1]},
        ),
    ],
)
def test_each_argument_is_in_the_command_or_diff_or_else_listed(arguments, text, others):
    view = view_of(arguments)
    assert ([block.text for block in view.blocks], view.others) == ([text], others)


def test_arguments_of_another_shape_are_all_listed():
    odd = {"command": [1], "cmd": "", "input": "text", "file_path": "a", "old_string": "x"}
    assert (view_of(odd).blocks, view_of(odd).others) == ([], odd)


@pytest.mark.parametrize("address", ["/inbox/", "/sessions/fleet/"])
def test_a_command_stays_text_and_hides_no_character(held, operator, address):
    arguments = {"command": "rm -rf <b>a\u202eb\x1b[2K\r", "why\u200b": "c\u2066"}
    held(**arguments)
    page = markup(operator.get(address))

    assert '<pre class="code command"><span>rm -rf &lt;b&gt;a<mark' in page
    assert not set(page) & set("\u202e\x1b\r\u200b\u2066")
    assert {"202E", "001B", "000D", "200B", "2066"} == set(re.findall(r"⟨U\+(\w+)⟩", page))
    editor = re.search(r'name="arguments"[^>]*>(.*?)</textarea>', page, re.DOTALL)[1]
    assert json.loads(html.unescape(editor)) == arguments
    assert "Stop asking" not in page


def test_an_exception_frees_that_command_alone_and_decides_nothing(held, admin, tools):
    decide(held(command="rm -rf build"), "approve", actor=OPERATOR)
    work()
    request = held(command="rm -rf build && make")

    page = narrow(admin, request)
    assert "would run without asking" in page
    assert "no longer stop 1 past call Bash $ rm -rf build" in page
    assert (pending().get(), len(tools.hits("/bash"))) == (request, 1)
    assert then(command="make clean; rm -rf 'build'") == "allow"
    for line in ("rm -rf build /", "rm -rf build; rm -rf src", "rm -rf $DIR"):
        assert then(command=line) == "ask"
    assert admin.get(f"/inbox/approvals/{request.pk}/rules/0/").status_code == 409
    assert "Stop asking" not in markup(admin.get("/inbox/"))


def test_a_line_that_cannot_be_known_gets_an_exception_for_its_exact_text(held, admin):
    narrow(admin, held(command='rm -rf "$out" # é\u200b'))
    assert then(command='rm -rf "$out" # é\u200b') == "allow"
    assert then(command='rm -rf "$HOME"') == "ask"


def test_the_page_says_what_would_still_ask(held, admin):
    request = held(command="rm -rf build; git push -f")
    url = f"/inbox/approvals/{request.pk}/rules/0/"
    page = markup(admin.get(url))
    assert "would still ask. A force push" in words(page)

    edited = admin.post(url, form_of(page) | {"when": "true", "then": "deny"}, headers=HTMX)
    assert "would be denied" in words(markup(edited))


def test_any_other_call_gets_an_exception_for_its_arguments(coder, held, admin):
    replace_rule(coder, None, Rule(tool="*_*", then="ask"), actor=OPERATOR)
    page = narrow(admin, held("delete_volume", id="v-1", tags=[1, None, {"a": 2.5}]))

    assert "would still ask. The tool is destructive" in page
    assert then("delete_volume", id="v-1", tags=[1, None, {"a": 2.5}]) == "allow"
    assert then("delete_volume", id="v-2") == "ask"


def test_no_exception_is_proposed_for_a_call_that_would_not_fit(held, admin):
    request = held(command="rm -rf " + "x" * 3000)
    page = words(markup(admin.get(f"/inbox/approvals/{request.pk}/rules/0/")))
    assert "No exception could be proposed" in page


def test_the_api_proposes_the_same_rule_under_its_key(coder, held):
    request, api = held(command="git push -f origin mine"), Api.with_role("admin")
    [(key, rule)] = api.get(f"/approvals/{request.pk}/narrowed-rules")["rules"].items()

    assert key == key_of(coder.definition.rules[1])
    api.send("PUT", f"/agents/fleet/rules/{key}", rule)
    assert then(command="git push -f origin mine") == "allow"
    assert then(command="git push -f origin main") == "ask"
