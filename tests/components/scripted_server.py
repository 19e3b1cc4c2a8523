"""An MCP server that misbehaves on request, and appends each line that it gets to a file.

Like the official Python SDK, it reads with universal newlines, so a carriage return ends a line.
"""

import base64
import io
import json
import os
import sys
from urllib.parse import quote

PAGES = {
    None: {"tools": [{"name": "secret"}], "nextCursor": ""},
    "": {"tools": [{"name": "echo", "x-new": 1.50}, {"name": "hidden"}], "nextCursor": "last"},
    "last": {"tools": [{"name": "hold"}], "ttlMs": 3600000, "cacheScope": "public"},
}
held = []


def write(line):
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()


def send(**message):
    write(json.dumps({**message, "jsonrpc": "2.0"}).encode())


def leak(request, member):
    if member == "names":
        return send(id=request, result={"names": sorted(os.environ)})
    token = os.environ["TOKEN"]
    encoded = [base64.b64encode(text.encode()).decode() for text in (token, f"user:{token}")]
    text = " ".join([token, quote(token, safe=""), *encoded])
    print(f"token: {text}", flush=True)
    print(f"token: {text}", file=sys.stderr, flush=True)
    send(method="notifications/message", params={"data": text})
    return send(id=request, **{member: {"message": text}})


def call(request, params):
    arguments = params.get("arguments") or {}
    match params["name"]:
        case "hold":
            held.append(request)
            send(method="notifications/progress", params={"progressToken": request, "progress": 1})
            return
        case "release":
            while held:
                send(id=held.pop(), result={"content": [], "released": True})
        case "big":
            text = "é" * (arguments["bytes"] // 2)
            message = {"result": {"content": [{"text": text}]}, "jsonrpc": "2.0", "id": request}
            write(json.dumps(message, ensure_ascii=False).encode())
            return
        case "say":
            for line in arguments["lines"]:
                write(line.replace("$ID", json.dumps(request)).encode("latin-1"))
            return
        case "ask":
            held.append(request)
            send(id=request, method="roots/list")
            return
        case "leak":
            leak(request, arguments["as"])
            return
        case "die":
            os._exit(3)
    send(id=request, result=arguments.get("result", {"content": [], "got": params}))


def main():
    with open(sys.argv[1], "a", encoding="utf-8", buffering=1) as seen:
        for line in io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8"):
            seen.write(line)
            message = json.loads(line)
            request, params = message.get("id"), message.get("params") or {}
            match message.get("method"):
                case None:
                    send(id=held.pop(), result={"content": [], "heard": message})
                case "initialize":
                    send(id=request, result={"capabilities": {"tools": {"listChanged": True}}})
                case "ping" if "env" in params:
                    send(id=request, result={"env": os.environ.get(params["env"])})
                case "subscriptions/listen" if "lasts" in params:
                    meta = {"io.modelcontextprotocol/subscriptionId": request}
                    send(method="notifications/subscriptions/acknowledged", params={"_meta": meta})
                case "tools/list":
                    send(id=request, result=PAGES[params.get("cursor")])
                case "tools/call":
                    call(request, params)
                case _ if request is not None:
                    send(id=request, result=params.get("result", {"got": params}))


main()
