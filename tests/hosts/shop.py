"""An MCP server on stdio with one tool, which notes each call in the file that it is given."""

import json
import sys

REFUND = {
    "name": "refund",
    "description": "Refund an order.",
    "inputSchema": {"type": "object", "properties": {"order": {"type": "string"}}},
}


def answer(method, params):
    if method == "initialize":
        result = {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "shop", "version": "1"},
        }
    elif method == "tools/list":
        result = {"tools": [REFUND]}
    elif method == "tools/call":
        order = params["arguments"]["order"]
        with open(sys.argv[1], "a") as refunds:
            print(order, file=refunds)
        result = {"content": [{"type": "text", "text": f"Refunded {order}"}]}
    else:
        return {"error": {"code": -32601, "message": "Method not found"}}
    return {"result": result}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        reply = answer(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
