"""What is masked and what is left alone, in text, values, streams and log records."""

import json
import logging
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions_app.masking import by_name, mask
from sessions_app.masking.mask import (
    MaskingFormatter,
    contains_mask,
    mask_also,
    mask_text,
    mask_unfinished,
    mask_value,
    register_secret,
)

KEY = "sk-" + "a1" * 20
JWT = ".".join(["eyJ" + "hbGc1" * 4, "eyJ" + "zdWI2" * 5, "Sfl_K3" * 6])
VISA = "4" + "1" * 15
WORD = "hunter" + "2"
KNOWN = 'open "sesame"/é ' + "42"
PEM_HEADER = "-----BEGIN RSA " + "PRIVATE KEY-----"
PEM_LINE = "MIIEow+/" * 8
PEM = f"{PEM_HEADER}\n{PEM_LINE}\n{PEM_LINE}\nQw==\n{PEM_HEADER.replace('BEGIN', 'END')}"

SHAPED = [
    ("api-key", KEY),
    ("api-key", "sk-proj-" + "Ab3_x-" * 12),
    ("anthropic-key", "sk-ant-" + "api03-" + "x" * 40),
    ("aws-key", "AKIA" + "Q7" * 8),
    ("console-token", "hc_" + "aB3-_" * 8 + "xy-"),
    ("github-token", "ghp_" + "aB3" * 12),
    ("github-token", "github_pat_" + "aB3_" * 20),
    ("gitlab-token", "glpat-" + "aB3x" * 5),
    ("google-key", "AIza" + "Sy3_x" * 7),
    ("huggingface-token", "hf_" + "aB" * 17),
    ("slack-token", "xoxb-" + "1234567890-" * 2 + "aB3" * 8),
    ("stripe-key", "sk_live_" + "aB3" * 8),
    ("webhook", "hooks.slack.com/services/" + "T01/B02/" + "aB3" * 8),
    ("jwt", JWT),
    ("private-key", PEM),
    ("card", VISA),
    ("card", "5555 " * 3 + "4444"),
    ("card", "3782-" + "822463-" + "10005"),
]
# Text with a hole, the secret that goes in it, and the kind of mask that is left.
PLACED = [
    ("https://api.telegram.org/bot110201543:§/sendMessage", "AA" + "Hdq7" * 9, "telegram-token"),
    ("https://files.example/a.csv?sv=2024&sig=§&se=1", "Zk3%2B" * 8, "signature"),
    ("https://files.example/a.csv?X-Amz-Signature=§", "9f" * 32, "signature"),
    ('env: [{"name": "DB_PASSWORD", "value": "§"}]', WORD, "secret"),
    ("- name: API_KEY\n  value: §\n", WORD, "secret"),
    ("Mein Passwort: § bitte", WORD, "secret"),
    ("ПАРОЛЬ: § и всё", WORD, "secret"),
    ("Contraseña: § gracias", WORD, "secret"),
    ("mot_de_passe=§ merci", WORD, "secret"),
    ("密码：§，谢谢", WORD, "secret"),
    ("Authorization: Bearer §", "abc", "authorization"),
    ("curl -H 'Authorization: Basic §' -v", "dXNlcjpwYXNz", "authorization"),
    ('{"authorization": "Bearer §"}', "t0k.en-" * 3, "authorization"),
    ("send bearer § with it", "t0ken" * 3, "authorization"),
    ("postgres://app:§@db:5432/main", "p@ss:w0rd", "password"),
    ("redis://:§@cache", "schwertfisch-ä", "password"),
    ('{"password": "§", "user": "ann"}', 'two \\"words\\" \\\\', "secret"),
    ('{"api_keys": ["§", "§"]}', WORD, "secret"),
    ("{'clientSecret': '§'}", WORD, "secret"),
    ("db:\r\n  password: §\r\n  port: 5432", "swordfish", "secret"),
    ("secret: |\n  §\nnext: 1", "line one\n  line two", "secret"),
    ("export DB_PASSWORD=§\nDEBUG=1", "p&ss(w;0'rd", "secret"),
    ("POSTGRES_PASSWORD=§", "password", "secret"),
    ("FLEET_TOKEN=§ ./run", "abcdefghij", "secret"),
    ("aws_secret_access_key = §", "wJal/K7+" * 5, "secret"),
    ("GET /v1?page=2&access_token=§&limit=5", "abc", "secret"),
    ("Server=db;Pwd=§;Database=main", WORD, "secret"),
    ("X-Api-Key: §", "0a" * 16, "secret"),
    ("Cookie: §\nHost: db", "theme=dark; sessionid=a1b2c3", "secret"),
    ("My password: §, keep it safe.", WORD, "secret"),
    ("İİİ password=§然后登录", WORD, "secret"),
    ("It began: §", f"{PEM_HEADER}\n{PEM_LINE}\nMIIE", "private-key"),
    ("§\n\nThat is all I have.", f"{PEM_HEADER}\n{PEM_LINE}", "private-key"),
    ("> §", PEM.replace("\n", "\n> "), "private-key"),
    ("§", PEM.replace("\n", "\nProc-Type: 4,ENCRYPTED\n\n", 1), "private-key"),
    ("ann,12,§,paid", VISA, "card"),
]
ORDINARY = [
    "Passwort: bitte nicht weitergeben",
    '{"name": "LOG_LEVEL", "value": "debug"}',
    "the bearer of bad news, and a bearer certificate",
    "Basic economy has no token of thanks.",
    "password: required",
    "Pass ?apikey= or secret= instead of Authorization: Bearer {token}",
    "Password: the one that you chose",
    '{"password": "This field is required."}',
    '{"password": null, "secret": false, "api_key": ""}',
    '{"max_tokens": 30000, "input_tokens": 12, "token_count": 7, "token": "USDC"}',
    f'{{"next_page_token": "{JWT}", "nextPageToken": "CiAKGjBpNDd2Nmp2"}}',
    "/items?page_token=a1b2c3d4e5f6&sort_key=created_at1",
    "550e8400-e29b-41d4-a716-446655440000 " + "9f86d081" * 8,
    "at 1700000000004 ms, 1700000000000000006 ns, 2024-05-15T15:00:00.123456Z",
    f"0.{VISA} and {VISA}.5 and order_{VISA} and /orders/{VISA}",
    f'{{"order_id": {VISA}}}',
    "4" + "1" * 14 + "2",
    "task-force-meeting-notes-2024 and sk-learn-compatible-estimator-api",
    "https://example.com:8443/a@b and ssh://git@example.com",
    "API_KEY=${API_KEY} PWD=/home/ann postgres://app:${PASSWORD}@db",
    'connect(password=password, token=get_token(16), api_key=os.environ["KEY"])',
    'def sign_in(password: str): return input("Password: ") + "x"',
    f"A key starts with {PEM_HEADER}, then its body.",
    "[masked:secret]: done, [masked:api-key]=12345",
    "ann@example.com, +1 415 555 0100",
]
SECRET_TEXTS = [secret for _, secret in SHAPED] + [
    text.replace("§", secret) for text, secret, _ in PLACED
]
mixtures = st.lists(
    st.tuples(st.sampled_from([*SECRET_TEXTS, *ORDINARY, KNOWN]), st.sampled_from(["\n", " so "])),
    max_size=3,
).map(lambda parts: "".join(text + gap for text, gap in parts))
json_values = st.recursive(
    mixtures | st.text(max_size=8) | st.sampled_from([int(VISA), 1234, None, 0.5]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["password", "a", "pwd='", KEY]), inner)
        | inner.map(json.dumps)
    ),
    max_leaves=5,
)


@pytest.fixture(autouse=True)
def nothing_known_or_opted_in(monkeypatch):
    monkeypatch.setattr(mask, "_known", ())
    monkeypatch.setattr(mask, "_opted_in", ())


def assert_streams_safely(text):
    final = mask_text(text)
    for split in range(len(text) + 1):
        assert final.startswith(mask_unfinished(text[:split])), text[:split]


@pytest.mark.parametrize(("kind", "secret"), SHAPED, ids=[kind for kind, _ in SHAPED])
@pytest.mark.parametrize("around", ["§", "Use §.", "用§吧", "a\\n§\\n", "a%20§", "\x1b[31m§"])
def test_a_secret_of_a_known_shape_is_masked_wherever_it_stands(kind, secret, around):
    assert mask_text(around.replace("§", secret)) == around.replace("§", f"[masked:{kind}]")


@pytest.mark.parametrize(("text", "secret", "kind"), PLACED, ids=range(len(PLACED)))
def test_only_the_secret_is_masked(text, secret, kind):
    assert mask_text(text.replace("§", secret)) == text.replace("§", f"[masked:{kind}]")


@pytest.mark.parametrize("text", ORDINARY, ids=range(len(ORDINARY)))
def test_ordinary_text_is_left_alone(text):
    assert mask_text(text) == text
    assert mask_text(json.dumps(text)) == json.dumps(text)


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_json_inside_json_is_masked_and_still_parses(depth):
    value = {"password": 'a"b\\', "passcode": 1234, "card": int(VISA), "pem": PEM, "n": 1}
    for _ in range(depth):
        value = json.dumps(value)
    value = mask_text(value)
    for _ in range(depth):
        value = json.loads(value)
    assert value == {
        "password": "[masked:secret]",
        "passcode": "[masked:secret]",
        "card": "[masked:card]",
        "pem": "[masked:private-key]",
        "n": 1,
    }


@given(json_values)
def test_json_stays_json_and_masking_twice_changes_nothing_more(value):
    text = mask_text(json.dumps([value]))
    assert len(json.loads(text)) == 1
    assert KEY not in text
    assert mask_text(text) == text
    assert mask_value(mask_value(value)) == mask_value(value)


def test_values_are_masked_by_their_content_and_by_their_key():
    value = {
        "note": [f"use {KEY}", int(VISA), 7, None],
        "headers": {"Authorization": "Basic dXNlcjpwYXNz"},
        "env": [{"name": "DB_PASSWORD", "value": WORD}, {"name": "PORT", "value": "5432"}],
        "cvv": 123,
        "next_page_token": JWT,
    }
    assert mask_value(value) == {
        "note": ["use [masked:api-key]", "[masked:card]", 7, None],
        "headers": {"Authorization": "Basic [masked:authorization]"},
        "env": [{"name": "DB_PASSWORD", "value": "[masked:secret]"}, value["env"][1]],
        "cvv": "[masked:secret]",
        "next_page_token": JWT,
    }
    assert value["cvv"] == 123


def test_keys_that_mask_alike_keep_their_values():
    assert mask_value({KEY: 1, KEY + "b": 2}) == {"[masked:api-key]": 1, "[masked:api-key] (2)": 2}


def test_a_schema_that_describes_a_password_is_unchanged():
    schema = {
        "properties": {"password": {"type": "string", "description": "The user's password"}},
        "required": ["password"],
    }
    assert mask_value(schema) == schema
    assert mask_text(json.dumps(schema, indent=2)) == json.dumps(schema, indent=2)


def test_a_tool_may_exempt_keys_but_not_a_known_secret():
    register_secret(KNOWN)
    keep = ["token", "parcel", "secret"]
    value = {"token": JWT, "parcel": VISA, "secret": KNOWN, "password": WORD}
    expected = value | {"secret": "[masked:secret]", "password": "[masked:secret]"}
    assert mask_value(value, keep) == expected
    assert json.loads(mask_text(json.dumps(value), keep)) == expected


@pytest.mark.parametrize("encode", [str, quote, quote_plus, lambda text: json.dumps(text)[1:-1]])
def test_a_known_secret_is_masked_in_each_encoding(encode):
    register_secret(KNOWN)
    assert mask_text(f"say {encode(KNOWN)}!") == "say [masked:secret]!"


@pytest.mark.parametrize("value", ["", "ollama", "EMPTY", "not-needed", "password", "12345678"])
def test_an_ordinary_word_is_not_held(value):
    register_secret(value)
    assert mask_text(f"it is {value} now") == f"it is {value} now"


def test_secrets_known_from_many_threads_are_all_masked():
    secrets = [f"held-{number:04}-value" for number in range(100)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(register_secret, secrets))
    assert set(map(mask_text, secrets)) == {"[masked:secret]"}


def test_a_secret_glued_to_another_is_masked_too():
    register_secret(KNOWN)
    assert mask_text(KNOWN + VISA) == "[masked:secret][masked:card]"
    assert_streams_safely(f"{VISA}{KNOWN} and {KNOWN}{VISA} too")


def test_a_mask_is_recognised():
    assert contains_mask(mask_text(f"use {KEY}"))
    assert not contains_mask("a [masked] ball")


@pytest.mark.parametrize("text", ORDINARY, ids=range(len(ORDINARY)))
def test_a_stream_of_ordinary_text_never_shows_a_mask(text):
    assert_streams_safely(text)


@pytest.mark.parametrize("text", SECRET_TEXTS, ids=range(len(SECRET_TEXTS)))
def test_a_stream_shows_no_part_of_a_secret_at_any_split(text):
    assert_streams_safely(f"Here: {text}\nDone.")
    assert_streams_safely(json.dumps({"said": text}))


@settings(max_examples=40)
@given(mixtures)
def test_a_stream_only_ever_shows_a_beginning_of_the_masked_reply(text):
    register_secret(KNOWN)
    assert_streams_safely(text)


def test_prose_streams_a_word_behind_and_chinese_at_once():
    assert mask_unfinished("The pump has stop") == "The pump has "
    assert mask_unfinished("水泵已经停了") == "水泵已经停了"
    assert mask_unfinished(f"Use {KEY} for it") == "Use [masked:api-key] for "


def test_a_log_record_is_masked_with_its_arguments_and_traceback():
    try:
        raise ValueError(f"refused {JWT}")
    except ValueError:
        record = logging.LogRecord("app", logging.ERROR, "", 0, "key %s", (KEY,), sys.exc_info())
    line = MaskingFormatter().format(record)
    assert line.startswith("key [masked:api-key]\nTraceback")
    assert line.endswith("ValueError: refused [masked:jwt]")


def test_opt_in_kinds_are_masked_until_the_choice_is_replaced():
    text = "ann@example.com, +1 415 555 0100 or (415) 555-0100 on 2024-05-15"
    mask_also(emails=True, phones=True, patterns=[])
    assert mask_text(text) == "[masked:email], [masked:phone] or [masked:phone] on 2024-05-15"
    assert_streams_safely(text)

    mask_also(emails=False, phones=False, patterns=[r"staff \d+", "custom"])
    masked = mask_text(f"{text} staff 42")
    assert masked == mask_text(masked) == f"{text} [masked:custom]"
    assert_streams_safely(f"staff 42 {text * 4} staff 43")


@pytest.mark.parametrize("pattern", ["(unclosed", "x*"])
def test_a_bad_pattern_is_refused_by_name(pattern):
    with pytest.raises(ValueError) as refusal:
        mask_also(emails=False, phones=False, patterns=[pattern])
    assert pattern in str(refusal.value)


@given(
    st.sampled_from(by_name._CUES),
    st.sampled_from(["", *by_name._ENDINGS]),
    st.lists(
        st.sampled_from(["s", '"', "'", "\\", "]", "**", " ", "\t", ":", "=", ">"]), max_size=6
    ),
    st.sampled_from([":", "=", "=>", ":="]),
)
def test_the_quick_test_for_named_secrets_misses_no_assignment(cue, ending, between, sign):
    text = f"{cue}{ending}{''.join(between)}{sign} x"
    assert by_name.may_name_a_secret(text) or not by_name._ASSIGNMENT.search(text)
