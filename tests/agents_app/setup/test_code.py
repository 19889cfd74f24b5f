"""Tools that run code on the server come only from the command line."""

import sys

import pytest

from agents_app.models import Agent
from agents_app.setup.agent_file import parse_agent_file
from agents_app.setup.apply import apply_file
from sessions_app.errors import Forbidden
from tests.support.agents import OPERATOR, agent_file

PYTHON = '[[agents.fleet.tools]]\nname = "greet"\npython = "greeting:greet"\n'
STDIO = '[[agents.fleet.mcp]]\nname = "files"\ncommand = ["files-server"]\n'


@pytest.fixture
def apply(db, model, tmp_path, monkeypatch):
    (tmp_path / "greeting.py").write_text('def greet(name: str):\n    """Say hello."""\n')
    monkeypatch.setattr(sys, "path", list(sys.path))

    def apply(extra, folder=tmp_path, **options):
        file = parse_agent_file(agent_file(model, extra), folders=[folder])
        return apply_file(file, actor=OPERATOR, **options)

    yield apply
    sys.modules.pop("greeting", None)


@pytest.mark.parametrize("code", [PYTHON, STDIO])
def test_new_code_is_refused_before_it_is_imported(apply, code):
    with pytest.raises(Forbidden) as refused:
        apply(code)
    assert refused.value.code == "shell_required"
    assert "greeting" not in sys.modules and not Agent.objects.exists()


def test_code_may_be_kept_or_removed_but_not_changed(apply, api, tmp_path):
    apply(PYTHON + STDIO, has_shell=True)
    api.post("/agents/fleet/rules", {"tool": "greet", "then": "ask"})
    for change in (
        {"extra": STDIO + 'env = { A = "b" }'},
        {"extra": STDIO, "folder": tmp_path / "x"},
    ):
        with pytest.raises(Forbidden) as refused:
            apply(**change)
        assert refused.value.code == "shell_required"
    apply(STDIO)
    assert Agent.objects.get().definition.tools == ()
