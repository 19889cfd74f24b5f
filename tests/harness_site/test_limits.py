"""The table in docs/limits.md, against the code."""

import re
from pathlib import Path
from pkgutil import resolve_name
from typing import get_args

from django.conf import settings

from sessions_app.models import Session

PAGE = Path(__file__).parents[2] / "docs" / "limits.md"

# A constant, or a model's field, or a type that has a bound.
SOURCES = {
    "Requests by one token or user": [settings.HARNESS_RATE_LIMIT],
    "Wrong passwords for one name": [
        "sessions_app.access.login:MAX_FAILURES_FOR_A_NAME",
        "sessions_app.access.login:PERIOD_MINUTES",
    ],
    "A password": [f"sessions_app.access.passwords:{end}_PASSWORD_CHARS" for end in ("MIN", "MAX")],
    "Passkeys of a person": ["sessions_app.access.passkeys:MAX_PASSKEYS"],
    "Domains and groups for a role in single sign-on": ["sessions_app.access.sso:MAX_ENTRIES"],
    "Failed [sign-ins](signing-in.md#throttling) from one address": [
        "sessions_app.access.login:MAX_FAILURES",
        "sessions_app.access.login:PERIOD_MINUTES",
    ],
    "A request": [settings.DATA_UPLOAD_MAX_MEMORY_SIZE],
    "An upload to import; `harness import` takes any size": [
        "sessions_app.transfer.http:MAX_UPLOAD_BYTES"
    ],
    "A request with no valid token or sign-in": [
        "harness_site.http.body_limits:MAX_ANONYMOUS_BYTES"
    ],
    "Events": ["sessions_app.api.events:MAX_BATCH"],
    "Memories": ["memory_app.api:MAX_BATCH"],
    "An agent's [`retention`](storage.md#retention)": [
        f"agents_app.definition.fields:{end}_RETENTION_DAYS" for end in ("MIN", "MAX")
    ],
    "Messages to learn from": ["agents_app.api.extractions:MAX_MESSAGES"],
    "Memories to merge, or ticked in the admin": ["memory_app.curation:MAX_AT_ONCE"],
    "Approvals": [
        "agents_app.api.approvals:BatchDecision ids",
        "agents_app.pages.approvals:MAX_BATCH",
    ],
    "Messages in a request to the gateway": ["agents_app.gateway.request:MAX_MESSAGES"],
    "Events in a fork": ["sessions_app.actions.sessions:MAX_FORK_EVENTS"],
    "Events and memories in a [redaction](redaction.md)": [
        "harness_site.redaction.plan:MAX_TARGETS"
    ],
    "Memory scopes of a token": ["sessions_app.access.tokens:MAX_SCOPES"],
    "A redaction's secret words": [
        f"harness_site.redaction.marks:{name}"
        for name in ("MAX_WORDS", "SHORTEST", "LONGEST", "MAX_MATCHES")
    ],
    "A redaction's reason": ["harness_site.redaction.actions:MAX_REASON_CHARS"],
    "Items in a page of a list": [
        "sessions_app.api.forms:PageSize",
        "sessions_app.api.events:MAX_PAGE_BYTES",
    ],
    "Results of a search": [
        "sessions_app.search.history:MAX_RESULTS",
        "memory_app.retrieval.search:MAX_RESULTS",
    ],
    "JSON in a request or a payload": ["sessions_app.values:MAX_DEPTH"],
    "The arguments of a model's call": ["sessions_app.llm.replies:MAX_ARGUMENT_DEPTH"],
    "Agents that wake one another": ["agents_app.triggers.watch:MAX_DEPTH"],
    "An event's payload": ["sessions_app.log.packing:MAX_PAYLOAD_CHARS"],
    "Feedback, or a run's `input`": ["sessions_app.values:MAX_MESSAGE_CHARS"],
    "Working state, edited on a page": ["sessions_app.pages.forms:MAX_STATE_CHARS"],
    "Arguments, edited on an approval": ["agents_app.pages.approvals:MAX_ARGUMENT_CHARS"],
    "A note": [
        "agents_app.oversight.approvals:MAX_NOTE_CHARS",
        "agents_app.oversight.alerts:MAX_TEXT_CHARS",
        "sessions_app.actions.ratings:MAX_NOTE_CHARS",
    ],
    "A trigger's reason": ["agents_app.api.runs:NewTrigger reason"],
    "A memory": [
        "memory_app.content:MAX_CHARS",
        "memory_app.learning.consolidation:MAX_PROPOSAL_CHARS",
        "memory_app.content:MAX_ENTITIES",
    ],
    "A search query": ["sessions_app.search.terms:MAX_QUERY_CHARS"],
    "An event, run or correlation id": ["sessions_app.log.schemas:Identifier"],
    "An `Idempotency-Key`": ["sessions_app.api.idempotency:MAX_KEY_CHARS"],
    "A session's name, or its user": [Session._meta.get_field("name").max_length],
    "Its lifetime, if it has one": ["sessions_app.access.tokens:MAX_LIFETIME.days"],
    "In one message": [
        "sessions_app.log.payloads:UserMsg images",
        "sessions_app.log.payloads.conversation:MAX_IMAGE_BYTES",
    ],
    "An agent file": ["agents_app.setup.agent_file:MAX_FILE_BYTES"],
    "Instructions": ["agents_app.definition.agent:AgentDefinition instructions"],
    "Tools": [
        "agents_app.definition.agent:AgentDefinition tools",
        "agents_app.tools.mcp.offer:MAX_TOOLS",
    ],
    "[Channels](notifications.md)": [
        "agents_app.definition.agent:AgentDefinition notify",
        "agents_app.oversight.channels.store:MAX_CHANNELS",
        "agents_app.oversight.channels.services:MAX_FIELD_CHARS",
    ],
    "[Webhooks](webhooks.md)": ["agents_app.definition.agent:AgentDefinition webhooks"],
    "A webhook's sessions with a run at once": [
        "agents_app.definition.webhooks:Webhook max_sessions",
        "agents_app.triggers.webhooks.incidents:MAX_WAITING",
    ],
    "A delivery to a [webhook](webhooks.md)": [
        "agents_app.triggers.webhooks.receive:MAX_BODY_BYTES"
    ],
    "Tags of a session": [f"sessions_app.actions.labels:MAX_{n}" for n in ("TAGS", "TAG_CHARS")],
    "[Monitors](review.md#monitors)": [
        "agents_app.definition.monitors:MAX_MONITORS",
        "agents_app.definition.monitors:Monitor question",
    ],
    "[Cases](rehearsal.md)": [
        "agents_app.rehearsal.cases:MAX_CASES",
        "agents_app.rehearsal.case_file:MAX_FILE_BYTES",
    ],
    "A rehearsal": [f"agents_app.rehearsal.plans:MAX_{n}" for n in ("REPEATS", "RECENT")],
    "An OpenAPI document": [
        "agents_app.setup.api_operations:MAX_DOCUMENT_BYTES",
        "agents_app.openapi:MAX_OPERATIONS",
    ],
    "Spans of models and tools, over [OTLP](opentelemetry.md)": [
        "agents_app.gateway.traces.receive:MAX_SPANS"
    ],
    "MCP servers": ["agents_app.definition.agent:AgentDefinition mcp"],
    "Rules": [
        "agents_app.definition.agent:AgentDefinition rules",
        "agents_app.expressions:MAX_CHARS",
    ],
    "Calls among which a cooldown looks for its `resource`; past that it asks": [
        "agents_app.oversight.rules:MAX_COOLING_CALLS"
    ],
    "A command line that a [rule reads](oversight.md#rules-for-shells)": [
        "agents_app.shell.parser:MAX_CHARS",
        "agents_app.shell.parser:MAX_WORDS",
        "agents_app.shell.parser:MAX_DEPTH",
    ],
    "A tool's answer": ["agents_app.definition.tools:ToolSettings max_bytes"],
    "A reply": ["sessions_app.llm.reader:MAX_REPLY_CHARS", "sessions_app.llm.reader:MAX_CALLS"],
    "A response": [
        "sessions_app.llm.transport:MAX_RESPONSE_BYTES",
        "sessions_app.llm.sse:MAX_EVENT_BYTES",
    ],
    "One JSON value": ["sessions_app.transfer.json_file:MAX_VALUE_CHARS"],
    "Broken lines in a row": ["sessions_app.transfer.sorting:MAX_BROKEN_IN_A_ROW"],
    "A zip": [
        f"sessions_app.transfer.sources:MAX_{name}"
        for name in ("ZIP_FILES", "UNPACKED_BYTES", "PACKING_RATIO")
    ],
    "Standing orders and the like in force at once": [
        "sessions_app.transfer.validate:MAX_IN_FORCE"
    ],
    "A file of memories": ["memory_app.transfer:MAX_BYTES", "memory_app.transfer:MAX_LINE_CHARS"],
}


def figure(source):
    if isinstance(source, int):
        return source
    name, _, field_name = source.partition(" ")
    found = resolve_name(name)
    if isinstance(found, int):
        return found
    field = found.model_fields[field_name] if field_name else get_args(found)[1]
    bounds = (getattr(rule, kind, None) for rule in field.metadata for kind in ("max_length", "le"))
    return next(filter(None, bounds))


def test_the_table_of_limits_has_the_figures_of_the_code():
    rows = re.findall(r"^\|[^|]*\| ([^|]+) \| (\d[^|]*) \|$", PAGE.read_text(), re.MULTILINE)

    assert {
        what: [int(number) for number in re.findall(r"\d+", limit.replace(",", ""))]
        for what, limit in rows
    } == {what: list(map(figure, sources)) for what, sources in SOURCES.items()}
