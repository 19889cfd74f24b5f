"""An MCP server that can go wrong in every way. It needs no SDK, so it starts at once.

As a script it speaks over stdio, and reads its options from `faults.json` in its folder.
"""

import json
import os
import signal
import subprocess
import sys
import time
from itertools import repeat
from pathlib import Path

TOOLS = [
    "echo",
    "about",
    "hang",
    "wedge",
    "die",
    "endless_line",
    "endless_notes",
    "endless_pings",
    "refuse",
    "garble",
]
NOTE = {"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": 1}}
PING = {"jsonrpc": "2.0", "id": "p", "method": "ping"}


def replies(request, options):
    """Each is a message, or raw text. `...` stands for dying."""
    params = request.get("params", {})

    def answer(result):
        return [{"jsonrpc": "2.0", "id": request["id"], "result": result}]

    match request.get("method"), params.get("name"):
        case "initialize", _:
            info = {"name": "faulty", "version": "1"}
            basics = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
            return answer(basics | {"serverInfo": info})
        case "tools/list", _:
            plain = [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]
            tools, start = options.get("tools", plain), int(params.get("cursor", 0))
            has_more = options.get("endless_pages") or start + 4 < len(tools)
            more = {"nextCursor": str(start + 4)} if has_more else {}
            return answer({"tools": tools[start : start + 4]} | more)
        case "tools/call", "about":
            return answer(text(json.dumps({"cwd": str(Path.cwd()), "env": dict(os.environ)})))
        case "tools/call", "hang":
            return []
        case "tools/call", "wedge":
            time.sleep(600)
        case "tools/call", "die":
            return [...]
        case "tools/call", "endless_line":
            return repeat("x" * 65_536)
        case "tools/call", "endless_notes":
            return repeat(NOTE)
        case "tools/call", "endless_pings":
            return repeat(PING)
        case "tools/call", "refuse":
            error = {"code": -32602, "message": "Not today."}
            return [{"jsonrpc": "2.0", "id": request["id"], "error": error}]
        case "tools/call", "garble":
            return answer({"content": "not a list"})
        case "tools/call", name:
            arguments = params.get("arguments", {})
            return answer(arguments.get("result") or text(name * arguments.get("times", 1)))
    return []


def text(words):
    return {"content": [{"type": "text", "text": words}]}


def main():
    options = json.loads(Path("faults.json").read_text())
    pids = [os.getpid()]
    if options.get("stubborn"):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        pids.append(subprocess.Popen(["sleep", "600"]).pid)
    with Path("starts").open("a") as starts:
        print(*pids, file=starts)
    sys.stderr.write(os.path.expandvars(options.get("stderr", "")))
    sys.stderr.flush()
    if options.get("crash"):
        sys.exit(3)
    if options.get("mute"):
        time.sleep(600)

    print("A banner that is not JSON.", flush=True)
    for line in sys.stdin:
        for reply in replies(json.loads(line), options):
            if reply is ...:
                sys.exit("Out of cheese.")
            sys.stdout.write(reply if isinstance(reply, str) else json.dumps(reply) + "\r\n")
            sys.stdout.flush()
    if options.get("stubborn"):
        time.sleep(600)


if __name__ == "__main__":
    main()
