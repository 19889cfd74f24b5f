"""A running console whose disk, a small one of its own, has no room left."""

import itertools
import shutil
import subprocess
from pathlib import Path
from zipfile import ZipFile

import httpx2
import pytest

from tests.harness_site.test_routes import API, PAGES, admin_pages, table
from tests.support import console as consoles
from tests.support.agents import agent_file
from tests.support.console import eventually
from tests.support.routes import filled

MOUNT = 'mount -t tmpfs -o size=48m none "$HARNESS_HOME" && exec "$@"'


@pytest.fixture
def on_a_small_disk(console, monkeypatch):
    """The console's data and temporary files are on a disk that only it and its commands see."""
    tools = shutil.which("unshare") and shutil.which("nsenter")
    if not tools or subprocess.run(["unshare", "-Urm", "true"]).returncode:
        pytest.skip("A small disk needs a mount namespace.")
    harness = consoles.HARNESS
    console.home.mkdir()
    console.env["TMPDIR"] = str(console.home)
    monkeypatch.setattr(consoles, "HARNESS", ["unshare", "-Urm", "sh", "-c", MOUNT, "sh", *harness])
    pid = console.start().process.pid
    inside = ["nsenter", "--preserve-credentials", "-U", "-m", "-t", str(pid)]
    monkeypatch.setattr(consoles, "HARNESS", [*inside, *harness])
    console.filler = Path(f"/proc/{pid}/root{console.home}/filler")
    return console


def reads(**values):
    """The address of everything that can be read, but for the stream and signing in."""
    for method, route, _, _ in (*table(PAGES), *table(API, "/api/v1"), *admin_pages()):
        if method == "GET" and not route.endswith(("/stream", "<secret>")):
            yield filled(route, **values) + ("" if "/admin/" in route else "?q=tea")


def test_on_a_full_disk_everything_can_still_be_read_and_backed_up(
    on_a_small_disk, model, tmp_path
):
    console = on_a_small_disk
    console.apply(agent_file(model))
    run = console.finished(console.post("/agents/fleet/runs", {"input": "Is there tea?"}))
    console.post("/memories", {"memories": [{"text": "Tea is at four.", "scope": "shared"}]})
    addresses = list(reads(name="fleet", run_id=run["id"]))
    addresses += [f"/api/v1/export?format={each}" for each in ("openai", "markdown")]
    headers = {"authorization": f"Bearer {console.token}"}
    note = {"events": [{"event_type": "OBSERVATION", "payload": {"text": "More tea."}}]}

    with httpx2.Client(base_url=console.url, headers=headers, trust_env=False, timeout=60) as web:
        web.get(console.link, follow_redirects=True)
        with_room = {address: web.get(address).status_code for address in addresses}
        # So many that the search index lags behind when the disk fills.
        console.post("/sessions/fleet/events", {"events": note["events"] * 5000})
        with pytest.raises(OSError, match="No space"), console.filler.open("wb", 0) as filler:
            while True:
                filler.write(bytes(65_536))
        # The database's files have room of their own, which must be used up too.
        appends = (web.post("/api/v1/sessions/fleet/events", json=note) for _ in itertools.count())
        assert next(each for each in appends if each.is_error).json()["code"] == "disk_full"

        assert {address: web.get(address).status_code for address in addresses} == with_room
        assert "Is there" in web.get("/api/v1/search?q=there").text
        assert "Is there" in web.get("/api/v1/sessions/fleet/search?q=there").text
        assert "More tea." in web.get("/api/v1/export?session=fleet").text
        assert "More tea." in console.run("export", "fleet").stdout
        assert "Tea is at four." in console.run("memories", "export").stdout
        console.run("backup", tmp_path / "backup.zip")
        assert ZipFile(tmp_path / "backup.zip").testzip() is None

        console.filler.unlink()
        eventually(lambda: "happened_at" in web.get("/api/v1/audit").text)
