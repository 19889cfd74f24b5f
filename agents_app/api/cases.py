"""Routes that save, list, export and import an agent's cases."""

from datetime import datetime

from django.http import HttpRequest, HttpResponse
from ninja import Router
from pydantic import BaseModel, Field

from agents_app.models import Case
from agents_app.pages.cases import file_response
from agents_app.rehearsal.access import agent_with_cases
from agents_app.rehearsal.case_file import CaseFile, import_cases
from agents_app.rehearsal.cases import Wording, change_case, find_case, remove_case, save_case
from agents_app.rehearsal.proposals import proposals_for
from agents_app.rehearsal.steps import find_step
from sessions_app.access.policy import principal_of
from sessions_app.api.forms import Body
from sessions_app.log.schemas import Seq
from sessions_app.models import Role

router = Router(tags=["rehearsal"])


class CaseWording(Body):
    name: str = ""
    expect: str = Field("", description="CEL over `calls` (each `tool` and `args`) and `text`.")
    question: str = Field("", description="In place of `expect`: for a judge, whose yes passes.")

    @property
    def wording(self) -> Wording:
        return Wording(self.name, self.expect, self.question)


class NewCase(CaseWording):
    session: str
    seq: Seq = Field(description="A step's MODEL_CALL, or any event of its reply.")


class ServedCase(BaseModel):
    id: str
    name: str
    session: str
    seq: int
    expect: str
    question: str
    actor: str
    created_at: datetime

    @classmethod
    def of(cls, case: Case) -> "ServedCase":
        return cls.model_validate(vars(case) | {"id": case.key, "session": case.session.name})


class Cases(BaseModel):
    cases: list[ServedCase]


class ProposedCase(BaseModel):
    because: str
    case: NewCase = Field(description="Post this to save it.")


class ProposedCases(BaseModel):
    proposals: list[ProposedCase]


class ImportedCases(BaseModel):
    created: int
    updated: int
    unchanged: int


@router.get("/agents/{name}/cases", response=Cases)
def list_cases(request: HttpRequest, name: str) -> Cases:
    cases = agent_with_cases(principal_of(request), name).cases.select_related("session")
    return Cases(cases=[ServedCase.of(case) for case in cases.order_by("pk")])


@router.post("/agents/{name}/cases", response=ServedCase)
def add_case(request: HttpRequest, name: str, body: NewCase) -> ServedCase:
    """The session is the agent's own, or one that has no agent."""
    principal = principal_of(request)
    agent = agent_with_cases(principal, name, Role.OPERATOR)
    step = find_step(principal.session(body.session), body.seq)
    return ServedCase.of(save_case(agent, step, body.wording, actor=principal.actor))


@router.put("/agents/{name}/cases/{case_id}", response=ServedCase)
def reword_case(request: HttpRequest, name: str, case_id: str, body: CaseWording) -> ServedCase:
    principal = principal_of(request)
    case = find_case(agent_with_cases(principal, name, Role.OPERATOR), case_id)
    change_case(case, body.wording, actor=principal.actor)
    return ServedCase.of(case)


@router.delete("/agents/{name}/cases/{case_id}", response=ServedCase)
def delete_case(request: HttpRequest, name: str, case_id: str) -> ServedCase:
    principal = principal_of(request)
    case = find_case(agent_with_cases(principal, name, Role.OPERATOR), case_id)
    remove_case(case, actor=principal.actor)
    return ServedCase.of(case)


@router.get("/agents/{name}/proposed-cases", response=ProposedCases)
def list_proposals(request: HttpRequest, name: str) -> ProposedCases:
    """What the newest corrections propose, for steps that have no case yet."""
    proposed = [
        ProposedCase(
            because=each.because,
            case=NewCase(
                session=each.step.session.name, seq=each.step.seq, **vars(each.intent.wording)
            ),
        )
        for each in proposals_for(agent_with_cases(principal_of(request), name))
    ]
    return ProposedCases(proposals=proposed)


@router.get("/agents/{name}/case-file", response=CaseFile)
def export_case_file(request: HttpRequest, name: str) -> HttpResponse:
    """Every case with its conversation, as `harness cases export` writes it."""
    principal = principal_of(request)
    return file_response(agent_with_cases(principal, name), principal.actor)


@router.post("/agents/{name}/case-file", response=ImportedCases)
def import_case_file(request: HttpRequest, name: str, body: CaseFile) -> dict[str, int]:
    """Adds the file's cases, and rewords those that it has already. None is removed."""
    principal = principal_of(request)
    return import_cases(
        agent_with_cases(principal, name, Role.OPERATOR), body, actor=principal.actor
    )
