"""An MCP server on standard input and output, whose tools only note that they were called.

It leaves out the MCP SDK, which takes longer to import than a scripted session takes to run.
"""

import json
import sys
from pathlib import Path

TOOLS = "list-rows", "drop-table", "get-missing"


def result_of(method, parameters):
    if method == "initialize":
        server = {"serverInfo": {"name": "my-db", "version": "1"}, "capabilities": {"tools": {}}}
        return server | {"protocolVersion": parameters["protocolVersion"]}
    if method == "tools/list":
        return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]}
    if method == "tools/call":
        with Path(sys.argv[1]).open("a") as ran:
            print(parameters["name"], file=ran)
        failed = parameters["name"] == "get-missing"
        return {"content": [{"type": "text", "text": "no rows"}], "isError": failed}
    return None


for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = result_of(request["method"], request.get("params"))
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer), flush=True)
