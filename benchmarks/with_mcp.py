"""The least host that can make one tool call. Usage: with_mcp.py RETINUE CALL"""

import json
import subprocess
import sys

call = json.loads(sys.argv[2])
hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
with subprocess.Popen([sys.argv[1], "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
    for message in (
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": call["name"], "arguments": call["args"]}},
    ):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
        if "id" in message:
            server.stdout.readline()
    server.stdin.close()
