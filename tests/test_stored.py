"""What the first release wrote still opens. Add files for a later format; never rewrite these.

Rebuilding their requests also pins the hash chain and the prompts for summaries and memories. To
change one of those would make `harness verify` fail on logs that nobody has touched.
"""

import io
from pathlib import Path

from django.core.management import call_command

from memory_app.models import Memory
from sessions_app.log.read import find_session
from tests.support.agents import events

STORED = Path(__file__).parent / "stored"


def harness(*arguments):
    call_command(*map(str, arguments), stdout=(output := io.StringIO()), stderr=io.StringIO())
    return output.getvalue().strip()


def test_a_session_of_the_first_release_is_read_and_rebuilds_its_requests(db):
    name = harness("import", STORED / "v1.events.jsonl")

    assert all(event.body is not None for event in events(find_session(name)))
    assert harness("verify", name) == "OK: 1 sessions, 26 events, 7 requests rebuilt exactly."


def test_memories_of_the_first_release_keep_their_status_and_history(db):
    harness("memories", "import", STORED / "v1.memories.jsonl")

    pinned, retracted = Memory.objects.order_by("pk")
    assert (pinned.text, pinned.pinned) == ("Invoices go to the finance desk.", True)
    assert retracted.status == "retracted"
    assert [each.action for each in retracted.revisions.all()][:2] == ["created", "retracted"]
