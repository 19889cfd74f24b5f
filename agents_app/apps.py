"""Registers what agents add to sessions: event types, jobs, log consumers, hooks and keepers."""

from importlib import import_module

from django.apps import AppConfig

from sessions_app import hooks

REGISTERED_ON_IMPORT = (
    "events",  # Event types.
    "gateway.events",  # An event type.
    "review.events",  # Event types.
    "review.question",  # A request rebuilder.
    "review.digest",  # The job `digest`.
    "gateway.holds",  # The job `drop-hold`.
    "gateway.request_log",  # A request rebuilder.
    "setup.known_secrets",  # A source of secrets to mask.
    "oversight.channels.store",  # Another.
    "loop.run",  # The Celery task that advances a run.
    "loop.outages",  # The job `probe-model`, and a request rebuilder.
    "triggers.webhooks.incidents",  # The job `start-incidents`.
    "analytics.consumer",  # The job `rollups-again`.
    "rehearsal.running",  # The job `rehearse`, event types and request rebuilders.
    "oversight.approvals",  # The jobs `remind` and `expire`.
    "oversight.notifications",  # The jobs `notify`, `send-text` and `heartbeat`.
)


class AgentsConfig(AppConfig):
    name = "agents_app"
    verbose_name = "Agents"

    def ready(self) -> None:
        from agents_app import receivers
        from agents_app.analytics.consumer import AnalyticsConsumer, count_signals
        from agents_app.gateway.memory import request_lacked
        from agents_app.loop.memory import MemoryConsumer, prepare_memory
        from agents_app.loop.summaries import SummaryConsumer
        from agents_app.rehearsal.cases import needed_by_cases
        from agents_app.retention import is_in_use, needed_by_agents, needed_for_oversight
        from agents_app.review.watching import MonitorConsumer
        from agents_app.triggers.watch import TriggerConsumer
        from sessions_app.archiving.keeping import keeper
        from sessions_app.work import consumers

        for module in REGISTERED_ON_IMPORT:
            import_module(f"{self.name}.{module}")

        consumers.register(
            TriggerConsumer(),
            AnalyticsConsumer(),
            SummaryConsumer(),
            MemoryConsumer(),
            MonitorConsumer(),
        )
        keeper(needed_for_oversight)
        keeper(needed_by_cases)
        keeper(needed_by_agents, while_live=True)

        hooks.check_user.connect(receivers.check_scope)
        hooks.check_history.connect(receivers.check_history)
        hooks.session_opened.connect(receivers.log_instructions_and_orders)
        hooks.session_opened.connect(prepare_memory)
        hooks.session_resumed.connect(receivers.restart_work)
        hooks.resume_fork.connect(receivers.resume_fork)
        hooks.wake_agent.connect(receivers.wake_agent)
        hooks.summary_requested.connect(receivers.summarise)
        hooks.input_awaited_after.connect(receivers.awaited_after)
        hooks.is_in_use.connect(is_in_use)
        hooks.request_lacked.connect(request_lacked)
        hooks.signals_raised.connect(count_signals)
        hooks.warning_raised.connect(receivers.alert)
