import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents_app.definition.tools import McpServer
from sessions_app.errors import Invalid
from tests.support.agents import make_agent

FILES = '\n[[agents.fleet.mcp]]\nname = "files"\ncommand = ["files-server"]\n'


def rule(tool, more='then = "deny"'):
    return f'\n[[agents.fleet.rules]]\ntool = "{tool}"\n{more}\n'


def test_no_two_tools_of_any_servers_share_a_name():
    servers = [McpServer(name=name, command=("x",)) for name in ("a", "a_b", "a-", "b" * 32)]

    @given(st.sets(st.text("ab_.- é", max_size=4) | st.text("a_", min_size=28), max_size=40))
    def check(own_names):
        names = [server.name_for(own) for server in servers for own in own_names]
        assert len(set(names)) == len(names)
        assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names)
        assert all(sum(server.offers(name) for server in servers) == 1 for name in names)

    check()


@pytest.mark.parametrize(
    ("tables", "complaint"),
    [
        (FILES + rule("delete"), "rules[0].tool: The agent has no tool delete. A tool delete of"),
        (FILES + rule("files.delete"), "would be files__delete"),
        (FILES + rule("files__notes.find"), "would be files__notes__find"),
        (FILES + rule("files__" + "x" * 90), "would be files__" + "x" * 44 + "___"),
        (FILES + rule("file__*"), "are named files__TOOL"),
        (FILES + rule("files__notes.*"), "with __ for a dot"),
        (FILES + 'tools = ["read"]' + rule("files__reed"), "files has files__read"),
        (FILES + rule("files__*", 'requires = "stat"'), "rules[0].requires"),
        (FILES + rule("files__*", 'requires = "files__st*"'), "rules[0].requires"),
        ('observe = "stat"' + FILES, "would be files__stat"),
        ('observe = "files__stat"' + FILES, 'files must give it the effect "read"'),
        (
            FILES
            + '[[agents.fleet.tools]]\nname = "files__x"\npython = "os:getcwd"\nparameters = {}',
            "would pass for",
        ),
        (FILES + 'tools = ["a"]\neffects = { b = "read" }', "b, which is not among `tools`"),
        (FILES + 'pass_env = ["HARNESS_SECRET_KEY"]', "the console's own secret"),
        (FILES.replace('"files"', '"my__files"'), "mcp[0].name"),
        (FILES.replace('["files-server"]', '"files-server --all"'), "no shell is used"),
    ],
)
def test_apply_refuses_a_name_that_no_server_could_have(model, tables, complaint):
    with pytest.raises(Invalid, match=re.escape(complaint)):
        make_agent(model, tables)


@pytest.mark.parametrize(
    "pattern", ["files__delete", "files__*", "fi*", "*delete*", "files__[rw]m"]
)
def test_apply_takes_a_name_that_a_server_could_have_without_starting_it(model, pattern):
    assert make_agent(model, FILES + rule(pattern)).definition.rules[0].tool == pattern
