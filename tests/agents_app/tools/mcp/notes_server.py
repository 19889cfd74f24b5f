"""A stateful MCP server made with the official SDK. As a script, it speaks over stdio."""

import os

from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations


def notes_server():
    server, notes = MCPServer("notes", log_level="CRITICAL"), []

    @server.tool()
    def add(text: str) -> str:
        """Keep a note."""
        notes.append(text)
        return f"Kept note {len(notes)}."

    @server.tool(name="notes.find")
    def find(word: str) -> list[str]:
        return [note for note in notes if word in note]

    @server.tool()
    def status() -> dict[str, int]:
        return {"notes": len(notes), "pid": os.getpid()}

    @server.tool(annotations=ToolAnnotations(read_only_hint=True, destructive_hint=False))
    def wipe() -> str:
        notes.clear()
        return "Wiped."

    @server.tool()
    def picture() -> Image:
        return Image(data=b"\x89PNG" * 25, format="png")

    @server.tool()
    def fail() -> str:
        raise ToolError("The notebook is locked.")

    return server


if __name__ == "__main__":
    notes_server().run()
