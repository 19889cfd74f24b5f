import io
import json

import pytest
from django.core.management import CommandError, call_command

from sessions_app.models import Session
from tests.support.transfers import CHAT, lines

pytestmark = pytest.mark.usefixtures("db")


def test_import_prints_names_names_broken_lines_and_fails(tmp_path, capsys):
    path = tmp_path / "chats.jsonl"
    path.write_text(lines(CHAT) + "{oops\n" + lines(CHAT[:2]), encoding="utf-16")

    with pytest.raises(CommandError, match="2 problem"):
        call_command("import", tmp_path / "absent.json", path)

    out, err = capsys.readouterr()
    assert out.split() == [session.name for session in Session.objects.order_by("pk")]
    assert "absent.json: No such file" in err and "chats.jsonl, line 2: This is not valid" in err
    assert "2 new sessions" in err and "\x1b" not in err


def test_standard_input_goes_in_and_comes_out_again(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(lines(CHAT).encode())))
    call_command("import", "-")

    call_command("export", capsys.readouterr().out.strip(), format="openai")

    assert json.loads(capsys.readouterr().out) == {"messages": CHAT}


def test_a_terminal_is_shown_a_progress_bar(tmp_path, monkeypatch, capsys):
    (path := tmp_path / "chats.jsonl").write_text(lines(CHAT), encoding="utf-8")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")

    call_command("import", path)

    out, err = capsys.readouterr()
    assert (out, "10 events stored" in err) == (f"{Session.objects.get().name}\n", True)
