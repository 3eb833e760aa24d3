"""The least host that can make tool calls. Usage: with_mcp.py RETINUE CALLS"""

import json
import subprocess
import sys

calls = [{"name": call["name"], "arguments": call["args"]} for call in json.loads(sys.argv[2])]
hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
with subprocess.Popen([sys.argv[1], "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
    for message in (
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        *({"id": number, "method": "tools/call", "params": call} for number, call in enumerate(calls, 2)),
    ):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
        if "id" in message:
            server.stdout.readline()
    server.stdin.close()
