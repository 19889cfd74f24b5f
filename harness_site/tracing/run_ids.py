"""Finds the run that someone names: by its id, or by the end of it, which is what pages show."""

from harness_site.tracing.links import Links, RunOf
from sessions_app.errors import Conflict, NotFound
from sessions_app.log.rows import all_rows
from sessions_app.models import Session

SHORT_ID_CHARS = 8


def find_run(links: Links, run_id: str, session_name: str | None) -> RunOf:
    session = links.principal.session(session_name) if session_name else None
    run = _with_id(links, run_id, session)
    if not run and len(run_id) == SHORT_ID_CHARS:
        rows = all_rows().filter(run_id__isnull=False, run_id__endswith=run_id)
        rows = rows.filter(session__in=[session] if session else links.principal.sessions())
        ids = list(rows.order_by("run_id").values_list("run_id", flat=True).distinct()[:2])
        if len(ids) > 1:
            raise Conflict(
                f"Several runs end in {run_id}, such as {ids[0]} and {ids[1]}. Give the whole id.",
                code="ambiguous_run",
            )
        run = _with_id(links, str(ids[0]), session) if ids else None
    if not run:
        raise NotFound(f"No event belongs to the run {run_id!r}.")
    return run


def _with_id(links: Links, run_id: str, session: Session | None) -> RunOf | None:
    if session:
        found = links.events_of(RunOf(session, run_id), 1)
    else:
        found = links.matching(1, run_id=run_id)
    return RunOf(found[0].session, run_id) if found else None
