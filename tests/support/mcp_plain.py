"""An MCP server on stdio with no SDK, so that it starts at once and can misbehave.

Its first argument is JSON: `tools` (names, or whole tools), `page`, `name` and `stubborn`. Each
start and each call is a line in the file `effects`. While a file `down` exists, it does not start.
"""

import json
import os
import signal
import sys
import threading
import time
from pathlib import Path

settings = json.loads(sys.argv[1])
writing = threading.Lock()


def whole(tool):
    return {"inputSchema": {"type": "object"}} | ({"name": tool} if isinstance(tool, str) else tool)


def note(effect):
    with Path("effects").open("a") as effects:
        effects.write(effect + "\n")


def send(**message):
    with writing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(number, params):
    name, arguments = params["name"], params.get("arguments", {})
    if "progress" in arguments:
        token = params["_meta"]["progressToken"]
        new_events = {
            "progressToken": token,
            "progress": 1,
            "total": 2,
            "message": arguments["progress"],
        }
        send(method="notifications/progress", params=new_events)
    note(name)
    while Path(f"hold {name}").exists():
        time.sleep(0.01)
    if "tools" in arguments:
        settings["tools"] = arguments["tools"]
        send(method="notifications/tools/list_changed")
    text = f"{settings.get('name', 'plain')} did {name}"
    text = f"It is {os.environ.get(arguments['variable'])}" if "variable" in arguments else text
    text = params["_meta"]["durable-agent/idempotency-key"] if name == "key" else text
    result = {"content": [{"type": "text", "text": text}], "isError": name == "fail"}
    send(id=number, **arguments.get("answer", {"result": result}))


if Path("down").exists():
    sys.exit(f"cannot log in with {os.environ.get('LOGIN')}")
with Path("pids").open("a") as pids:
    print(os.getpid(), file=pids)
if settings.get("stubborn"):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
for line in sys.stdin:
    request = json.loads(line)
    number, params = request.get("id"), request.get("params") or {}
    match request.get("method"):
        case "initialize":
            hello = {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {"listChanged": True}},
                "serverInfo": {"name": settings.get("name", "plain"), "version": "1"},
                "instructions": "Be brief.",
            }
            send(id=number, result=hello)
        case "tools/list":
            start = int(params.get("cursor", 0))
            end = start + settings.get("page", 100)
            more = {"nextCursor": str(end)} if end < len(settings["tools"]) else {}
            send(id=number, result={"tools": [*map(whole, settings["tools"][start:end])], **more})
        case "tools/call":
            threading.Thread(target=call, args=[number, params], daemon=True).start()
        case "notifications/cancelled":
            note("cancelled")
        case _ if number is not None:
            send(id=number, error={"code": -32601, "message": "Method not found"})
if settings.get("stubborn"):
    time.sleep(120)
