"""Walks every route and socket with each role and with none. A new one must be added here."""

import asyncio
import json

import httpx2
import pytest
from django.conf import settings
from django.test import Client

from agents_app.definition.monitors import Monitor
from agents_app.oversight.alerts import raise_alert
from agents_app.oversight.approvals import pending
from agents_app.rehearsal.candidates import candidate_with
from agents_app.rehearsal.plans import Plan, start
from agents_app.review.findings import raise_finding
from agents_app.setup.edit import key_of
from harness_site.asgi import application
from sessions_app.access.tokens import create_token
from sessions_app.live.routing import sockets
from sessions_app.models import EventRow, Role
from tests.support.agents import apply_text, make_agent, run
from tests.support.memories import keep
from tests.support.model_server import call
from tests.support.page_socket import PageSocket
from tests.support.pages import HTMX, signed_in
from tests.support.routes import filled, routes

ROLES = ("viewer", "operator", "admin", "agent")
MAY = {
    "anyone": {None, *ROLES},
    "readers": set(ROLES),
    "writers": {"agent", "operator", "admin"},
    "overseers": {"viewer", "operator", "admin"},
    "operators": {"operator", "admin"},
    "keepers": {"agent", "admin"},
    "admins": {"admin"},
}
JSON = "application/json"
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")

# Pages take a sign-in cookie. Everything under /admin/ that is not listed is for admins.
PAGES = """
anyone     GET       /healthz
anyone     GET       /readyz
anyone     GET,POST  /sign-in/
anyone     POST      /sign-in/passkey/
anyone     POST      /sign-in/passkey/challenge
anyone     GET       /sign-in/sso/
anyone     GET       /sign-in/sso/callback
anyone     GET       /sign-in/<secret>
anyone     GET       /admin/login/
readers    POST      /sign-out/
readers    GET,POST  /account/
readers    GET,POST  /account/password
readers    POST      /account/passkeys/
readers    POST      /account/passkeys/challenge
readers    POST      /account/passkeys/<passkey_id>/remove
readers    POST      /account/phone
readers    POST      /account/sso
readers    POST      /account/sso/remove
admins     GET,POST  /single-sign-on/
readers    GET       /
readers    GET       /export/
operators  GET,POST  /import/
admins     GET       /audit/
admins     GET       /queues/
admins     POST      /queues/jobs/<job_id>/retry
admins     GET       /redactions/
admins     GET,POST  /redactions/new
admins     POST      /redactions/forget
admins     GET       /redactions/<number>/
readers    GET       /memories/<memory_id>/
readers    GET       /analytics/
readers    GET       /demo/
operators  POST      /demo/<name>
readers    GET       /inbox/
readers    GET       /inbox/count
operators  GET,POST  /inbox/batch
operators  POST      /inbox/approvals/<approval_id>
operators  POST      /inbox/alerts/<alert_id>
operators  POST      /runs/<run_id>/cancel
operators  POST      /pause
operators  POST      /resume
readers    GET       /agents/<name>/
admins     POST      /agents/<name>/retire
admins     POST      /agents/<name>/reinstate
operators  POST      /agents/<name>/pause
operators  POST      /agents/<name>/resume
operators  POST      /agents/<name>/test
operators  POST      /agents/<name>/conversations
operators  GET,POST  /agents/<name>/rules/new/
operators  GET,POST  /agents/<name>/rules/<key>/
admins     POST      /agents/<name>/rules/<key>/remove
admins     POST      /agents/<name>/starter-rules
admins     GET,POST  /inbox/approvals/<approval_id>/rules/<place>/
admins     GET       /models/
admins     GET,POST  /models/new
admins     GET,POST  /models/<name>/
admins     POST      /models/<name>/prices
admins     POST      /models/<name>/remove
admins     GET       /channels/
admins     GET,POST  /channels/new
admins     GET,POST  /channels/<name>/
admins     POST      /channels/<name>/test
admins     POST      /channels/<name>/remove
admins     GET,POST  /agents/<name>/notifications/
admins     GET,POST  /agents/new
admins     GET,POST  /agents/connect
admins     GET,POST  /agents/<name>/connect/
admins     GET       /agents/<name>/connect/arrival
admins     POST      /agents/<name>/ask-first
readers    GET       /agents/<name>/watch/
admins     GET,POST  /agents/<name>/settings/
admins     GET       /agents/<name>/retention
admins     GET       /agents/<name>/history/
admins     GET,POST  /agents/<name>/history/<number>/restore
admins     GET       /agents/<name>/agent.toml
admins     GET,POST  /agents/<name>/tools/new
admins     GET,POST  /agents/<name>/tools/<tool>/
admins     POST      /agents/<name>/tools/<tool>/remove
admins     GET,POST  /agents/<name>/openapi
admins     GET,POST  /agents/<name>/mcp/new
admins     GET,POST  /agents/<name>/mcp/<server>/
admins     POST      /agents/<name>/mcp/<server>/sign-in
admins     POST      /agents/<name>/mcp/<server>/remove
admins     GET       /mcp-sign-in/<issuer>/callback
admins     GET,POST  /agents/<name>/webhooks/new
readers    GET       /agents/<name>/webhooks/<webhook>/
admins     GET,POST  /agents/<name>/webhooks/<webhook>/edit
admins     POST      /agents/<name>/webhooks/<webhook>/remove
operators  GET,POST  /agents/<name>/monitors/new
operators  POST      /agents/<name>/monitors/try
operators  GET,POST  /agents/<name>/monitors/<monitor>/
admins     POST      /agents/<name>/monitors/<monitor>/remove
readers    GET       /agents/<name>/digest/
operators  POST      /findings/<finding_id>
readers    GET       /agents/<name>/cases/
readers    GET       /agents/<name>/cases.json
operators  POST      /agents/<name>/cases/import
operators  POST      /agents/<name>/cases/try
operators  GET,POST  /agents/<name>/cases/<case_id>/
operators  POST      /agents/<name>/cases/<case_id>/remove
operators  GET,POST  /agents/<name>/try/
operators  GET,POST  /sessions/<name>/cases/new
operators  POST      /sessions/<name>/try-order
readers    GET       /rehearsals/<rehearsal_id>/
operators  POST      /rehearsals/<rehearsal_id>/cancel
readers    GET       /sessions/
readers    GET       /search/
readers    GET       /trace/
readers    GET       /sessions/<name>/
readers    GET       /sessions/<name>/filter
readers    GET       /sessions/<name>/filter/new
readers    GET       /sessions/<name>/rows
readers    GET       /sessions/<name>/search
readers    GET       /sessions/<name>/events/<seq>/
readers    GET       /sessions/<name>/events/<seq>/event.json
readers    GET       /sessions/<name>/events/<seq>/text.txt
readers    GET       /sessions/<name>/events/<seq>/images/<index>
operators  POST      /sessions/<name>/events/<seq>/remember
readers    GET       /sessions/<name>/inspect/<seq>/
readers    GET       /sessions/<name>/inspect/<seq>/request.json
operators  POST      /sessions/<name>/say
operators  POST      /sessions/<name>/deny-and-send
operators  GET,POST  /sessions/<name>/held/<seq>/answer
operators  POST      /sessions/<name>/run
operators  POST      /sessions/<name>/orders/<order_id>/retire
operators  GET,POST  /sessions/<name>/state
operators  POST      /sessions/<name>/summarise
operators  POST      /sessions/<name>/summaries/<seq>/correct
operators  POST      /sessions/<name>/reset
operators  POST      /sessions/<name>/pause
operators  POST      /sessions/<name>/resume
operators  POST      /sessions/<name>/fork
operators  POST      /sessions/<name>/rate
operators  POST      /sessions/<name>/tags
operators  POST      /sessions/<name>/review
"""
HOOK = "/hooks/<name>/<webhook>"  # It takes the webhook's own secret, and no role will do.
SOCKETS = {"/sessions/<name>/live": "readers", "/": None}

# The API takes a token. It checks a body before a role, so each body here is valid.
API = """
anyone     GET     /
readers    GET     /docs
readers    GET     /openapi.json
readers    GET     /status
overseers  GET     /metrics
admins     GET     /queues
admins     POST    /jobs/<job_id>/retry
readers    GET     /analytics
admins     GET     /audit
admins     GET,POST    /users                               {"name": "new", "role": "viewer"}
admins     GET,PATCH   /users/<name>                        {}
admins     GET,POST    /users/<name>/links
admins     DELETE      /users/<name>/links/<link_id>
admins     GET,DELETE  /users/<name>/sign-ins
admins     DELETE      /users/<name>/sign-ins/<sign_in_id>
admins     GET,POST    /tokens                              {"name": "new", "role": "viewer"}
admins     DELETE      /tokens/<name>
admins     GET,PUT,DELETE  /single-sign-on      {"issuer": "http://localhost", "client_id": "c"}
admins     GET     /redactions
admins     POST    /redactions                              {"memories": [1], "dry_run": true}
admins     GET     /redactions/<number>
admins     POST    /forget                                  {"scope": "user:x"}
admins     POST    /apply                                   {"toml": ""}
admins     GET     /models
admins     PUT     /models/<name>                           {"settings": {}}
admins     DELETE  /models/<name>
admins     POST    /models/<name>/test                      {}
admins     POST    /models/<name>/offered                   {}
admins     GET     /channels
admins     PUT     /channels/<name>                         {"service": "ntfy", "settings": {}}
admins     DELETE  /channels/<name>
admins     POST    /channels/<name>/test
admins     POST    /agents                                  {"name": "new", "definition": {}}
admins     GET,PATCH  /agents/<name>/definition             {"changes": {}}
admins     GET        /agents/<name>/retention
admins     GET     /agents/<name>/file
admins     GET     /agents/<name>/versions
admins     GET     /agents/<name>/versions/<number>/restore
admins     POST    /agents/<name>/versions/<number>/restore  {}
readers    GET     /agents/<name>/tools
admins     GET     /agents/<name>/mcp/<server>/tools
admins     POST    /agents/<name>/operations                {}
readers    GET     /agents/<name>/seen-tools
admins     GET     /agents/<name>/snippets
admins     POST    /agents/<name>/tools/<tool>/test         {}
readers    GET     /search
readers    GET     /trace
readers    GET     /export
operators  POST    /import
readers    GET     /sessions
writers    POST    /sessions                                {"name": "new", "agent": "fleet"}
readers    GET     /sessions/<name>
operators  POST    /sessions/<name>/forks                   {"at": 1}
operators  POST    /sessions/<name>/pause
operators  POST    /sessions/<name>/resume
readers    GET     /sessions/<name>/events
writers    POST    /sessions/<name>/events                  {"events": []}
writers    POST    /events                                  {"events": []}
readers    GET     /sessions/<name>/events/<seq>
readers    GET     /sessions/<name>/events/<seq>/images/<index>
readers    GET     /sessions/<name>/events/<seq>/request
operators  POST    /sessions/<name>/events/<seq>/remember
readers    GET     /sessions/<name>/stream
readers    GET     /sessions/<name>/search
operators  POST    /sessions/<name>/feedback                {"text": "Stop."}
readers    GET     /sessions/<name>/orders
operators  DELETE  /sessions/<name>/orders/<order_id>
readers    GET     /sessions/<name>/state
writers    PUT     /sessions/<name>/state                   {"state": {}}
writers    PATCH   /sessions/<name>/state                   {"state": {}}
readers    GET     /sessions/<name>/context
operators  POST    /sessions/<name>/summaries
readers    GET     /sessions/<name>/summaries/<seq>/dropped
operators  POST    /sessions/<name>/summaries/<seq>/correction  {"text": "Short."}
operators  POST    /sessions/<name>/reset
readers    GET     /sessions/<name>/ratings
writers    POST    /sessions/<name>/ratings                 {"run_id": "r", "rating": "up"}
operators  POST    /sessions/<name>/tags                    {"add": ["late"]}
operators  POST    /sessions/<name>/review                  {}
overseers  GET     /findings
operators  POST    /findings/<finding_id>                   {"status": "confirmed"}
overseers  GET     /agents/<name>/monitors
admins     POST    /agents/<name>/monitors                  {"name": "broke-order"}
admins     PUT     /agents/<name>/monitors/<monitor>        {"name": "m", "when": "false"}
admins     DELETE  /agents/<name>/monitors/<monitor>
operators  POST    /agents/<name>/monitor-trials            {"monitor": {"name": "broke-order"}}
operators  POST    /agents/<name>/monitor-checks  {"monitor": {"name": "broke-order"}, CHECKED}
readers    GET     /agents/<name>/digest
overseers  GET     /agents/<name>/cases
operators  POST    /agents/<name>/cases                     {"session": "fleet", "seq": 1}
operators  PUT,DELETE  /agents/<name>/cases/<case_id>       {}
overseers  GET     /agents/<name>/proposed-cases
overseers  GET     /agents/<name>/case-file
operators  POST    /agents/<name>/case-file     {"format": "harness-cases-1", "cases": []}
operators  POST    /agents/<name>/rehearsal-estimates       {}
operators  POST    /agents/<name>/rehearsals                {}
overseers  GET     /agents/<name>/rehearsals
overseers  GET     /rehearsals/<rehearsal_id>
overseers  GET     /rehearsals/<rehearsal_id>/steps/<step_id>
operators  POST    /rehearsals/<rehearsal_id>/cancel
writers    POST    /memories                                {"memories": []}
readers    GET     /memories/search
writers    POST    /memories/extractions  {"agent": "fleet", "scope": "shared", "messages": [{}]}
admins     GET,POST  /memories/pairs                        {"older": 1, "newer": 2, "keep": "both"}
readers    GET     /memories/<memory_id>
keepers    GET     /memories
admins     PATCH   /memories/<memory_id>                    {"importance": 5}
admins     POST    /memories/<memory_id>/<verb>
admins     POST    /memories/merges                         {"memories": [], "text": "Tea."}
readers    GET     /agents
operators  POST    /pause
operators  POST    /resume
readers    GET     /agents/<name>
admins     POST    /agents/<name>/retire
admins     POST    /agents/<name>/reinstate
operators  POST    /agents/<name>/pause
operators  POST    /agents/<name>/resume
operators  POST    /agents/<name>/test-notification
readers    GET     /agents/<name>/rules
admins     POST    /agents/<name>/rules                     {"tool": "*", "then": "ask"}
admins     PUT     /agents/<name>/rules/<key>               {"tool": "*", "then": "deny"}
admins     DELETE  /agents/<name>/rules/<key>
admins     POST    /agents/<name>/starter-rules
admins     GET     /approvals/<approval_id>/narrowed-rules
operators  POST    /agents/<name>/backtests                 {"tool": "*", "then": "ask"}
writers    POST    /agents/<name>/runs
writers    POST    /agents/<name>/triggers
readers    GET     /agents/<name>/webhooks/<webhook>/deliveries
readers    GET     /runs
readers    GET     /runs/<run_id>
operators  POST    /runs/<run_id>/cancel
readers    GET     /approvals
operators  POST    /approvals                               {"decision": "approve", "ids": ["1"]}
readers    GET     /approvals/<approval_id>
operators  POST    /approvals/<approval_id>                 {"decision": "approve"}
readers    GET     /sessions/<name>/held
operators  POST    /sessions/<name>/held/<seq>/answer       {"text": "Done."}
readers    GET     /alerts
operators  POST    /alerts/<alert_id>/acknowledge
""".replace("CHECKED", '"session": "fleet", "after": 0, "through": 0')
RULE = '[[agents.fleet.rules]]\ntool = "stop_instance"\nthen = "ask"'
WEBHOOK = '\n[[agents.fleet.webhooks]]\nname = "alerts"\nsecret = "5d1c09e7b3a24f68"'
OF_ONE_AGENT = (
    "<name>",
    "<run_id>",
    "<approval_id>",
    "<alert_id>",
    "<finding_id>",
    "<rehearsal_id>",
)
ANSWERS_ANY_METHOD = ("/api/v1/", "/api/v1/docs", "/api/v1/openapi.json", "/admin/login/")


def table(text, prefix=""):
    """Each method of each route, with who may use it and what to send."""
    for line in text.strip().splitlines():
        who, methods, route, *body = line.split(maxsplit=3)
        for method in methods.split(","):
            yield method, prefix + route, MAY[who], "".join(body)


def admin_pages():
    listed = {route for _, route, _, _ in table(PAGES)}
    for route in sorted(set(routes()) - listed):
        if route.startswith("/admin/"):
            address = "/admin/auth/" if "app_label" in route else route.replace("(?P<url>.*)$", "x")
            yield from ((method, address, MAY["admins"], "") for method in ("GET", "POST"))


@pytest.fixture
def address(db, model, tools):
    """Fills in a route with an agent that waits for approval, so that a slip would have effect."""
    agent = make_agent(model, tools.fleet + RULE + WEBHOOK)
    model.script(call("stop_instance", id="i-1"))
    raise_finding(agent, agent.main_session, Monitor(name="broke-order"), "It did.", [1])
    values = {
        "finding_id": agent.findings.get().pk,
        "monitor": "m",
        "name": "fleet",
        "run_id": run(agent).pk,
        "approval_id": pending().get().pk,
        "alert_id": raise_alert(agent, agent.main_session, "Disk full", key="disk").pk,
        "key": key_of(agent.definition.rules[0]),
        "memory_id": keep("Tea is at four.").pk,
        "verb": "pin",
        "webhook": "alerts",
        "place": 0,
    }
    careful = candidate_with(agent, {"instructions": "Be careful."})
    values["rehearsal_id"] = start(Plan(careful, recent=1), actor="user:owner").pk
    return lambda route: filled(route, **values) + ("" if "/admin/" in route else "?q=tea")


def bearer(role, agent=""):
    token = create_token(f"{role}{agent}", Role(role), agent)
    return {"authorization": f"Bearer {token}"}


def is_refused(answer):
    to_sign_in = answer.status_code == 302 and answer.url.startswith(("/sign-in/?", "/admin/login"))
    return to_sign_in or answer.status_code in (401, 403)


def walk(entries, address, callers):
    """Everyone who may not, which must change nothing, and then everyone who may."""
    before = EventRow.objects.count()
    for may_use in (False, True):
        headers = {} if may_use else HTMX  # A refusal is then a sentence, not a page to be drawn.
        for method, route, roles, body in entries:
            for role, client in callers:
                if (role in roles) == may_use:
                    answer = client.generic(method, address(route), body, JSON, headers=headers)
                    seen = f"{method} {route} as {role}: {answer.status_code}"
                    assert is_refused(answer) != may_use and answer.status_code < 500, seen
        assert may_use or EventRow.objects.count() == before


def test_every_route_and_socket_says_who_may_use_it():
    listed = {route for _, route, _, _ in (*table(PAGES), *table(API, "/api/v1"))}
    found = {route for route in routes() if route in listed or not route.startswith("/admin/")}
    assert found == listed | {HOOK}
    assert set(routes(sockets.routes)) == SOCKETS.keys()


def test_no_route_answers_a_method_that_is_not_listed(address):
    entries = [*table(PAGES), *table(API, "/api/v1")]
    listed = {(method, route) for method, route, _, _ in entries}
    admin = signed_in("admin")
    admin.defaults["HTTP_AUTHORIZATION"] = bearer("admin")["authorization"]
    guarded = {route for _, route, roles, _ in entries if None not in roles}
    for route in guarded.difference(ANSWERS_ANY_METHOD):
        for method in METHODS if route.startswith("/api/") else ("GET", "POST"):
            if (method, route) not in listed:
                assert admin.generic(method, address(route)).status_code == 405, (method, route)


@pytest.mark.slow
def test_each_page_admits_exactly_its_roles(address):
    people = [(role, signed_in(role)) for role in ("viewer", "operator", "admin")]
    strangers = [(None, Client()), (None, Client(headers=bearer("admin")))]
    closed = [entry for entry in table(PAGES) if entry[1] == "/sign-out/"]
    pages = [entry for entry in table(PAGES) if entry not in closed and "secret" not in entry[1]]
    walk(pages, address, [*people, *strangers])
    walk(closed, address, [*people, *strangers])


def test_the_admin_admits_only_admins(address):
    others = [(None, Client()), *((role, signed_in(role)) for role in ("viewer", "operator"))]
    walk(list(admin_pages()), address, others)
    admin = signed_in("admin")
    for method, route, _, _ in admin_pages():
        # Django itself refuses what is open to nobody, such as deleting a memory.
        if method == "GET" and not route.endswith(("entity/add/", "/delete/", "/autocomplete/")):
            assert admin.get(address(route)).status_code in (200, 302, 404, 405), route


@pytest.mark.slow
def test_each_api_route_admits_exactly_its_roles(address):
    tokens = [(role, Client(headers=bearer(role, "fleet" * (role == "agent")))) for role in ROLES]
    entries = list(table(API, "/api/v1"))
    walk(entries, address, [*tokens, (None, Client())])

    # A cookie opens only the reference, or another site could make a browser call the API.
    closed = [entry for entry in entries if entry[1] not in ANSWERS_ANY_METHOD]
    walk(closed, address, [(None, signed_in("admin"))])


def test_not_even_an_admins_token_reaches_past_the_agent_that_it_is_confined_to(address):
    entries = [e for e in table(API, "/api/v1") if any(part in e[1] for part in OF_ONE_AGENT)]
    entries += [e for e in table(API, "/api/v1") if e[1].endswith(("/audit", "/import"))]
    entries += [e for e in table(API, "/api/v1") if e[1].endswith(("/users", "/tokens", "-on"))]
    walk(entries, address, [(None, Client(headers=bearer("admin", "other")))])


def test_a_webhook_admits_its_secret_and_no_role(address):
    people = [signed_in(role) for role in ("viewer", "operator", "admin")]
    tokens = [Client(headers=bearer(role, "fleet" * (role == "agent"))) for role in ROLES]
    for client in (Client(), *people, *tokens):
        assert client.post(address(HOOK), "{}", JSON).status_code == 401
    sender = Client(enforce_csrf_checks=True, headers={"authorization": "Bearer 5d1c09e7b3a24f68"})
    assert sender.post(address(HOOK), "{}", JSON).status_code == 202


def test_no_page_acts_without_the_csrf_token(address):
    strict = Client(enforce_csrf_checks=True)
    strict.cookies = signed_in("admin").cookies
    for method, route, _, _ in (*table(PAGES), *admin_pages()):
        if method == "POST" and route != "/admin/x":
            assert strict.post(address(route)).status_code == 403, route


def test_a_viewer_is_offered_no_control_and_only_an_admin_saves_a_rule(address):
    viewer, operator = signed_in("viewer"), signed_in("operator")
    for method, route, roles, _ in table(PAGES):
        if method == "GET" and "viewer" in roles:
            assert b"hx-post" not in viewer.get(address(route)).content, route
    assert b"hx-post" in operator.get("/sessions/fleet/").content
    rule = {"tool": "*", "then": "deny", "save": "yes"}
    for route in ("/agents/<name>/rules/new/", "/agents/<name>/rules/<key>/"):
        assert operator.post(address(route), rule).status_code == 403


def test_each_socket_admits_exactly_its_roles(session):
    cookie = settings.SESSION_COOKIE_NAME
    callers = [(None, {}), *((None, bearer(role)) for role in ROLES)]
    for role in ("viewer", "operator", "admin"):
        callers.append((role, {"cookie": signed_in(role).cookies[cookie].OutputString([])}))

    async def opens(route, headers):
        headers = headers | {"host": "localhost", "origin": "http://localhost"}
        sent = [(name.encode(), value.encode()) for name, value in headers.items()]
        line = PageSocket(filled(route, name="notes") + "?after=0", sent)
        is_open, _ = await line.connect(30)
        await line.disconnect(timeout=30)
        return is_open

    async def dial_all():
        for route, who in SOCKETS.items():
            for role, headers in callers:
                assert await opens(route, headers) == (role in MAY.get(who, ())), (route, role)

    asyncio.run(dial_all())


def test_the_gateway_admits_only_writers(db, model):
    """It is served beside the URL configuration, and checks the token before it reads the path."""
    apply_text(f"""
        models.main = {{ base_url = "{model.url}/v1", model = "scripted" }}
        agents.support = {{ model = "main", external = true }}
    """)
    callers = [(None, {}), (None, bearer("admin", "other"))]
    callers += [(role, bearer(role, "support" * (role == "agent"))) for role in ROLES]
    chat = json.dumps({"model": "any", "messages": [{"role": "user", "content": "Hello"}]})

    async def ask_all():
        transport = httpx2.ASGITransport(application)
        async with httpx2.AsyncClient(transport=transport, base_url="http://testserver") as http:
            for method, path, body in (("GET", "models", ""), ("POST", "chat/completions", chat)):
                for role, headers in callers:
                    url = f"/gateway/support/v1/{path}"
                    answer = await http.request(method, url, headers=headers, content=body)
                    expected = (200,) if role in MAY["writers"] else (401, 403)
                    assert answer.status_code in expected, (path, role)

    asyncio.run(ask_all())


def test_the_api_refuses_a_wrong_method_in_json_and_names_the_right_one(api):
    assert api.get("/forget", 405)["code"] == "method_not_allowed"
    assert api.client.get("/api/v1/forget")["Allow"] == "POST"
