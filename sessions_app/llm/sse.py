"""Server-sent events, as bytes, so that the gateway can pass them on unchanged."""

import re
from collections.abc import Iterator

from sessions_app.errors import ModelError

MAX_EVENT_BYTES = 8 * 2**20
DONE = "[DONE]"
_BLANK_LINE = re.compile(rb"\n\r?\n|\r\r")


class EventSplitter:
    """Cuts a stream into server-sent events, keeping every byte."""

    def __init__(self) -> None:
        self.rest = bytearray()

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        searched = max(0, len(self.rest) - 3)
        self.rest += chunk
        while found := _BLANK_LINE.search(self.rest, searched):
            end, searched = found.end(), 0
            event = bytes(self.rest[:end])
            del self.rest[:end]
            yield event
        if len(self.rest) > MAX_EVENT_BYTES:
            raise ModelError(f"One streamed event passed the limit of {MAX_EVENT_BYTES >> 20} MB.")


def data_of(event: bytes) -> str:
    """Return the data of one event. A comment has none."""
    lines = event.removeprefix(b"\xef\xbb\xbf").splitlines()
    data = b"\n".join([line[5:] for line in lines if line[:5] == b"data:"])
    return data.decode(errors="replace").strip()
