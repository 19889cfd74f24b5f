"""Keeps every module and name of a released version importable after it has moved.

The project itself uses only today's names. To move or rename something, add a line to `TABLE`.
"""

import sys
from collections.abc import Callable, Sequence
from functools import wraps
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from inspect import isfunction, signature
from types import ModuleType
from typing import Any

# Each line is `old new`, where either is a module or `module:name`. What `new` leaves out, be it
# the module or the name, stays the same. Lines chain, so an old line never needs an edit.
TABLE = """
agents_app.analytics.consumer:EVENTS_PER_BATCH sessions_app.review.batches:
agents_app.analytics.consumer:REST sessions_app.review.batches:
agents_app.analytics.consumer:SESSIONS_PER_BATCH sessions_app.review.batches:
agents_app.analytics.drawing agents_app.analytics.svg
agents_app.analytics.following agents_app.analytics.consumer
agents_app.analytics.svg:Drawing ChartLayout
agents_app.briefing agents_app.runs.instructions
agents_app.definition.apply agents_app.setup.apply
agents_app.definition.changes agents_app.setup.changes
agents_app.definition.checks agents_app.setup.checks
agents_app.definition.concealing agents_app.setup.hide_secrets
agents_app.definition.custody agents_app.setup.secret_guard
agents_app.definition.editing agents_app.setup.edit
agents_app.definition.export agents_app.setup.export
agents_app.definition.file agents_app.setup.agent_file
agents_app.definition.history agents_app.setup.versions
agents_app.definition.secrets agents_app.setup.known_secrets
agents_app.definition.secrets:split_addresses agents_app.definition.fields:
agents_app.definition.tables agents_app.setup.tables
agents_app.definition.tools:Reach ToolSettings
agents_app.expressions:holds is_true
agents_app.gateway.admission agents_app.gateway.admit
agents_app.gateway.answer agents_app.gateway.reply
agents_app.gateway.errors:WrongMethod sessions_app.errors:MethodNotAllowed
agents_app.gateway.events:Held MessageRef
agents_app.gateway.history:BaseRequest agents_app.gateway.lines:
agents_app.gateway.history:Precedent BaseRequest
agents_app.gateway.history:find_base_request agents_app.gateway.lines:
agents_app.gateway.history:find_precedent find_base_request
agents_app.gateway.history:replies_to agents_app.gateway.lines:
agents_app.gateway.incoming agents_app.gateway.request
agents_app.gateway.layout agents_app.gateway.request_log
agents_app.gateway.matching:Trail HistoryHashes
agents_app.gateway.proxy:Relay ProxiedCall
agents_app.gateway.proxy:T agents_app.gateway.client:
agents_app.gateway.proxy:USAGE_WAIT_SECONDS agents_app.gateway.forwarding:
agents_app.gateway.relay agents_app.gateway.proxy
agents_app.gateway.reply:Answer UpstreamReply
agents_app.gateway.reply:EventSplitter sessions_app.llm.sse:
agents_app.gateway.request:reply_gist reply_hash
agents_app.gateway.request:wants_usage sessions_app.llm.protocols.chat_completions.writer:
agents_app.gateway.request_log:Layout LoggedRequest
agents_app.gateway.request_log:layout_at request_at
agents_app.gateway.upstream:post sessions_app.llm.transport:
agents_app.gateway.views:USE_CHAT_COMPLETIONS harness_site.released_adapters:
agents_app.gateway.wording agents_app.gateway.render
agents_app.keeping agents_app.retention
agents_app.loop.claimed_run:LetGo RunReleased
agents_app.loop.claimed_run:Shift ClaimedRun
agents_app.loop.follow_up:tell_the_operator alert_on_ending
agents_app.loop.start:brief refresh_instructions
agents_app.loop.step:MAX_OVERFLOWS agents_app.loop.recovery:
agents_app.loop.step:MAX_REPROMPTS agents_app.loop.bad_replies:
agents_app.loop.step:REPROMPT agents_app.loop.bad_replies:
agents_app.loop.memory:HURRIED_SESSIONS memory_app.learning.hurrying:
agents_app.loop.tool_calls:MAX_STARTS sessions_app.work.leases:MAX_CRASHES
agents_app.memory agents_app.loop.memory
agents_app.oversight.inbox:ask_permission harness_site.released_adapters:
agents_app.pages.agent_list:Entry AgentRow
agents_app.pages.agent_list:Roster AgentList
agents_app.pages.deciding agents_app.pages.approvals
agents_app.pages.roster agents_app.pages.agent_list
agents_app.pages.status:Status AgentStatus
agents_app.receivers:answer wake_agent
agents_app.receivers:brief log_instructions_and_orders
agents_app.receivers:carry_on restart_work
agents_app.retirement agents_app.setup.retire
agents_app.running agents_app.loop
agents_app.running.aftermath agents_app.loop.follow_up
agents_app.running.calls agents_app.loop.tool_calls
agents_app.running.endings agents_app.loop.end
agents_app.running.loop agents_app.loop.run
agents_app.running.open_request agents_app.loop.open_request
agents_app.running.opening agents_app.loop.start
agents_app.running.progress agents_app.runs.progress
agents_app.running.quiet agents_app.loop.skip_unchanged
agents_app.running.shift agents_app.loop.claimed_run
agents_app.running.shift:log_in_run agents_app.runs.progress:
agents_app.running.steps agents_app.loop.step
agents_app.running.stuck agents_app.loop.stuck
agents_app.runs agents_app.runs.queue
agents_app.runs.instructions:model_of agents_app.runs.model_choice:
agents_app.runs.queue:start_afresh clear_failures
agents_app.schedule agents_app.triggers.schedule
agents_app.setup.agent_file:AgentFile agents_app.definition.whole_file:
agents_app.setup.agent_file:ModelEntry agents_app.definition.whole_file:
agents_app.setup.catalogue agents_app.setup.model_list
agents_app.setup.known_secrets:hold_secrets_of register_secrets_of
agents_app.setup.versions:Change VersionDiff
agents_app.setup.versions:Line DiffLine
agents_app.summaries agents_app.loop.summaries
agents_app.tools.http:client_options sessions_app.llm.transport:
agents_app.tools.mcp.connection:Connection McpConnection
agents_app.tools.mcp.listing:Listed ListedMcpTool
agents_app.tools.mcp.offer:Offer OfferedTools
agents_app.tools.tool:mistake_in agents_app.definition.arguments:
agents_app.tools.tool:validator_class agents_app.definition.arguments:
agents_app.triggers agents_app.triggers.watch
harness_site.backups harness_site.operations.backups
harness_site.bodies harness_site.http.body_limits
harness_site.demo.stand_in.reading:Call SeenCall
harness_site.demo.stand_in.reading:Status FleetStatus
harness_site.demo.stand_in.wire:Part WirePart
harness_site.demo.stand_in.wire:Tool WireTool
harness_site.handler harness_site.http.handler
harness_site.http.body_limits:Head RequestHead
harness_site.metrics harness_site.operations.metrics
harness_site.moving harness_site.operations.sqlite_to_postgres
harness_site.outages harness_site.operations.outages
harness_site.pages.signing_in harness_site.pages.login
harness_site.processes.life:Part Service
harness_site.processes.scheduler:OFFER_AGAIN_SECONDS REDISPATCH_SECONDS
harness_site.redaction.erasing harness_site.redaction.execute
harness_site.redaction.planning harness_site.redaction.plan
harness_site.redaction.redacting harness_site.redaction.actions
harness_site.server harness_site.http.server
harness_site.tracing.following harness_site.tracing.traverse
harness_site.tracing.lanes:Drawing LaneLayout
harness_site.tracing.lanes:Line LaneEdge
harness_site.tracing.lanes:Row LaneRow
harness_site.tracing.links:Placed PlacedEvent
memory_app.admin.memories:RECENT_RUNS memory_app.provenance:
memory_app.admin.pages:Cited memory_app.provenance:
memory_app.admin.pages:SOURCES_SHOWN memory_app.provenance:
memory_app.api:MAX_BATCH memory_app.api_schemas:
memory_app.api:SourceEvent memory_app.api_schemas:
memory_app.learning.answers:Reader AnswerParser
memory_app.learning.asked memory_app.learning.explicit
memory_app.learning.grounding:substance memory_app.content:
memory_app.learning.request:Batch ExtractionBatch
memory_app.learning.voices memory_app.learning.authorship
memory_app.retrieval.embedders sessions_app.search.embedders
memory_app.retrieval.ranking:IDENTIFIER sessions_app.search.ranking:
memory_app.retrieval.ranking:LENGTH_PENALTY sessions_app.search.ranking:
memory_app.retrieval.ranking:MEANING sessions_app.search.ranking:
memory_app.retrieval.ranking:Score sessions_app.search.ranking:
memory_app.retrieval.ranking:score_all harness_site.released_adapters:
memory_app.retrieval.search:Found MemoryResults
memory_app.retrieval.search:SHORTLIST memory_app.retrieval.candidates:
memory_app.retrieval.search:WITH_NEIGHBOURS memory_app.retrieval.candidates:
memory_app.transfer:Line MemoryLine
memory_app.verbs memory_app.curation
sessions_app.access.audit sessions_app.log.audit
sessions_app.access.credentials sessions_app.access.tokens
sessions_app.access.policy:asking principal_of
sessions_app.access.rate_limit:receive check_rate_limit
sessions_app.access.reading sessions_app.access.event_types
sessions_app.access.reception sessions_app.access.rate_limit
sessions_app.access.signing_in sessions_app.access.login
sessions_app.api.filters sessions_app.search.filters
sessions_app.api.forms:Seq sessions_app.log.schemas:
sessions_app.api.idempotency:KEPT_FOR sessions_app.models.access:ANSWERS_KEPT_FOR
sessions_app.api.steering sessions_app.api.actions
sessions_app.archiving.fetching sessions_app.archiving.prefetch
sessions_app.archiving.moving sessions_app.archiving.archive
sessions_app.connections sessions_app.llm.connections
sessions_app.context.calls sessions_app.context.model_calls
sessions_app.context.compaction:write_digest write_fallback_summary
sessions_app.context.counting sessions_app.context.size
sessions_app.context.digest sessions_app.context.fallback_summary
sessions_app.context.fallback_summary:make_digest make_fallback_summary
sessions_app.context.limits sessions_app.log.payloads.limits
sessions_app.context.replay sessions_app.context.rebuild
sessions_app.context.summariser:Overtaken SummarySuperseded
sessions_app.context.summariser:Part SummaryPart
sessions_app.context.unread_input:carrying_unseen with_unread_input
sessions_app.context.unseen sessions_app.context.unread_input
sessions_app.feedback sessions_app.actions.feedback
sessions_app.feedback:MAX_MESSAGE_CHARS sessions_app.values:
sessions_app.feedback:checked_message sessions_app.values:
sessions_app.gist sessions_app.log.preview
sessions_app.live.provisional sessions_app.live.partial_replies
sessions_app.live.recheck_access:Grounds AccessSnapshot
sessions_app.live.relay sessions_app.live.partial_relay
sessions_app.live.sign_ins sessions_app.live.recheck_access
sessions_app.llm.anthropic_messages sessions_app.llm.protocols.anthropic.request
sessions_app.llm.anthropic_reader sessions_app.llm.protocols.anthropic.reader
sessions_app.llm.chat_completions sessions_app.llm.protocols.chat_completions.request
sessions_app.llm.chat_completions_reader sessions_app.llm.protocols.chat_completions.reader
sessions_app.llm.client:BODIES sessions_app.released_tables:
sessions_app.llm.client:ModelCall RetryingCall
sessions_app.llm.client:READERS sessions_app.released_tables:
sessions_app.llm.draft sessions_app.llm.reader
sessions_app.llm.errors:ModelError sessions_app.errors:
sessions_app.llm.errors:PassingTrouble TransientError
sessions_app.llm.protocols.anthropic.reader:DraftThought PartialThought
sessions_app.llm.reader:Draft ReplyReader
sessions_app.llm.reader:DraftCall PartialCall
sessions_app.llm.spec:OPENAI_HOSTS sessions_app.released_tables:
sessions_app.llm.spec:PROVIDER_URLS sessions_app.released_tables:
sessions_app.llm.spec:REPLY_TOKENS sessions_app.released_tables:
sessions_app.llm.transport:ANTHROPIC_VERSION sessions_app.llm.protocols.anthropic:
sessions_app.llm.transport:GATHER_SECONDS sessions_app.llm.exchange:
sessions_app.llm.transport:MAX_EVENT_BYTES sessions_app.llm.sse:
sessions_app.llm.transport:PATHS sessions_app.released_tables:
sessions_app.llm.transport:Received sessions_app.llm.exchange:
sessions_app.llm.transport:TICK_SECONDS sessions_app.llm.exchange:
sessions_app.llm.transport:exchange sessions_app.llm.exchange:
sessions_app.llm.types sessions_app.messages
sessions_app.log.blobs sessions_app.log.files.blobs
sessions_app.log.bucket sessions_app.log.files.s3
sessions_app.log.canonical sessions_app.values
sessions_app.log.credentials sessions_app.masking.by_shape
sessions_app.log.exchange sessions_app.log.schemas
sessions_app.log.files.orphans:Overtaken UploadSuperseded
sessions_app.log.files.orphans:condemn mark_for_deletion
sessions_app.log.leftovers sessions_app.log.files.orphans
sessions_app.log.masking sessions_app.masking.mask
sessions_app.log.named_secrets sessions_app.masking.by_name
sessions_app.log.packing:MAX_IMAGE_BYTES sessions_app.log.payloads.conversation:
sessions_app.log.preview:gist preview
sessions_app.log.segments sessions_app.log.files.segments
sessions_app.log.storage sessions_app.log.files.folder
sessions_app.log.stores sessions_app.log.files.stores
sessions_app.log.table:entomb write_tombstones
sessions_app.log.tail sessions_app.log.tail_cache
sessions_app.log.tail_cache:Tail TailCache
sessions_app.log.tokens sessions_app.log.token_count
sessions_app.management.base:command_starting sessions_app.released_signals:
sessions_app.management.base:inert sessions_app.values:
sessions_app.masking.by_name:Holds ValueKind
sessions_app.masking.by_name:what_it_holds kind_of_value
sessions_app.masking.known_secrets:catch_up refresh
sessions_app.masking.known_secrets:hold_from_fields register_from_fields
sessions_app.masking.known_secrets:hold_from_url register_from_url
sessions_app.masking.known_secrets:hold_passed_on register_credential_headers
sessions_app.masking.known_secrets:hold_those_of_this_process register_process_secrets
sessions_app.masking.known_secrets:hold_variable register_variable
sessions_app.masking.mask:SHORTEST_HELD_SECRET SHORTEST_KNOWN_SECRET
sessions_app.masking.mask:hold_secret register_secret
sessions_app.messages:JsonObject sessions_app.values:
sessions_app.messages:Value sessions_app.values:
sessions_app.orders sessions_app.actions.orders
sessions_app.own_secrets sessions_app.masking.known_secrets
sessions_app.pages.finding sessions_app.pages.search
sessions_app.pages.narrowing sessions_app.pages.filter_controls
sessions_app.pages.pairing:Row ThreadRow
sessions_app.pages.steering sessions_app.pages.actions
sessions_app.prepared sessions_app.db.prepared
sessions_app.ratings sessions_app.actions.ratings
sessions_app.redis_server sessions_app.db.redis
sessions_app.search.catalogue sessions_app.search.global_index
sessions_app.search.embedders:Unavailable EmbedderUnavailable
sessions_app.search.english:spellings sessions_app.search.stems:
sessions_app.search.english:stem sessions_app.search.stems:
sessions_app.search.everywhere sessions_app.search.global_search
sessions_app.search.global_index:Listed IndexedEvent
sessions_app.search.global_index:catalogue_index global_index
sessions_app.search.global_index:listing entry_for
sessions_app.search.global_search:GIST_CHARS PREVIEW_CHARS
sessions_app.search.global_search:Hit EventHit
sessions_app.search.index:Entry IndexEntry
sessions_app.search.indexing:Cursor IndexCursor
sessions_app.search.indexing:PASSAGES_PER_LISTING PASSAGES_PER_ENTRY
sessions_app.search.indexing:Step IndexStep
sessions_app.search.ranking:rank harness_site.released_adapters:
sessions_app.search.terms:fold sessions_app.search.stems:
sessions_app.sessions sessions_app.actions.sessions
sessions_app.sessions:find_session sessions_app.log.read:
sessions_app.signals sessions_app.released_signals
sessions_app.state sessions_app.actions.state
sessions_app.storage_failures sessions_app.db.failures
sessions_app.transfer.admission sessions_app.transfer.validate
sessions_app.transfer.anthropic_messages sessions_app.llm.protocols.anthropic.parse
sessions_app.transfer.arrival sessions_app.transfer.staging
sessions_app.transfer.chained_events:Line ChainedLine
sessions_app.transfer.chat_messages sessions_app.llm.protocols.chat_completions.parse
sessions_app.transfer.importing:Found sessions_app.transfer.sorting:
sessions_app.transfer.importing:MAX_BROKEN_IN_A_ROW sessions_app.transfer.sorting:
sessions_app.transfer.importing:UNKNOWN_FORMAT sessions_app.transfer.sorting:
sessions_app.transfer.json_file:Placed JsonValue
sessions_app.transfer.scratch sessions_app.log.files.scratch
sessions_app.transfer.staging:Arrival StagedSession
sessions_app.transfer.staging:Imported ImportedSession
sessions_app.transfer.importing:import_file harness_site.released_adapters:
sessions_app.transfer.transcripts:read_transcript harness_site.released_adapters:
sessions_app.transfer.validate:Admission EventValidator
sessions_app.vault sessions_app.masking.vault
sessions_app.work.core sessions_app.work.cpu_turns
sessions_app.work.dispatch:offer dispatch_task
sessions_app.work.dispatch:start_delivering start_dispatching
sessions_app.work.jobs:TASKS harness_site.released_adapters:
sessions_app.work.jobs:share_threads sessions_app.work.bulkheads:
sessions_app.work.lanes harness_site.released_adapters
sessions_app.work.leases:held leased
sessions_app.work.offers sessions_app.work.dispatch
"""
MOVES = dict(line.split() for line in TABLE.strip().splitlines())
RENAMED_PARAMETERS = {"shift": "claimed"}

_MODULES = {old.partition(":")[0] for old in MOVES}


def install() -> None:
    """Let `import` find the released names."""
    sys.meta_path.insert(0, _Finder())


def _locate(module: str, name: str) -> tuple[ModuleType, str]:
    """Return the module to which a name has gone, and what it is called there."""
    if new := MOVES.get(f"{module}:{name}"):
        place, _, renamed = new.rpartition(":")
        return import_module(place or module), renamed or name
    # A module may have become a package, and a submodule that is not loaded yet has not moved.
    if module in MOVES and not name.startswith("__") and not find_spec(f"{module}.{name}"):
        return import_module(MOVES[module]), name
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def _with_released_parameters(function: Callable[..., Any]) -> Callable[..., Any]:
    today = signature(function)
    released = {new: old for old, new in RENAMED_PARAMETERS.items()}
    if released.keys().isdisjoint(today.parameters):
        return function

    @wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        return function(*arguments, **{RENAMED_PARAMETERS.get(k, k): v for k, v in named.items()})

    parameters = [p.replace(name=released.get(p.name, p.name)) for p in today.parameters.values()]
    vars(call)["__signature__"] = today.replace(parameters=parameters)
    return call


def _forward(module: ModuleType) -> None:
    def look_up(name: str) -> Any:
        found = getattr(*_locate(module.__name__, name))
        return _with_released_parameters(found) if isfunction(found) else found

    vars(module)["__getattr__"] = look_up


class _MovedModule(ModuleType):
    """Stands in for a module that is gone. Reading or setting a name reaches its successor."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("__") or isinstance(value, ModuleType):
            super().__setattr__(name, value)
        else:
            setattr(*_locate(self.__name__, name), value)

    @property
    def __all__(self) -> list[str]:
        successor = import_module(MOVES[self.__name__])
        prefixes = (f"{self.__name__}:", f"{successor.__name__}:")
        moved = (old.partition(":")[2] for old in MOVES if old.startswith(prefixes))
        return [name for name in (*vars(successor), *moved) if not name.startswith("_")]


class _MovedLoader(Loader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _MovedModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        _forward(module)


class _ForwardingLoader(SourceFileLoader):
    """Loads a module that still exists, but that has lost or renamed some of its names."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _forward(module)


class _Finder(MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _MODULES:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.origin is None:  # An upgraded checkout may keep an empty folder.
            return ModuleSpec(name, _MovedLoader(), is_package=True)
        spec.loader = _ForwardingLoader(name, spec.origin)
        return spec
