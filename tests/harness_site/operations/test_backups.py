"""Backups, and the settings of masking, through real processes."""

import stat
from concurrent.futures import ThreadPoolExecutor
from zipfile import ZipFile

import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from harness_site.operations import backups
from sessions_app.errors import Conflict
from sessions_app.log.erasure import overwrite, purge
from sessions_app.log.files import orphans
from sessions_app.log.payloads import UserMsg
from sessions_app.log.read import get_event
from sessions_app.log.tombstones import tombstone
from tests.support.archives import after_first, archive, files, finished
from tests.support.console import Console


@pytest.mark.slow
def test_a_backup_of_a_busy_console_restores_whole_and_replaces_nothing_unasked(console, tmp_path):
    backup, texts = tmp_path / "backup.zip", []
    console.env |= {"HARNESS_MASK_EMAILS": "true", "HARNESS_MASK_PATTERNS": r"EMP-\d+"}
    console.start().post("/sessions", {"name": "notes"})

    def write():
        texts.append(f"{len(texts)} " + "offer " * 4_000)
        event = {"event_type": "TOOL_RESULT", "payload": {"call_id": "c", "text": texts[-1]}}
        console.post("/sessions/notes/events", {"events": [event]})

    private = f"EMP-12 at ops@example.com has {(console.home / 'secret_key').read_text()}"
    stored = console.post("/sessions/notes/feedback", {"text": private})["payload"]["text"]
    assert stored.count("[masked:") == 3
    write()
    with ThreadPoolExecutor(1) as pool:
        backing_up = pool.submit(console.run, "backup", backup)
        while not backing_up.done():
            write()
        backing_up.result()
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert "Stop it first" in console.run("restore", backup, "--replace", check=False).stderr

    with Console(tmp_path / "elsewhere") as other:
        other.token = console.token
        other.run("restore", backup)
        assert other.run("verify").stdout.startswith("OK")
        assert "Add --replace" in other.run("restore", backup, check=False).stderr

        (other.home / "harness.sqlite3").write_bytes(b"corrupt" * 1_000)
        other.run("restore", backup, "--replace")
        assert len(list(other.home.glob("replaced-*/harness.sqlite3"))) == 1
        restored = [event["payload"]["text"] for event in other.start().events("notes")[1:]]
        assert "backup.zip" in str(other.get("/audit", action="import.backup"))
    assert restored
    assert restored == texts[: len(restored)]


@pytest.mark.usefixtures("db")
def test_a_file_that_is_no_backup_changes_nothing(tmp_path):
    if connection.vendor != "sqlite":
        with pytest.raises(CommandError, match="pg_dump"):
            call_command("backup", tmp_path / "backup.zip")
        return
    call_command("backup", whole := tmp_path / "whole.zip")
    (tmp_path / "cut.zip").write_bytes(whole.read_bytes()[:-100])
    ZipFile(tmp_path / "empty.zip", "w").close()

    for name, cause in (("cut", "damaged"), ("empty", "not a backup"), ("absent", "No such file")):
        with pytest.raises(CommandError, match=cause):
            call_command("restore", tmp_path / f"{name}.zip")
    with pytest.raises(CommandError, match="exists already"):
        call_command("backup", whole)


@pytest.mark.usefixtures("db")
def test_a_backup_holds_the_files_of_its_moment_while_they_are_archived_and_erased(
    console, tmp_path, monkeypatch
):
    if connection.vendor != "sqlite":
        pytest.skip("Backups are for embedded installations.")

    def meanwhile():
        assert archive().blobs == 1
        overwrite(cold, {1: tombstone(get_event(cold, 1))})
        with pytest.raises(Conflict) as refused:
            purge()
        assert refused.value.code == "backup_running"

    cold = finished("cold", UserMsg(text="Hello"), UserMsg(text="old " * 20_000))
    archive()
    finished("hot", UserMsg(text="new " * 20_000))
    named = {f"{store}/{name}" for store in ("archive", "blobs") for name in files(store)}
    monkeypatch.setattr(orphans, "SECONDS_TO_WAIT_FOR_A_BACKUP", 0)
    after_first(monkeypatch, backups, "_files_beside_the_database", meanwhile)
    call_command("backup", backup := tmp_path / "backup.zip")

    assert set(ZipFile(backup).namelist()) == {"harness.sqlite3", "secret_key", *named}
    console.env["HARNESS_ARCHIVE_URL"] = str(tmp_path / "volume")
    console.run("restore", backup)
    assert console.run("verify").stdout.startswith("OK")
    assert not (console.home / "archive").exists()
