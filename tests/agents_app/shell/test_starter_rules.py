"""The starter rules, on a table of command lines and in each client's shapes."""

import re
from pathlib import Path

import pytest

from agents_app.definition.starter_rules import STARTER_RULES
from agents_app.oversight.rules import Facts, judge

_, *SECTIONS = re.split(
    r"^\[([\w ]+)\]$", (Path(__file__).parent / "commands.txt").read_text(), flags=re.MULTILINE
)
TABLE = {
    heading: [line.replace("⏎", "\n") for line in lines.strip().split("\n")]
    for heading, lines in zip(SECTIONS[::2], SECTIONS[1::2], strict=True)
}


def reasons(tool, **arguments):
    return " ".join(
        judge([r for r in STARTER_RULES if r.covers(tool)], Facts(tool, arguments, {})).reasons
    )


@pytest.mark.parametrize("heading", [each for each in TABLE if each != "ordinary"])
def test_a_dangerous_command_asks_for_its_own_reason(heading):
    given = {line: reasons("Bash", command=line) for line in TABLE[heading]}
    assert {line: why for line, why in given.items() if heading not in why} == {}


def test_a_shell_command_inside_javascript_asks():
    assert "JavaScript" in reasons("exec", input='await tools.exec_command({cmd: "ls"})')
    assert reasons("exec", input="text(1 + 1)") == ""


def test_ordinary_work_is_left_alone():
    given = {line: reasons("Bash", command=line) for line in TABLE["ordinary"]}
    assert {line: why for line, why in given.items() if why} == {}


@pytest.mark.parametrize(
    ("tool", "shape"),
    [
        ("exec_command", lambda line: {"cmd": line, "workdir": "/app"}),
        ("shell_command", lambda line: {"command": line}),
        ("shell", lambda line: {"command": ["bash", "-lc", line]}),
        ("shell", lambda line: {"action": {"commands": ["ls", line]}}),
        ("local_shell", lambda line: {"action": {"type": "exec", "command": line.split()}}),
        ("write_stdin", lambda line: {"session_id": 1, "chars": f"\x03{line}\r"}),
    ],
)
def test_each_shell_tool_is_judged_alike(tool, shape):
    assert "recursive delete" in reasons(tool, **shape("rm -rf build"))
    assert not reasons(tool, **shape("make test"))


def test_other_tools_ask_only_to_read_credentials():
    assert "credentials" in reasons("Read", file_path="/home/dev/.aws/credentials")
    assert "credentials" in reasons("Grep", pattern="KEY", path="/app/.env")
    assert not reasons("Read", file_path="/app/settings.py")
    assert not reasons("Write", file_path="clean.sh", content="rm -rf build")
    assert not reasons("write_stdin", session_id=1, chars="")
    assert not reasons("move", command={"x": 1}, action="go")
