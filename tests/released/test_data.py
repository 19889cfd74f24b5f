"""What the release stored, opened by today's console. The tests share it, and run in any order."""

import json
import os
import subprocess
import tarfile
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.released.scene import (
    PROGRAM,
    RELEASE,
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
from tests.support.model_server import ModelServer
from tests.support.servers import drop_database, new_database, postgres_programs

pytestmark = pytest.mark.slow

POSTGRESQL = os.environ.get("TEST_DATABASE_URL")


@pytest.fixture(scope="module", params=["dump", "move"] if POSTGRESQL else ["folder", "backup"])
def old(request, tmp_path_factory, needs):
    """The running console, what the release said of its data, and what today's said at first."""
    way, folder = request.param, tmp_path_factory.mktemp("released")
    with tarfile.open(RELEASE / f"{'postgresql' if way == 'dump' else 'sqlite'}.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    known = json.loads((folder / "known.json").read_text())

    with ExitStack() as stack:
        model, scribe = stack.enter_context(ModelServer()), stack.enter_context(ModelServer())
        scribe.respond = take_notes
        database = new_database(POSTGRESQL) if POSTGRESQL else ""
        if database:
            stack.callback(drop_database, database)
        console = stack.enter_context(Console(folder / ("empty" if way == "backup" else "home")))
        console.env |= {"PYTHONPATH": str(PROGRAM), "HARNESS_DATABASE_URL": database}
        console.token = known["token"]
        if way == "backup":
            console.run("restore", folder / "backup.zip")
        elif way == "move":
            console.run("move")
        elif way == "dump":
            psql = needs(postgres_programs(), "PostgreSQL's programs") / "psql"
            load = [psql, "-Xq", "-v", "ON_ERROR_STOP=1", "-f", folder / "dump.sql", database]
            subprocess.run(load, check=True)

        requests = rebuilt(console)
        # Before any worker starts, since the stored addresses are ports that are no longer ours.
        console.apply(models(model, scribe))
        console.start("--demo")
        answers = {path: answer(console, path) for path in known["answers"]}
        yield SimpleNamespace(
            console=console, model=model, known=known, rebuilt=requests, answers=answers
        )
        assert model.violations == scribe.violations == []
        assert "Traceback" not in console.errors


def like(now, then):
    """`now`, less the keys and the later items that `then` lacks."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: like(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list):
        return [like(*pair) for pair in zip(now, then, strict=False)]
    return now


def test_every_event_is_as_it_was(old):
    for session, then in old.known["events"].items():
        now = old.console.events(session)

        assert like(now, then) == then
        assert [each["payload"] for each in now[: len(then)]] == [each["payload"] for each in then]


def test_the_audit_log_is_as_it_was(old):
    then = old.known["audit"][::-1]

    assert like(old.console.get("/audit", limit=200)["events"][::-1], then) == then


def test_verify_rebuilds_as_many_requests_as_before(old):
    assert old.rebuilt == old.known["rebuilt"]


def test_memories_orders_definitions_and_the_rest_read_as_they_did(old):
    assert like(old.answers, old.known["answers"]) == old.known["answers"]


def test_people_groups_and_tokens_are_kept(old):
    for kind, then in old.known["lists"].items():
        now = old.console.run(kind, "list").stdout

        assert [line for line in then.splitlines() if line not in now] == []


def test_a_browser_is_still_signed_in_and_is_shown_every_thread(old):
    for session in old.known["events"]:
        page = fetch(old.console, f"/sessions/{session}/", cookies=old.known["cookies"])

        assert page.status_code == 200, session


def test_an_archived_picture_is_served(old):
    headers = {"authorization": f"Bearer {old.known['token']}"}

    picture = fetch(old.console, old.known["picture"], headers=headers)

    assert picture.content.endswith(b"pixels")


def test_a_stored_secret_is_still_known_and_so_masked(old):
    other = SECRET.replace("walrus", "badger")
    event = {"event_type": "USER_MSG", "payload": {"text": f"{SECRET} and {other}"}}
    old.console.post("/sessions", {"name": "leak"})
    old.console.post("/sessions/leak/events", {"events": [event]})

    [logged] = old.console.events("leak")
    assert SECRET not in logged["payload"]["text"]
    assert other in logged["payload"]["text"]


def test_the_pending_approval_can_be_decided_and_its_run_goes_on(old):
    [approval] = [a for a in old.console.get("/approvals")["approvals"] if a["agent"] == "clerk"]

    old.console.post(f"/approvals/{approval['id']}", {"decision": "approve"})

    assert old.console.finished({"id": approval["run_id"]})["status"] == "done"
    sent = json.dumps(old.model.requests[-1])
    assert "Order 7 was refunded." in sent
    assert '"thinking": "Order 7 is open."' in sent


def test_an_agent_goes_on_from_its_summary_orders_and_memories(old):
    run(old.console, "helper", "What is left to count?")

    sent = json.dumps(old.model.requests[-1])
    for words in ("shelf by shelf", "Count in dozens.", "closes at six", "When is the stocktake?"):
        assert words in sent


def test_the_gateway_finds_its_conversation_and_puts_the_notes_back(old):
    client = old.known["gateway"]
    history = [*client["history"], {"role": "user", "content": "And my other parcel?"}]

    session, reply = chat(old.console, client["token"], history)

    assert (session, reply["content"]) == (client["session"], "Nothing to do.")
    before = json.dumps(old.model.requests[-1]).partition("Where is my parcel?")[0]
    assert "Offer a voucher." in before
    assert "Promise no dates." in before


def test_a_job_that_was_left_in_the_queue_is_done(old):
    def learnt():
        return old.console.get("/memories", scope="agent:diarist")["memories"]

    assert [memory["text"] for memory in eventually(learnt, timeout=60)] == ["The van is blue."]


def test_the_demo_carries_on(old):
    old.console.post("/sessions/fleet/feedback", {"text": "never launch H100"})
    after = len(old.known["events"]["fleet"])

    [ended, *_] = eventually(
        lambda: old.console.get("/sessions/fleet/events", type="RUN_ENDED", after=after)["events"]
    )

    assert ended["payload"]["status"] == "done"
