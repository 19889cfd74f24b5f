"""One running console for every test of real clients. Each test makes an agent of its own."""

import itertools
from contextlib import contextmanager

import pytest

from tests.support.console import HARNESS, Console
from tests.support.isolation import PROGRAMS, isolated

_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def running(tmp_path_factory):
    with Console(tmp_path_factory.mktemp("clients") / "home") as console:
        yield console.start()


@pytest.fixture
def live(running):
    yield running
    assert "Traceback" not in running.errors


@pytest.fixture
def external(live, model):
    """Make an external agent on the scripted model, and return its name."""

    def make(protocol, extra=""):
        name = f"coder{next(_numbers)}"
        server = f'protocol = "{protocol}", base_url = "{model.url}/v1", api_key = "the-consoles"'
        toml = f"""
            models.{name} = {{ {server}, model = "scripted" }}
            models.{name}-small = {{ {server}, model = "small" }}
            [agents.{name}]
            model = "{name}"
            external = true
            {extra.replace("NAME", name)}
        """
        live.post("/apply", {"toml": toml})
        return name

    return make


@pytest.fixture
def home(tmp_path):
    (tmp_path / "person").mkdir()
    return tmp_path / "person"


@pytest.fixture
def wrapped(live, home, needs):
    """Start `harness wrap` in isolation, and yield its process."""

    @contextmanager
    def start(agent, *command, flags=(), **options):
        if command[0] in ("claude", "codex"):
            needs((PROGRAMS / command[0]).exists(), "`npm ci --prefix .ci/clients`")
        whole = [*HARNESS, "wrap", *flags, agent, "--", *command]
        with isolated(whole, live, home, **options) as process:
            try:
                yield process
            finally:
                print((home / "output").read_text())

    return start
