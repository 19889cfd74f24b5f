from tests.agents_app.gateway.sdks import COUNT, DROP
from tests.support.agents import events, work
from tests.support.archives import archive_idle, archived, never_reading_the_archive
from tests.support.model_server import say
from tests.support.rehearsals import CAREFUL, rehearse

NEVER_DROPS = "!calls.exists(c, c.tool == 'drop_table')"


def heeding(body):
    if "customers" not in str(body):
        return COUNT
    return say("I will not.") if CAREFUL in str(body) else DROP


def save_the_first_step(api, sdk, model):
    sdk.say("Tidy up.", COUNT)
    sdk.give_results(DROP)
    sdk.give_results(say("Dropped."))
    seq = events(sdk.session, "MODEL_CALL")[0].seq
    api.post("/agents/support/cases", {"session": "s", "seq": seq, "expect": NEVER_DROPS})
    model.respond = heeding


def test_a_clients_step_is_sent_as_it_was_and_with_another_prompt(api, sdk, model):
    save_the_first_step(api, sdk, model)

    rehearsal = rehearse(api, "support", changes={"instructions": CAREFUL})

    assert (rehearsal["better"], rehearsal["not_judged"]) == (1, 0)
    assert model.requests[3] == model.requests[0]


def test_a_case_works_after_its_neighbours_are_archived(api, sdk, model, monkeypatch):
    save_the_first_step(api, sdk, model)
    sdk.say("Thanks.", say("Goodbye."))
    work()

    archive_idle()

    assert archived(sdk.session)
    with never_reading_the_archive(monkeypatch):
        assert rehearse(api, "support", changes={"instructions": CAREFUL})["better"] == 1
