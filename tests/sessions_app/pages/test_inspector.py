"""The inspector."""

import re

from sessions_app.log.append import append
from sessions_app.log.payloads import Instructions, ToolCall, ToolResult, UserMsg
from sessions_app.log.payloads.limits import Limits
from tests.support.agents import events, run
from tests.support.pages import markup, words


def inspect(client, session, seq):
    return markup(client.get(f"/sessions/{session.name}/inspect/{seq}/"))


def test_a_call_shows_the_request_that_the_model_received(viewer, agent, fleet, model):
    run(agent, "First question")
    run(agent, "Second question")
    first = events(fleet, "MODEL_CALL")[0].seq

    page = words(inspect(viewer, fleet, first))
    assert "Verified." in page
    assert "First question" in page
    assert "Second question" not in page
    assert re.search(r"Instructions ~\d+ Tools ~\d+ History ~\d+", page)
    assert viewer.get(f"/sessions/fleet/inspect/{first}/request.json").json() == model.requests[0]


def test_a_request_that_cannot_be_reproduced_says_so(viewer, agent, fleet):
    run(agent)
    call = events(fleet, "MODEL_CALL")[0].body
    changes = ({"digest": "0" * 64}, {"projection": 999})
    altered, newer = append(fleet, *(call.model_copy(update=change) for change in changes))
    assert "Differs." in inspect(viewer, fleet, altered.seq)
    assert "Cannot be rebuilt." in inspect(viewer, fleet, newer.seq)


def test_the_arrows_lead_to_the_neighbouring_calls(viewer, agent, fleet):
    for _ in range(3):
        run(agent)
    first, second, third = (event.seq for event in events(fleet, "MODEL_CALL"))

    def arrows(seq):
        links = re.findall(r'inspect/(\d+)/" data-key="Arrow(\w+)"', inspect(viewer, fleet, seq))
        return {key: int(target) for target, key in links}

    assert arrows(first) == {"Right": second}
    assert arrows(second) == {"Left": first, "Right": third}


def test_it_says_what_was_clipped_and_what_did_not_fit(viewer, session):
    append(session, *(UserMsg(text="A long story. " * 1_500) for _ in range(8)))
    append(session, ToolCall(call_id="a", name="offers"), ToolResult(call_id="a", text="x " * 900))
    page = words(inspect(viewer, session, 10))
    assert "Tool results are cut to 1,000 characters. Event 10" in page
    assert re.search(r"\d older events do not fit under the cap", page)
    assert "Every message so far is here in full" in inspect(viewer, session, 1)


def test_a_context_that_cannot_fit_is_explained_on_every_page(viewer, session):
    append(session, Instructions(text="Be careful. " * 500, limits=Limits(max_tokens=300)))
    for page in (inspect(viewer, session, 1), markup(viewer.get("/sessions/notes/"))):
        assert "leave no room under the cap of 300" in page
