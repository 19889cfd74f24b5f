"""Writes a release's folder, from a checkout of that release. See the README."""

import base64
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import django

from tests.released import surface
from tests.released.scene import (
    PROGRAM,
    SECRET,
    answer,
    chat,
    fetch,
    models,
    rebuilt,
    run,
    take_notes,
)
from tests.support.console import Console, eventually
from tests.support.model_server import ModelServer, call, calls
from tests.support.servers import Postgres, postgres_programs

AGENTS = f"""
[models.spare]  # A key is dropped when its model's address changes, so no agent uses this one.
base_url = "https://models.invalid/v1"
model = "spare"
api_key = "{SECRET}"

[agents.helper]
model = "main"
summary_model = "scribe"
instructions = "Keep the stock."
memory_idle = 0

[agents.clerk]
model = "thinker"
summary_model = "scribe"
instructions = "Handle the orders."
memory = false
approval_timeout = "366d"
folders = ["/"]  # Or the folder that this runs in would be stored.
tools = [
    {{ name = "list_orders", python = "shop:list_orders", effect = "read" }},
    {{ name = "refund", python = "shop:refund" }},
]
rules = [{{ tool = "refund", when = "args.order > 5", then = "ask", reason = "It is money." }}]

[agents.diarist]
model = "scribe"
instructions = "Listen."
memory_idle = "30s"

[agents.support]
model = "main"
external = true
"""

PUT_OFF_DEADLINES = """
from datetime import timedelta
from django.contrib.sessions.models import Session as SignIn
from django.db.models import F
from agents_app.models import Approval
from harness_site.models import Process
from sessions_app.models import Job, Session

later = timedelta(days=200 * 365)
assert Approval.objects.update(expires_at=F("expires_at") + later) == 1
assert Job.objects.filter(kind__in=["remind", "expire"]).update(due_at=F("due_at") + later) == 2
assert SignIn.objects.update(expire_date=F("expire_date") + later) == 1
assert Job.objects.filter(kind="extract-memories", subject=Session.objects.get(name="diarist").pk)
assert not Process.objects.exists()
"""

PICTURE = "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\npixels").decode()


def settle(console):
    eventually(lambda: console.get("/status")["backlog"] == 0)


def stop(console):
    console.process.terminate()
    assert console.process.wait(timeout=60) == 0
    assert "Traceback" not in console.errors, console.errors


def keep_stock(console, model):
    console.post("/sessions/helper/feedback", order("Count in dozens."))
    model.script(
        calls(call("update_state", changes={"shelf": 1}), reasoning="Note the shelf."),
        call("raise_alert", text="Shelf 1 is loose."),
    )
    first = run(console, "helper", "Remember: The stocktake is on Fridays.")
    console.post("/sessions/helper/ratings", {"run_id": first["id"], "rating": "up"})
    for shelf in range(2, 6):
        run(console, "helper", f"Count shelf {shelf}. " + "It holds boxes of nails. " * 30)
    settle(console)
    console.post("/sessions/helper/summaries")
    eventually(lambda: console.get("/sessions/helper/events", type="SUMMARY")["events"])

    texts = ("The shop closes at six.", "The shop closes at five.")
    console.post("/memories", {"memories": [{"text": text, "scope": "shared"} for text in texts]})
    *_, right, wrong = console.get("/memories")["memories"]
    console.post(f"/memories/{right['id']}/pin")
    console.post(f"/memories/{wrong['id']}/retract")
    run(console, "helper", "When is the stocktake?")
    console.post("/sessions/helper/forks", {"name": "what-if", "at": 9})


def ask_to_refund(console, model):
    model.script(
        calls(call("list_orders"), reasoning="Look first."),
        calls(call("refund", order=7), reasoning="Order 7 is open."),
    )
    console.post("/agents/clerk/runs", {"input": "Refund order 7."})
    eventually(lambda: console.get("/approvals", status="pending")["approvals"])


def serve_a_customer(console):
    token = console.run("token", "create", "client", "--role", "agent", "--agent", "support")
    token = token.stdout.strip()
    history = [{"role": "system", "content": "Help."}, {"role": "user", "content": "Hello."}]
    session, reply = chat(console, token, history)
    console.post(f"/sessions/{session}/feedback", {"text": "Offer a voucher."})
    console.post(f"/sessions/{session}/feedback", order("Promise no dates."))
    history += [reply, {"role": "user", "content": "Where is my parcel?"}]
    history += [chat(console, token, history)[1]]
    return {"token": token, "session": session, "history": history}


def import_a_picture(console):
    picture = {"type": "image_url", "image_url": {"url": PICTURE}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Is this a heron?"}, picture]},
        {"role": "assistant", "content": "It is a stork."},
    ]
    [imported] = console.post("/import", messages)["sessions"]
    return f"/api/v1/sessions/{imported['name']}/events/1/images/0"


def redact(console):
    event = {"event_type": "USER_MSG", "payload": {"text": "My door code is 1234."}}
    console.post("/sessions", {"name": "private"})
    console.post("/sessions/private/events", {"events": [event]})
    console.run("redact", "private", 1, "--reason", "It is private.")


def order(text):
    return {"text": text, "standing": True, "wake": False}


def use(console, model, scribe):
    """Leave one of everything in the console, and return what a test needs to know of it."""
    console.apply(models(model, scribe) + AGENTS)
    console.run("group", "set", "talk", "--read", "USER_MSG", "ASSISTANT_MSG")
    console.run("user", "add", "helpdesk", "--role", "viewer", "--group", "talk")
    console.start()
    known = {
        "token": console.token,
        "cookies": dict(fetch(console, urlsplit(console.link).path).cookies),
        "gateway": serve_a_customer(console),
        "picture": import_a_picture(console),
    }
    redact(console)
    keep_stock(console, model)
    ask_to_refund(console, model)
    settle(console)
    assert "and 1 blobs" in console.run("archive", "--older-than", "0").stdout
    stop(console)

    console.start("--demo")
    eventually(lambda: console.get("/sessions/fleet/events", type="RUN_ENDED")["events"])
    feedback = {"text": "Remember: The van is blue.", "wake": False}
    console.post("/sessions/diarist/feedback", feedback)
    settle(console)
    names = [session["name"] for session in console.get("/sessions")["sessions"]]
    known["events"] = {name: console.events(name) for name in names}
    paths = (
        *("/memories", "/alerts", "/redactions", "/runs?agent=helper"),
        *(f"/sessions/helper/{part}" for part in ("orders", "state", "ratings", "context")),
        *(f"/agents/clerk/{part}" for part in ("definition", "versions", "rules")),
        "/search?q=heron",
    )
    known["audit"] = console.get("/audit", limit=200)["events"]
    known["answers"] = {path: answer(console, path) for path in paths}
    stop(console)

    console.run("shell", "-c", PUT_OFF_DEADLINES)
    lists = {kind: console.run(kind, "list").stdout for kind in ("user", "group", "token")}
    return known | {"lists": lists, "rebuilt": rebuilt(console)}


def write_data(target, database_url=""):
    with (
        tempfile.TemporaryDirectory() as scratch,
        ModelServer() as model,
        ModelServer() as scribe,
        Console(Path(scratch, "home")) as console,
    ):
        folder = Path(scratch)
        scribe.respond = take_notes
        console.env |= {"PYTHONPATH": str(PROGRAM), "HARNESS_DATABASE_URL": database_url}
        (folder / "known.json").write_text(json.dumps(use(console, model, scribe)))
        assert model.violations == scribe.violations == []
        if database_url:
            dump = [postgres_programs() / "pg_dump", "--no-owner", "-f", folder / "dump.sql"]
            subprocess.run([*dump, database_url], check=True)
        else:
            console.run("backup", folder / "backup.zip")
        with tarfile.open(target, "w:xz") as archive:
            for name in ("home", "known.json", "dump.sql" if database_url else "backup.zip"):
                archive.add(folder / name, name, filter=ownerless)


def ownerless(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def write_surface(folder):
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    for listing in (surface.names, surface.commands, surface.routes):
        (folder / f"{listing.__name__}.txt").write_text("\n".join(listing()) + "\n")
    (folder / "openapi.json").write_text(json.dumps(surface.openapi(), separators=(",", ":")))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    write_surface(folder)
    write_data(folder / "sqlite.tar.xz")
    with Postgres() as server:
        write_data(folder / "postgresql.tar.xz", server.new_database())
