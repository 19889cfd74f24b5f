"""Keeps the simulated fleet in the data folder, and in step with the clock."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from harness_site.demo.simulation import Fleet

MAX_CATCH_UP_TICKS = 60

logger = logging.getLogger(__name__)


class World(BaseModel):
    fleet: Fleet = Field(default_factory=Fleet.opening)
    seconds_per_tick: float = 1
    ticked_at: float | None = None
    """None while time stands still, as it does from each start until the agent first looks."""

    def catch_up(self, now: float) -> None:
        if self.ticked_at is not None:
            ticks = int((now - self.ticked_at) // self.seconds_per_tick)
            self.fleet.advance(min(ticks, MAX_CATCH_UP_TICKS))
            self.ticked_at += ticks * self.seconds_per_tick

    def start_clock(self) -> None:
        self.ticked_at = self.ticked_at or time.time()

    def seconds(self, ticks: int) -> int:
        return round(ticks * self.seconds_per_tick)


def demo_folder() -> Path:
    folder = Path(settings.HARNESS_HOME, "demo")
    folder.mkdir(exist_ok=True)
    return folder


@contextmanager
def open_world(*, restarting: bool = False) -> Iterator[World]:
    """The world as it is now, to one caller at a time. Changes are kept unless it raises."""
    path = demo_folder() / "world.json"
    with FileLock(path.with_suffix(".lock")):
        world = _read(path)
        if restarting:
            world.ticked_at = None
        world.catch_up(time.time())
        yield world
        write_whole(path, world.model_dump_json())


def write_whole(path: Path, text: str) -> None:
    """Replace a file atomically, so that a crash leaves the old one, not half of the new."""
    temporary = path.with_suffix(".new")
    temporary.write_text(text, encoding="utf-8")
    temporary.replace(path)


def _read(path: Path) -> World:
    try:
        return World.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return World()
    except ValidationError:
        logger.warning("%s cannot be read, so the simulated fleet starts afresh.", path)
        return World()
