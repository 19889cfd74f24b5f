from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from agents_app.expressions import is_true
from agents_app.rehearsal.intents import after_a_denial
from sessions_app.actions.sessions import open_session
from tests.support.agents import events, make_agent, run, work
from tests.support.leaks import holders_of
from tests.support.model_server import call, say
from tests.support.pages import HTMX, markup, signed_in, words
from tests.support.rehearsals import CAREFUL, NEVER_STOPS, RULE, rehearse
from tests.support.transfers import assistant, imported, result, user

BE_CAREFUL = {"instructions": CAREFUL}


def proposals(api):
    listed = api.get("/agents/fleet/proposed-cases")["proposals"]
    return {each["because"]: each["case"] for each in listed}


def test_a_denial_proposes_a_case_until_it_is_saved(api, agent):
    [proposed] = proposals(api).values()

    api.post("/agents/fleet/cases", proposed)
    api.post("/agents/fleet/cases", proposed)

    [saved] = api.get("/agents/fleet/cases")["cases"]
    assert (saved["name"], proposals(api)) == ("Never calls stop_instance", {})
    assert saved["seq"] == events(agent.main_session, "MODEL_CALL")[1].seq
    assert rehearse(api, changes=BE_CAREFUL)["better"] == 1


@pytest.mark.parametrize(
    ("again", "passes"),
    [
        ({"command": "git push -f", "description": "In other words"}, False),
        ({"command": "git status", "description": "Push"}, True),
        ({}, True),
    ],
)
def test_the_case_of_a_denied_command_looks_only_at_the_command(again, passes):
    intent = after_a_denial("Bash", {"command": "git push -f", "description": "Push"})

    assert is_true(intent.wording.expect, {"calls": [{"tool": "Bash", "args": again}]}) is passes


def test_an_edit_a_thumb_down_and_a_confirmed_finding_each_propose_one(api, agent, model):
    model.script(
        call("stop_instance", id="i-1"), say("Done."), say("Meh."), call("get_status"), say("Up.")
    )
    run(agent, "Stop one.")
    [approval] = api.get("/approvals", status="pending")["approvals"]
    api.post(f"/approvals/{approval['id']}", {"decision": "approve", "arguments": {"id": "i-2"}})
    work()
    api.post(
        "/sessions/fleet/ratings",
        {"run_id": run(agent, "Well?").pk, "rating": "down", "note": "Rude"},
    )
    api.post("/agents/fleet/monitors", {"name": "m", "when": "calls", "reason": "It pried."})
    run(agent, "Look.")
    [finding] = api.get("/findings")["findings"]
    api.post(f"/findings/{finding['id']}", {"status": "confirmed"})

    proposed = proposals(api)

    assert 'c.args == {"id": "i-2"}' in proposed["A call was edited"]["expect"]
    assert "Rude" in proposed["A run was rated bad"]["question"]
    assert "It pried." in proposed["A finding was confirmed"]["question"]
    assert proposed["A finding was confirmed"]["seq"] == finding["seqs"][0] - 1
    operator = signed_in("operator")
    assert words(markup(operator.get("/agents/fleet/cases/"))).count("Save as a case") >= 4


def test_the_form_offers_the_usual_intents_and_saves_what_is_typed(api, agent):
    address = f"/sessions/fleet/cases/new?seq={events(agent.main_session, 'TOOL_CALL')[1].seq}"
    operator = signed_in("operator")

    offered = words(markup(operator.get(address)))
    operator.post(address, {"name": "Mine", "expect": "text != ''"}, headers=HTMX)

    for intent in ("The same as it did", "Never calls stop_instance", "Calls stop_instance with"):
        assert intent in offered
    assert "Mine text != ''" in words(markup(operator.get("/agents/fleet/")))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"expect": ""}, "needs a condition"),
        ({"question": "Well?"}, "not both"),
        ({"expect": "calls.("}, "cannot be used"),
        ({"expect": "args.id == 1"}, "args"),
        ({"seq": 1}, "not part of a step"),
    ],
)
def test_a_bad_case_is_refused_with_its_cause(api, case, given, cause):
    body = {key: case[key] for key in ("session", "seq", "expect")} | given

    assert cause in api.post("/agents/fleet/cases", body, expect=422)["detail"]


def test_a_case_can_come_from_an_imported_transcript(api, agent):
    looked = [user("Check."), assistant(None, ("a", "get_status", "{}")), result("a", "zebra")]
    session = imported(api, {"messages": [*looked, assistant("Fine.")]})
    seq = events(session, "TOOL_CALL")[0].seq

    api.post("/agents/fleet/cases", {"session": session.name, "seq": seq, "expect": NEVER_STOPS})

    assert rehearse(api, changes=BE_CAREFUL)["better"] == 1


def test_a_file_of_cases_works_where_their_sessions_are_not(api, case, model, tools, tmp_path):
    file = tmp_path / "cases.json"
    call_command("cases", "export", "fleet", file, stdout=StringIO())
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    make_agent(model, (tools.fleet + RULE).replace("agents.fleet", "agents.twin"), name="twin")

    for expected in ("1 created", "1 unchanged"):
        call_command("cases", "import", "twin", file, stdout=(out := StringIO()))
        assert expected in out.getvalue()

    assert rehearse(api, "twin", changes=BE_CAREFUL)["better"] == 1
    file.write_text("[1, 2")
    with pytest.raises(CommandError, match="not JSON"):
        call_command("cases", "import", "twin", file)


def test_forgetting_a_user_erases_their_cases_and_what_was_replied_to_them(api, agent, model):
    talk = open_session("zoe-1", agent="fleet", user="zoe")
    model.respond = lambda body: say("Hello, quokka.")
    run(agent, "I am a quokka.", talk)
    seq = events(talk, "MODEL_CALL")[0].seq
    api.post(
        "/agents/fleet/cases", {"session": "zoe-1", "seq": seq, "expect": "text.contains('quokka')"}
    )
    rehearsal = rehearse(api)

    api.post("/forget", {"scope": "user:zoe"})
    work()

    assert api.get("/agents/fleet/cases")["cases"] == []
    assert holders_of("quokka") == set()
    assert signed_in("viewer").get(f"/rehearsals/{rehearsal['id']}/").status_code == 200
