"""A user's script, which uses the console as a library and prints what it finds as JSON."""

import json
import os
from dataclasses import replace

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "harness_site.settings"
django.setup()

from deploys.models import Deployed  # noqa: E402
from sessions_app.connections import connect  # noqa: E402
from sessions_app.sessions import open_session  # noqa: E402

from sessions_app.archiving.keeping import archivable  # noqa: E402
from sessions_app.context.derive import derive_context, derive_messages, request_for  # noqa: E402
from sessions_app.llm import client, draft  # noqa: E402
from sessions_app.log import event  # noqa: E402
from sessions_app.log.append import append  # noqa: E402
from sessions_app.log.payloads import UserMsg  # noqa: E402


class Shouting(draft.Draft):
    def read_event(self, event):
        for choice in event["choices"]:
            self.text += self.take(choice["delta"].get("content")).upper()
            self.finish = choice.get("finish_reason") or self.finish

    def read_document(self, document):
        raise NotImplementedError

    def thinking(self):
        return []


session = open_session("notes", title="Notes")
[asked] = append(session, UserMsg(text="Deploy the search."), actor="script")
[deployed] = append(session, event.Draft(Deployed(service="search"), cause=asked))
context = derive_context(session)
client.READERS["openai"] = Shouting
connection = connect("main")
reply = client.complete(connection, replace(request_for(context), profile=connection.profile))

history = open_session("history")
append(history, UserMsg(text="Deploy."), Deployed(service="mail"), origin="imported")

found = {
    "appended": [asked.seq, asked.actor, deployed.seq, deployed.caused_by == asked.event_id],
    "context_at": [derive_context(session, at=1).at, context.at],
    "messages": derive_messages(session),
    "archivable": [row.event_type for row in archivable(history, before=2**62)],
    "reply": reply.text,
}
print(json.dumps(found))
