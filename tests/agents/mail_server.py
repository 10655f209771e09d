"""An MCP server with one tool, `send`, which adds a line to the file that is named."""

import json
import sys
from pathlib import Path

SCHEMA = {"type": "object", "properties": {"to": {"type": "string"}}}
RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "mail", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "send", "description": "Sends mail", "inputSchema": SCHEMA}]},
    "tools/call": {"content": [{"type": "text", "text": "Sent."}]},
}

for line in sys.stdin:
    request = json.loads(line)
    if request.get("method") == "tools/call":
        with Path(sys.argv[1]).open("a", encoding="utf-8") as sent:
            print(request["params"]["arguments"]["to"], file=sent)
    if "id" in request:
        result = RESULTS.get(request["method"])
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply), flush=True)
