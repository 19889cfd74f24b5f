"""The README and the manual, against the files, settings, commands and keys that they describe."""

import re
from pathlib import Path

import pytest
from django.core.management import get_commands

from agents_app.definition.agent import AgentDefinition, Budget
from agents_app.definition.monitors import Monitor
from agents_app.definition.notify import Subscription
from agents_app.definition.rules import EventTrigger, Rule
from agents_app.definition.tools import McpServer, ToolDefinition
from agents_app.definition.webhooks import Webhook
from agents_app.definition.whole_file import ModelEntry
from harness_site.cli import APPS
from sessions_app.log.payloads.limits import Limits

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)
FOLDERS = (*APPS, "benchmarks", "docs", "static", "templates", "tests", ".ci")

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each relative link."""
    for link in re.findall(r"\]\((?!\w+:)([^)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def paths(page):
    """Those in backticks. A module's bare name is in the folder of the path before it."""
    folder = None
    for code in re.findall(r"`([^`]+)`", prose(page)):
        if re.fullmatch(r"[\w.]+/[\w./-]*", code) and code.partition("/")[0] in FOLDERS:
            path = ROOT / code
            folder = path if code.endswith("/") else path.parent
            yield path
        elif folder and re.fullmatch(r"\w+\.py", code):
            yield folder / code


@every_page
def test_every_link_leads_to_a_file_and_a_heading_that_exist(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]

    assert broken == []


@every_page
def test_every_path_that_is_named_exists(page):
    assert [path for path in paths(page) if not path.exists()] == []


def test_every_page_can_be_reached_from_another():
    linked = {file for page in PAGES for file, _ in links(page) if file != page}

    assert {page.resolve() for page in PAGES[1:]} - linked == set()


def test_the_settings_in_the_manual_are_those_that_the_console_reads():
    source = "".join(file.read_text() for file in ROOT.glob("harness_site/settings/*.py"))
    read = set(re.findall(r'(?:env\.\w+\(\s*"|"HARNESS_)([A-Z_]+)"', source)) | {"HOME"}

    assert set(re.findall(r"HARNESS_([A-Z_]++)(?!\*)", MANUAL)) == read


def test_every_command_is_in_the_table_of_commands():
    page = (ROOT / "docs" / "operations.md").read_text()
    first_cells = "".join(re.findall(r"^\| `[a-z][^|]*", page, re.MULTILINE))
    commands = {name for name, app in get_commands().items() if app in APPS}

    assert set(re.findall(r"`([a-z]+)", first_cells)) == commands


def test_every_key_of_the_agent_file_is_named():
    tables = (ModelEntry, AgentDefinition, ToolDefinition, McpServer, Rule, EventTrigger)
    tables += (Monitor, Subscription, Webhook)
    keys = {f.alias or key for t in (*tables, Budget, Limits) for key, f in t.model_fields.items()}

    assert {key for key in keys if not re.search(rf"`{key}`|\b{key} = ", MANUAL)} == set()
