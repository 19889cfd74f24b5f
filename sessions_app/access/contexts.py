"""Contexts and rebuilt requests, for whoever may read every event that is in them."""

from sessions_app.access.event_types import also_needed_for, quotable_types
from sessions_app.access.policy import Principal
from sessions_app.context.derive import derive_context
from sessions_app.context.projection import Context
from sessions_app.context.rebuild import Rebuilt, rebuild
from sessions_app.log.payloads import ModelCall
from sessions_app.models import Session


def context_for(principal: Principal, session: Session, at: int | None) -> Context:
    context = derive_context(session, at)
    require_context(principal, context)
    return context


def require_context(principal: Principal, context: Context) -> None:
    events = [entry.event for entry in context.entries if entry.event]
    types = {name for event in events for name in (event.event_type, *also_needed_for(event))}
    if context.instructions.text or context.instructions.tools:
        types.add("INSTRUCTIONS")
    principal.require_reading("This context", *types)


def rebuilt_for(principal: Principal, session: Session, call: ModelCall) -> Rebuilt:
    """Rebuild a call's request, if the principal may read all that it could contain.

    Only a step's request says which events it contains. Any other may contain any of them.
    """
    if principal.readable is not None:
        if call.purpose == "step" and "rebuilder" not in call.inputs:
            context_for(principal, session, call.built_at)
        else:
            principal.require_reading("This request", *quotable_types())
    return rebuild(session, call)
