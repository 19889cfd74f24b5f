"""What `commands()` lists, and what a rule makes of the words that it cannot know."""

import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents_app.definition.rules import Rule
from agents_app.expressions import evaluate
from agents_app.oversight.rules import Facts, judge
from agents_app.shell.parser import MAX_CHARS, MAX_DEPTH, MAX_WORDS, commands_in

PUSH = "commands(args.command).exists(c, c[0] == 'git' && 'push' in c)"


def judged(line, when=PUSH, then="deny"):
    return judge([Rule(tool="Bash", when=when, then=then)], Facts("Bash", {"command": line}, {}))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", []),
        ("A=1 B=2 # git push", []),
        (
            """a 'b c' "d\\"e" f\\ g h''i $'j\\n' "" é""",
            [["a", "b c", 'd"e', "f g", "hi", "j\n", "", "é"]],
        ),
        ("A=1 /bin/a -x 2>&1 >out y | b && c; (d) &", [["a", "-x", "y"], ["b"], ["c"], ["d"]]),
        ("sudo -u me a *.py", [["sudo", "-u", "me", "a", "*.py"], ["a", "*.py"]]),
        ("a \"$(cat <<'E'\n$b\nE\n)\"", [["cat"], ["a", "$b"]]),
        (["/bin/sh", "-c", "a; b"], [["sh", "-c", "a; b"], ["a"], ["b"]]),
        (["echo", "$(a)", "b c"], [["echo", "$(a)", "b c"]]),
    ],
)
def test_each_command_is_a_list_of_words_without_their_quotes(line, expected):
    assert evaluate("commands(line)", {"line": line}) == expected


@pytest.mark.parametrize(
    "line",
    [
        "echo $(git push)",
        'echo "a $(git push) b"',
        "echo `a` `git push`",
        "echo `echo \\`git push\\``",
        "echo ${x:-`git push`}",
        "echo ${x#$(git push)}",
        "echo $((1 + $(git push)))",
        "echo ${x:-$((a); git push)}",
        "x=$(git push)",
        "export x=(a $(git push))",
        "[[ -n $(git push) ]]",
        "cat <(git push)",
        "echo > $(git push)",
        "{ a; } > $(git push)",
        "f() { git push; }",
        "until a; do git push; done",
        "case $x in a) git push;; esac",
        "! time { git push; }",
        "gi\\\nt pu\\\nsh",
        "ls\n\\git push",
        "a | b | c\ngit push 2>&1 | d",
        "a | b | c\nA=1 git push > log",
        "a && git > log push",
        "'g'\"it\" pu\\sh",
        "cat <<E\n  $(git push)\nE",
        "cat <<E\n`git push`\nE",
        "cat <<E && git push\nx\nE",
        "cat <<E | git push\nx\nE",
        "cat > f <<'E'\nx\nE\ngit push",
        "bash <<'E'\ngit push\nE",
        "sudo sh <<-E\n\tgit push\n\tE",
        "sh <<< 'git push'",
        "bash -euo pipefail -c 'git push'",
        "eval 'git' push",
        "sudo -Eu me -- env -i -u A B=1 nohup nice -n5 timeout -s KILL 5 git push",
        "command exec -a x time -p stdbuf -oL git push",
        "env -S 'git push'",
        "xargs -0 -n 1 git push",
        "find . -name x -execdir git push \\;",
        "su - me -c 'git push'",
        "flock /tmp/lock -c 'git push'",
        "ssh -p 22 host git push",
        "watch -n 5 'git push'",
        "$HOME/bin/git push",
        "$CMD; git $VERB; git push",
    ],
)
def test_a_command_is_found_wherever_it_stands(line):
    assert judged(line).then == "deny"


@pytest.mark.parametrize(
    "line",
    [
        "$CMD x",
        'eval "$X"',
        'bash -c "echo $X"',
        "git $VERB",
        'git "pu$x"',
        "git $'\\x70ush'",
        "git {push,origin}",
        "sudo $OPTIONS ls",
        "echo push | xargs git",
        "cat script | sh",
        "sh < script",
        "source <(a)",
        "bash <<E\necho $X\nE",
        "cat <<E\nx\n E\n'\nE\ngit push #'",
        "if then (",
        "echo \ufdd0",
    ],
)
@pytest.mark.parametrize("then", ["allow", "deny"])
def test_what_could_match_once_it_runs_asks(line, then):
    judgement = judged(line, then=then)
    assert judgement.then == "ask"
    assert "cannot be known" in judgement.reasons[0]


@pytest.mark.parametrize(
    "line",
    [
        "echo $HOME git push",
        "for f in *.py; do ruff $f; done",
        "cd $(git rev-parse --show-toplevel) && make",
        "git commit -m \"$(cat <<'EOF'\nSay why we git push\nEOF\n)\"",
        'git commit -m "Release $VERSION"',
        "git add $a/$b.py/$c",
        "echo '$(git push)' \"\\$(git push)\"",
        "cat <<'E'\n$(git push)\nE",
    ],
)
def test_what_could_not_match_passes(line):
    assert judged(line).then == "allow"


@pytest.mark.parametrize(
    ("condition", "line", "then"),
    [
        ("c.size() > 2 && c[1] == 'a' && c[2] == 'b'", "x $Y", "ask"),
        ("c.size() > 2 && c[1] == 'a' && c[2] == 'b'", 'x "$Y"', "allow"),
        ("c == ['x', 'a']", "x $Y a", "ask"),
        ("c[1] != 'a'", 'x "$Y"', "ask"),
        ("c[1] in {'a': 1}", 'x "$Y"', "ask"),
        ("c[1].matches('^-r')", 'x "$Y"', "ask"),
        ("size(c[1]) > 50", 'x "$Y"', "ask"),
        ("c[1].startsWith('/etc')", 'x "/tmp/$Y"', "allow"),
        ("c[1].startsWith('/etc')", 'x "/etc/$Y"', "deny"),
        ("c[1].endsWith('.key')", 'x "$Y.txt"', "allow"),
        ("written(c[1]) == '$Y/a'", 'x "$Y/a"', "deny"),
        ("c[1] == 'a == b, (' // it's in\n ? -1 < 2.5e0 : false", "x 'a == b, ('", "deny"),
    ],
)
def test_an_unknown_word_asks_only_if_it_could_change_the_answer(condition, line, then):
    assert judged(line, f"commands(command).exists(c, {condition})").then == then


@pytest.mark.parametrize(
    "line",
    [
        "echo " + "x" * MAX_CHARS,
        "echo" + " x" * (MAX_WORDS + 1),
        "sudo " * (MAX_DEPTH + 2) + "ls",
        "echo " + "$(a " * 500 + ")" * 500,
        "a|" * 50_000,
        ")" * 100_000,
        5,
        ["git", None],
    ],
    ids=lambda line: str(line)[:12],
)
def test_a_line_beyond_the_limits_or_of_the_wrong_type_asks(line):
    assert judged(line).then == "ask"


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.text("ab '\"\\$`(){}<>|&;#*=~!\n\té", max_size=6), max_size=4))
def test_quoted_words_come_back_as_they_were(words):
    assert commands_in(shlex.join(["x", *words])) == [["x", *words]]
