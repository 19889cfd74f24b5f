"""Routes that import and export sessions, and rate their runs."""

from django.http import HttpRequest, StreamingHttpResponse
from ninja import Query, Router, Status
from pydantic import BaseModel, Field

from sessions_app.access.policy import asking
from sessions_app.api.forms import Body
from sessions_app.models import Role
from sessions_app.ratings import Rating, rate_run, ratings_in
from sessions_app.transfer.exporting import FORMATS, FormatName
from sessions_app.transfer.http import MAX_UPLOAD_BYTES, ImportReport, download, import_upload

router = Router(tags=["transfer"])

_FILE = {"type": "string", "format": "binary"}
_UPLOAD = {
    "required": True,
    "description": f"At most {MAX_UPLOAD_BYTES:,} bytes.",
    "content": {
        "application/octet-stream": {"schema": _FILE},
        "multipart/form-data": {
            "schema": {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}
        },
    },
}
_DOWNLOAD = {
    "description": "The export, as a stream.",
    "content": {format.media_type: {"schema": _FILE} for format in FORMATS.values()},
}


class PartialImport(ImportReport):
    detail: str


class Selection(BaseModel):
    format: FormatName = "events"
    session: list[str] = Field([], description="Repeat it for several. By default, all.")
    rated_up: bool = Field(False, description="With `openai`: only the runs that are rated up.")


class RunRating(Body):
    run_id: str
    rating: Rating | None = Field(description="Null takes a rating back.")


class Ratings(BaseModel):
    ratings: list[RunRating]


@router.post(
    "/import",
    response={200: ImportReport, 422: PartialImport},
    openapi_extra={"requestBody": _UPLOAD},
)
def import_sessions(request: HttpRequest, filename: str = "upload") -> Status:
    """Import transcripts or events. If lines are broken, the other sessions are still stored."""
    report = import_upload(request, filename)
    if not report.broken:
        return Status(200, report)
    first, stored = report.broken[0], len(report.sessions)
    rest = f"{stored:,} other session(s) went in." if stored else "Nothing was stored."
    detail = f"Line {first.line}: {first.cause} {rest}"
    return Status(422, PartialImport(detail=detail, **dict(report)))


@router.get("/export", openapi_extra={"responses": {200: _DOWNLOAD}})
def export_sessions(request: HttpRequest, chosen: Query[Selection]) -> StreamingHttpResponse:
    return download(request, chosen.session, chosen.format, rated_up=chosen.rated_up)


@router.post("/sessions/{name}/ratings", response=RunRating)
def rate(request: HttpRequest, name: str, body: RunRating) -> RunRating:
    principal = asking(request)
    session = principal.session(name, Role.OPERATOR)
    rate_run(session, body.run_id, body.rating, actor=principal.actor)
    return body


@router.get("/sessions/{name}/ratings", response=Ratings)
def list_ratings(request: HttpRequest, name: str) -> Ratings:
    principal = asking(request)
    principal.require_reading("The answer", "RUN_RATED")
    ratings = ratings_in(principal.session(name)).items()
    return Ratings(ratings=[RunRating(run_id=run_id, rating=rating) for run_id, rating in ratings])
