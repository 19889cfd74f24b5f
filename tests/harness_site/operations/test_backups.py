"""Backups, and the settings of masking, through real processes."""

import shutil
import sqlite3
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from zipfile import ZipFile

import pytest
from django.core.management import CommandError, call_command
from django.db import connection

from harness_site.operations import backups
from harness_site.redaction.actions import attempted, expire, forget, redact
from memory_app import store
from sessions_app.access.groups import save_group
from sessions_app.access.tokens import create_token, revoke_token
from sessions_app.access.users import add_user, change_user
from sessions_app.actions.sessions import open_session
from sessions_app.errors import Conflict
from sessions_app.log.append import append
from sessions_app.log.erasure import overwrite, purge
from sessions_app.log.files import orphans
from sessions_app.log.payloads import UserMsg
from sessions_app.log.read import get_event
from sessions_app.log.tombstones import tombstone
from sessions_app.models import Role, Session, Token
from tests.support.archives import after_first, archive, files, finished
from tests.support.console import HARNESS, Console
from tests.support.memories import keep
from tests.support.pages import signed_in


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


@pytest.mark.slow
@pytest.mark.usefixtures("db")
def test_a_restore_repeats_what_was_redacted_and_revoked_since_the_backup(console, tmp_path):
    if connection.vendor != "sqlite":
        pytest.skip("Backups are for embedded installations.")
    append(open_session("notes"), UserMsg(text="It is Ibex4471qq."), UserMsg(text="Keep this."))
    append(open_session("chat", user="u4711"), UserMsg(text="I live in Oslo."))
    idle = finished("idle", UserMsg(text="An old parcel."))
    open_session("recent", user="u8")
    Session.objects.filter(name="idle").update(user="u8")
    edited = keep("Log in with Ibex4471qq.")
    create_token("ci", Role.OPERATOR)
    add_user("leaver", Role.OPERATOR, actor="test")
    lost_phone = signed_in("viewer")
    call_command("backup", backup := tmp_path / "backup.zip")
    store.revise(edited, actor="test", text="Log in with the password.")
    redact([], words=["Ibex4471qq"], actor="test", reason="A password")
    forget("user:u4711", actor="test")
    attempted(expire([idle], actor="test", reason="Idle"))
    revoke_token("ci")
    change_user("leaver", active=False, actor="test")
    lost_phone.post("/account/password", dict.fromkeys(("password", "again"), "a newer secret"))
    save_group("support", ["USER_MSG"], actor="test")
    console.home.mkdir(exist_ok=True)
    with connection.cursor() as cursor:
        cursor.execute("VACUUM INTO %s", [str(console.home / "harness.sqlite3")])

    told = console.run("restore", backup, "--replace").stderr

    for line in (
        "Repeated redaction 1",
        "token ci again",
        "leaver inactive",
        "latest password of viewer",
        "1 of the backup's sign-ins",
        "Not repeated: group",
    ):
        assert line in told
    data = (console.home / "harness.sqlite3").read_bytes().lower()
    assert b"old parcel" not in data
    assert [w for w in (b"ibex4471qq", b"oslo", b"u4711", b"keep this") if w in data] == [
        b"keep this"
    ]
    with closing(sqlite3.connect(console.home / "harness.sqlite3")) as restored:
        theirs = restored.execute("SELECT name FROM session WHERE user = 'u8'").fetchall()
        assert theirs == [("recent",)]
        live = f"SELECT name FROM {Token._meta.db_table} WHERE revoked_at IS NULL"
        assert restored.execute(live).fetchall() == []


@pytest.mark.slow
def test_a_console_on_a_full_disk_is_backed_up_to_another(console, tmp_path):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-Urm", "true"]).returncode:
        pytest.skip("A small disk needs a mount namespace.")
    console.run("token", "create", "ci", "--role", "viewer")
    (small := tmp_path / "small").mkdir()
    script = """
        mount -t tmpfs -o size=8m none "$HARNESS_HOME" && cp -a "$0/." "$HARNESS_HOME" || exit 9
        head -c 9M /dev/zero > "$HARNESS_HOME/filler"
        exec "$@"
    """
    command = [console.home, *HARNESS, "backup", tmp_path / "backup.zip"]
    done = subprocess.run(
        ["unshare", "-Urm", "sh", "-c", script, *command],
        env=console.env | {"HARNESS_HOME": str(small)},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    assert "audit log cannot record" in done.stderr
    with closing(sqlite3.connect(ZipFile(command[-1]).extract("harness.sqlite3", small))) as copy:
        assert copy.execute(f"SELECT name FROM {Token._meta.db_table}").fetchall() == [("ci",)]
