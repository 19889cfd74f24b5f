"""One small conversation in each format: a question, a call, its result and the answer."""

import io
import json
import zipfile
from io import StringIO

import pytest
from django.core.management import call_command

from agents_app.models import Alert, Run, Spend
from sessions_app.log.read import find_session
from tests.support import spans
from tests.support.agents import apply_text, events, skip_ahead, work
from tests.support.transfers import assistant, lines, result, spoken_in, upload, user

ASKED, ANSWER, ARGS = "Is there room at noon?", "Nine seats.", {"command": "seats 12"}
THREAD = [f"user: {ASKED}", f"bash({json.dumps(ARGS)})", "-> 9", f"assistant: {ANSWER}"]
CALL = {"type": "function_call", "call_id": "c", "name": "bash", "arguments": json.dumps(ARGS)}
ITEMS = [
    {"type": "message", "role": "user", "content": [{"type": "input_text", "text": ASKED}]},
    CALL,
    {"type": "function_call_output", "call_id": "c", "output": "9"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]},
]
LANGCHAIN = [
    {"type": "human", "content": ASKED},
    {"type": "ai", "content": "", "tool_calls": [{"id": "c", "name": "bash", "args": ARGS}]},
    {"type": "tool", "content": "9", "tool_call_id": "c"},
    {"type": "ai", "content": ANSWER},
]
CHAT = [
    user(ASKED),
    assistant(None, ("c", "bash", json.dumps(ARGS))),
    result("c", "9"),
    assistant(ANSWER),
]


def claude(number, role, content, parent=None, **more):
    message = {"role": role, "content": content}
    if role == "assistant":
        message |= {"id": f"m{number}", "usage": {"input_tokens": 70, "output_tokens": 7}}
    return {
        "type": role,
        "sessionId": "ferry",
        "uuid": f"u{number}",
        "parentUuid": f"u{parent or number - 1}" if number > 1 else None,
        "timestamp": f"2026-03-01T10:00:{number:02}Z",
        "message": message,
    } | more


CLAUDE = [
    claude(1, "user", ASKED),
    claude(2, "assistant", [{"type": "tool_use", "id": "c", "name": "bash", "input": ARGS}]),
    claude(3, "user", [{"type": "tool_result", "tool_use_id": "c", "content": "9"}]),
    claude(4, "assistant", [{"type": "text", "text": ANSWER}]),
]


def chatgpt():
    def node(parent, role, words, **more):
        content = {"content_type": "text", "parts": [words]}
        return {"parent": parent, "message": {"author": {"role": role}, "content": content} | more}

    mapping = {
        "a": node(None, "user", ASKED),
        "x": node("a", "assistant", "A reply that was generated again."),
        "b": node("a", "assistant", json.dumps(ARGS), recipient="bash"),
        "c": node("b", "tool", "9"),
        "d": node("c", "assistant", ANSWER),
    }
    return [{"title": "Ferry", "id": "f", "current_node": "d", "mapping": mapping}]


TRACED = [spans.text("user", ASKED), spans.asks("c", "bash", **ARGS), spans.answers("c", "9")]
FILES = {
    "Claude Code": CLAUDE,
    "Codex": [
        {"type": "session_meta", "payload": {"id": "ferry"}},
        *({"type": "response_item", "payload": item} for item in ITEMS),
    ],
    "Responses": [ITEMS],
    "LangChain": [[{"type": each["type"], "data": each} for each in LANGCHAIN]],
    "LangChain's dumpd": [
        [{"lc": 1, "id": ["x", f"{e['type']}Message"], "kwargs": e} for e in LANGCHAIN]
    ],
    "LangGraph": [{"values": {"messages": LANGCHAIN}}],
    "ATIF": [
        {
            "schema_version": "ATIF-v1.4",
            "steps": [
                {"source": "user", "message": ASKED},
                {
                    "source": "agent",
                    "tool_calls": [
                        {"tool_call_id": "c", "function_name": "bash", "arguments": ARGS}
                    ],
                    "observation": {"results": [{"source_call_id": "c", "content": "9"}]},
                },
                {"source": "agent", "message": ANSWER},
            ],
        }
    ],
    "SWE-agent": [
        {
            "trajectory": [],
            "info": {},
            "history": [user(ASKED), assistant() | {"action": "seats 12"}, user("9"), CHAT[3]],
        }
    ],
    "mini-swe-agent": [[*CHAT, {"role": "exit", "content": "Submitted"}]],
    "ShareGPT": [
        {
            "conversations": [
                {"from": "human", "value": ASKED},
                {"from": "function_call", "value": json.dumps({"name": "bash", "arguments": ARGS})},
                {"from": "observation", "value": "9"},
                {"from": "gpt", "value": ANSWER},
            ]
        }
    ],
    "ChatGPT": [chatgpt()],
    "OTLP": [
        spans.batch(spans.chat(3, TRACED, spans.text("assistant", ANSWER))),
        spans.batch(spans.chat(1, TRACED[:1], TRACED[1]), spans.tool_run(2, "c", "bash", "9")),
    ],
    "nested messages": [{"messages": [{"role": e["role"], "message": e} for e in CHAT]}],
    "parts and args": [
        [
            {"role": "user", "parts": [{"type": "text", "value": ASKED}]},
            {"role": "ai", "tool_calls": LANGCHAIN[1]["tool_calls"]},
            *CHAT[2:],
        ]
    ],
}


def zipped(**files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name.replace("_", "."), content)
    return buffer.getvalue()


@pytest.mark.parametrize("format", FILES)
def test_each_format_keeps_its_text_and_calls_and_goes_in_once(api, format):
    [made] = upload(api, lines(*FILES[format]))["sessions"]
    [again] = upload(api, "\ufeff" + lines(*FILES[format]).replace("\n", "\r\n\r\n"))["sessions"]

    assert spoken_in(api, made["name"]) == THREAD
    assert (again["name"], again["status"]) == (made["name"], "unchanged")


@pytest.mark.parametrize("start", [CLAUDE[:2], [{"messages": CHAT[:2]}]], ids=["id", "no id"])
def test_a_file_that_has_grown_adds_only_what_is_new(api, start):
    [first] = upload(api, lines(*start))["sessions"]

    [grown] = upload(api, lines(*(CLAUDE if start[1:] else [{"messages": CHAT}])))["sessions"]

    assert (grown["name"], grown["status"]) == (first["name"], "extended")
    assert spoken_in(api, grown["name"]) == THREAD


def test_claude_codes_live_branch_title_times_usage_and_sub_agents_are_kept(api):
    abandoned = [claude(5, "user", "Never mind."), claude(6, "assistant", "Fine.")]
    live = claude(7, "user", "Book two.", parent=4)
    title = {"type": "custom-title", "sessionId": "ferry", "customTitle": "Noon crossing"}
    bookkeeping = {"type": "queue-operation", "sessionId": "ferry"}
    helper = claude(1, "user", "Look it up.", agentId="h", isSidechain=True, uuid="h1")
    files = zipped(
        a_jsonl=lines(*CLAUDE, *abandoned, live, title, bookkeeping), b_jsonl=lines(helper)
    )

    report = upload(api, files)
    work()

    [served] = api.get("/sessions")["sessions"]
    assert (served["title"], served["tokens"], served["duration"]) == ("Noon crossing", 154, 6)
    assert [line for line in spoken_in(api, served["name"]) if line not in THREAD] == [
        "user: Look it up.",
        "user: Book two.",
    ]
    assert served["turns"] == 2
    assert {note["text"]: note["times"] for note in report["notes"]} == {
        "A message of an abandoned branch was skipped.": 2,
        "A record of bookkeeping was skipped.": 1,
    }


def test_a_folder_is_imported_and_what_else_it_holds_is_counted(db, tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "ferry.jsonl").write_text(lines(*CLAUDE))
    (tmp_path / "settings.json").write_text('{"theme": "dark"}')
    (tmp_path / "notes.txt").write_text("Hello")

    call_command("import", tmp_path, stdout=(out := StringIO()), stderr=(said := StringIO()))

    assert out.getvalue().split() == ["claude-code-ferry"]
    assert "such as settings.json" in said.getvalue() and "is not .json" in said.getvalue()


def test_an_agents_history_counts_in_review_and_backtests_and_fires_nothing(api, model):
    apply_text(f"""
        models.main = {{ base_url = "{model.url}/v1", model = "scripted" }}
        agents.own = {{ model = "main", instructions = "Watch." }}
        [agents.coder]
        model = "main"
        external = true
        memory = true
        monitors = [{{ name = "all", when = "true", alert = true }}]
    """)

    [made] = api.send("POST", "/import?agent=coder", lines(*CLAUDE).encode())["sessions"]
    for _ in range(2):
        work()
        skip_ahead(86_400)

    backtest = api.post("/agents/coder/backtests", {"tool": "bash", "then": "ask"})
    assert made["name"] in str(backtest)
    assert [
        each["name"] for each in api.get("/sessions", agent="coder", min_turns=1)["sessions"]
    ] == [made["name"]]
    assert not (model.requests or Alert.objects.all() or Run.objects.all() or Spend.objects.all())
    assert {event.origin for event in events(find_session(made["name"]))} == {"imported"}
    api.send("POST", "/import?agent=own", lines(*CLAUDE).encode(), expect=409)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lines({"messages": [{"role": "user", "utterance": "Hello"}]}), "No text and no call"),
        (lines(*[{"speaker": "me"}] * 150), "Claude Code; Codex"),
        (lines({"type": "response_item", "payload": CALL}), "session_meta"),
    ],
    ids=["nothing readable", "unknown", "no beginning"],
)
def test_what_cannot_be_read_is_refused_in_one_message(api, content, cause):
    report = upload(api, content, expect=422)

    [broken] = report["broken"]
    assert cause in broken["cause"] and report["sessions"] == []


def test_what_is_not_understood_is_reported(api):
    odd = [user([{"type": "hologram", "beam": 3}]), assistant("Hm") | {"mood": "calm"}]

    notes = " ".join(note["text"] for note in upload(api, lines(odd))["notes"])

    assert "'hologram' was not understood" in notes and "'mood'" in notes


def test_a_zip_that_is_a_bomb_damaged_or_nested_is_refused(api):
    assert "may unpack to" in upload(api, zipped(a_json=" " * 20_000_000), expect=413)["detail"]
    assert upload(api, zipped(a_json=lines(CHAT))[:-30], expect=422)["code"] == "bad_zip"
    assert "not opened" in str(upload(api, zipped(a_zip=zipped(b_json="[]")), expect=422))
