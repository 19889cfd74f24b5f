import pytest

from agents_app.models import Channel, OutgoingText
from agents_app.oversight.alerts import raise_alert, raise_console_alert
from agents_app.oversight.approvals import decide, pending
from agents_app.oversight.notifications import send_text
from agents_app.setup.export import export_agent
from sessions_app.actions.sessions import open_conversation
from sessions_app.errors import Invalid
from sessions_app.masking.mask import mask_text
from tests.support.agents import OPERATOR, apply_text, events, make_agent, run, skip_ahead, work
from tests.support.mail_server import MailServer
from tests.support.model_server import call, say
from tests.support.pages import HTMX, markup, signed_in, words

pytestmark = pytest.mark.usefixtures("db")

PASSWORD = "p@ss w/rd:%41&+#-5c1f"
SLACK = "https://hooks.slack.com/services/" + "T01/B02/" + "aB3" * 8


def put(api, name, service, expect=200, default=False, **settings):
    body = {"service": service, "settings": settings, "default": default}
    return api.send("PUT", f"/channels/{name}", body, expect)


@pytest.fixture
def channels(api, tools):
    for name in ("pager", "team", "manager"):
        put(api, name, "webhook", default=name == "team", url=f"{tools.url}/to/{name}")


def titles(tools, channel):
    return [request.body["title"] for request in tools.hits(f"/to/{channel}")]


def mail(server, **more):
    sender = {"from": "console@example.com", "to": "day+ops@example.com, night@example.com"}
    return {"server": server.address, "security": "insecure", **sender, **more}


def test_e_mail_arrives_through_a_server_that_wants_a_password(api, model):
    with MailServer(("ops@example.com", PASSWORD)) as server:
        put(
            api,
            "mail",
            "email",
            default=True,
            **mail(server, user="ops@example.com", password=PASSWORD),
        )
        agent = make_agent(model)
        raise_alert(agent, agent.main_session, "Die Platte ist <b>übervoll</b>.", key="disk")
        work()

        put(api, "mail", "email", **mail(server, user="ops@example.com", password="another-7f3a"))
        api.post("/channels/mail/test", expect=502)

    assert {each["To"] for each in server.received} == {"day+ops@example.com", "night@example.com"}
    message = server.received[0]
    assert (message["Subject"], message.get_content_type()) == ("Warning from fleet", "text/plain")
    text, link = message.get_content().splitlines()
    assert text == "Die Platte ist <b>übervoll</b>." and "/sessions/fleet/?at=" in link


def test_e_mail_is_not_sent_in_the_clear_when_encryption_was_asked_for(api):
    with MailServer() as server:
        put(api, "mail", "email", **mail(server, security="starttls"))
        api.post("/channels/mail/test", expect=502)
    assert server.received == []


def test_ntfy_and_a_webhook_get_their_topic_query_and_token(api, tools):
    put(api, "phone", "ntfy", server=tools.url, topic="on-call", token="tk_41f09a7c2e")
    put(api, "own", "webhook", url=f"{tools.url}/in?team=a%20b&format=x", token="own-77c1d0e9")
    put(api, "any", "apprise", url=tools.url.replace("http", "json") + "/any")
    for name in ("phone", "own", "any"):
        api.post(f"/channels/{name}/test")

    ntfy, own, other = tools.received
    assert (ntfy.body["topic"], ntfy.headers["authorization"]) == (
        "on-call",
        "Bearer tk_41f09a7c2e",
    )
    assert own.target == "/in?team=a+b&format=x"
    assert own.headers["authorization"] == "Bearer own-77c1d0e9"
    assert other.body["title"] == "Test from Harness Console"


def test_a_secret_is_encrypted_masked_and_never_shown(api):
    put(api, "chat", "slack", url=SLACK)
    put(api, "phone", "ntfy", topic="on-call", token="plumquartz4821")

    admin = signed_in("admin")
    pages = [markup(admin.get(f"/channels/{name}")) for name in ("", "chat/", "phone/")]
    shown = str([*pages, api.get("/channels"), api.get("/audit"), [*Channel.objects.values()]])
    assert "aB3aB3" not in shown and "plumquartz" not in shown
    assert "plumquartz" not in mask_text("It is plumquartz4821.")


def test_a_stored_secret_is_kept_but_does_not_follow_a_new_address(api, tools):
    put(api, "phone", "ntfy", server=tools.url, topic="day", token="tk_41f09a7c2e")
    put(api, "phone", "ntfy", server=tools.url, topic="night")
    api.post("/channels/phone/test")

    moved = {"server": tools.url.replace("127.0.0.1", "localhost"), "topic": "night"}
    assert put(api, "phone", "ntfy", 422, **moved)["code"] == "secret_required"
    assert signed_in("admin").post("/channels/phone/", moved, headers=HTMX).status_code == 422
    put(api, "phone", "ntfy", token="", **moved)
    assert [each.headers["authorization"] for each in tools.received] == ["Bearer tk_41f09a7c2e"]


@pytest.mark.parametrize(
    ("service", "settings", "cause"),
    [
        ("slack", {"url": "http://127.0.0.1/x"}, "Webhook URL"),
        ("slack", {}, "required"),
        ("webhook", {"url": "http://[1/x"}, "Address"),
        ("webhook", {"url": "http://127.0.0.1/", "tokn": "x"}, "tokn"),
        ("webhook", {"url": "http://127.0.0.1/", "token": "a\r\nb"}, "one line"),
        ("ntfy", {"topic": "a/b"}, "Topic"),
        ("email", {"server": "localhost", "from": "a@example.com", "to": "nobody"}, "To"),
        ("apprise", {"url": "nothing://x"}, "does not understand"),
    ],
)
def test_a_mistake_in_a_channel_is_named(api, service, settings, cause):
    assert cause in put(api, "bad", service, 422, **settings)["detail"]
    assert not Channel.objects.exists()


def test_a_url_that_would_read_a_file_of_the_server_needs_the_shell(api, tools, tmp_path):
    url = f"{tools.url.replace('http', 'workflow')}/id/signature?Template={tmp_path}/card.json"
    assert put(api, "bad", "apprise", 403, url=url)["code"] == "shell_required"


def test_a_channel_shows_its_last_delivery(channels, api, tools):
    admin = signed_in("admin")
    tools.answers["/to/pager"] = (500, "Down.")
    api.post("/channels/pager/test", expect=502)
    api.post("/channels/team/test")

    _, pager, team = api.get("/channels")["channels"]
    assert "500" in pager["last_error"] and team["last_error"] is None and team["last_delivery_at"]
    shown = words(markup(admin.get("/channels/")))
    assert all(each in shown for each in ("Nothing sent yet", "Failed", "Delivered"))


def test_an_agent_chooses_by_kind_and_severity_or_gets_the_default(channels, model, tools):
    chosen = """notify = [
        { channel = "pager", kinds = ["alert"], min_severity = "critical" },
        { channel = "manager", kinds = ["digest"] },
    ]"""
    agents = {"fleet": chosen, "plain": "", "silent": "notify = []"}
    for name, extra in agents.items():
        agent = make_agent(model, extra, name=name)
        for severity in ("warning", "critical"):
            raise_alert(agent, agent.main_session, "Disk is full.", key="disk", severity=severity)
        send_text(agent, "digest", f"A day of {name}", "All is well.", "/inbox/")
        work()
        assert apply_text(export_agent(agent))[-1] == f"agent {name}: unchanged"

    assert titles(tools, "pager") == ["Critical from fleet"]
    by_default = ["A day of plain", "Critical from plain", "Warning from plain"]
    assert sorted(titles(tools, "team")) == by_default
    [digest] = tools.hits("/to/manager")
    assert digest.body["message"].splitlines() == ["All is well.", "http://127.0.0.1:8000/inbox/"]


def test_a_variable_that_is_not_set_holds_up_no_channel(channels, model, tools):
    agent = make_agent(model, 'notify_env = "NOT_SET"')
    raise_alert(agent, agent.main_session, "Disk is full.", key="disk")
    work()
    assert titles(tools, "team") == ["Warning from fleet"]


def test_the_consoles_own_alert_reaches_a_shared_channel_once(channels, model, tools):
    for name in ("a", "b"):
        make_agent(model, name=name)
    raise_console_alert("Work is overdue.", key="overdue")
    work()
    assert titles(tools, "team") == ["Warning from a"]


@pytest.fixture
def reporter(channels, model):
    schedule = 'memory = false\ncron = "0 7 * * *"\n'
    return make_agent(model, schedule + 'notify = [{ channel = "team", kinds = ["answer"] }]')


def test_a_daily_report_arrives_and_a_conversation_does_not(reporter, model, tools):
    model.script(say("12 instances, all healthy."), say("Hello."), say("Hello again."))
    skip_ahead(86_400)
    work()
    run(reporter, "Hello")
    run(reporter, "Hello", open_conversation("fleet", "customer-1"))

    [report] = tools.hits("/to/team")
    assert report.body["title"] == "Answer from fleet"
    assert report.body["message"].splitlines()[0] == "12 instances, all healthy."
    assert not OutgoingText.objects.exists()


def test_a_report_is_retried_unless_it_is_redacted_first(reporter, model, tools, api):
    tools.answers["/to/team"] = (500, "Down.")
    model.script(say("Private."), say("Public."))
    run(reporter)
    [reply] = events(reporter.main_session, "ASSISTANT_MSG")
    api.post("/redactions", {"events": [{"session": "fleet", "seq": reply.seq}]})
    run(reporter)

    tools.answers.clear()
    tools.received.clear()
    skip_ahead(60)
    work()
    assert [each.body["message"].splitlines()[0] for each in tools.received] == ["Public."]


@pytest.mark.parametrize("is_answered", [False, True])
def test_an_approval_escalates_only_if_nobody_answers(channels, model, tools, is_answered):
    model.script(call("delete_volume", id="v-1"), say("Done."))
    run(make_agent(model, 'escalate_to = "manager"\nescalate_after = "5m"' + tools.fleet))
    skip_ahead(200)
    work()
    assert titles(tools, "team") == ["fleet asks to run delete_volume"]
    assert titles(tools, "manager") == []

    if is_answered:
        decide(pending().get(), "deny", actor=OPERATOR)
    skip_ahead(101)
    work()
    escalated = [] if is_answered else ["Unanswered for 5m: fleet asks to run delete_volume"]
    assert titles(tools, "manager") == escalated


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ('escalate_to = "nobody"', "no channel nobody"),
        ('escalate_to = "team"\nescalate_after = "30m"', "must be under 30m"),
        ('notify = [{ channel = "team" }, { channel = "team" }]', "twice"),
    ],
)
def test_a_mistake_in_an_agents_choice_is_named(channels, model, extra, cause):
    with pytest.raises(Invalid, match=cause):
        make_agent(model, extra)


def test_the_forms_add_a_channel_and_choose_it_which_then_keeps_it(model, tools, api):
    admin, agent = signed_in("admin"), make_agent(model)
    typed = {"name": "pager", "url": f"{tools.url}/to/pager", "token": ""}
    assert "Sent." in markup(admin.post("/channels/new?service=webhook", typed))
    for status in (302, 409):
        saved = admin.post("/channels/new?service=webhook", typed | {"save": "yes"})
        assert saved.status_code == status

    assert "pager" in markup(admin.get("/agents/fleet/notifications/"))
    choice = {"version": 1, "choice": "chosen", "kinds:pager": ["alert", "answer"]}
    admin.post("/agents/fleet/notifications/", choice | {"severity:pager": "critical"})

    assert "pager Critical alerts, answers" in words(markup(admin.get("/agents/fleet/")))
    assert api.post(f"/agents/{agent.name}/test-notification") == {"sent": 1}
    assert api.send("DELETE", "/channels/pager", expect=409)["code"] == "channel_in_use"
    admin.post("/agents/fleet/notifications/", {"version": 2, "choice": "default"})
    assert api.send("DELETE", "/channels/pager") == {"channels": []}


def test_a_channel_stored_under_another_key_asks_to_be_entered_again(channels, settings, tools):
    settings.SECRET_KEY = "another-secret-key-" * 3
    admin = signed_in("admin")

    assert "Channel pager: Its settings" in words(markup(admin.get("/")))
    assert admin.post("/channels/pager/test", headers=HTMX).status_code == 502
    admin.post("/channels/pager/", {"url": f"{tools.url}/to/pager", "save": "yes"})
    assert "Delivered" in markup(admin.post("/channels/pager/test"))
