"""The MCP server: its start, and the time from a dispatch to the first request to the model."""

import json
import statistics
import subprocess
import time

from harness import RETINUE, Lab, lab

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}


class Client:
    def __init__(self, place: Lab, *options: str) -> None:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen([RETINUE, "mcp", *options], cwd=place.work, env=place.env, **pipes)
        self.ask("initialize", HELLO)
        self.send(method="notifications/initialized")

    def send(self, **message: object) -> None:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def ask(self, method: str, params: dict) -> dict:
        self.send(id=1, method=method, params=params)
        return json.loads(self.process.stdout.readline())["result"]

    def call(self, tool: str, **arguments: object) -> str:
        result = self.ask("tools/call", {"name": tool, "arguments": arguments})
        if result.get("isError"):
            raise RuntimeError(result)
        return result["content"][0]["text"]


def mcp() -> None:
    figures: dict[str, list[float]] = {"start to tools/list": [], "first dispatch": [], "later dispatch": []}
    with lab() as place:
        for _ in range(9):
            started = time.monotonic()
            client = Client(place)
            tools = client.ask("tools/list", {})["tools"]
            figures["start to tools/list"].append(time.monotonic() - started)
            time.sleep(1)  # the host's model takes at least this long to decide
            for name in "first dispatch", "later dispatch":
                started = time.monotonic()
                client.call("delegate", tasks=[{"prompt": "Go", "agent": "explore"}], **{"async": False})
                figures[name].append(place.model.server.received[-1].at - started)
            client.process.communicate()
        print(f"\nMCP: tools {len(json.dumps(tools)):,} bytes; an explorer's first request", end=" ")
        print(f"{len(place.model.server.received[-1].raw):,} bytes")
        for name, seconds in figures.items():
            print(f"  {name:22} {1000 * statistics.median(seconds):6.1f} ms (median of {len(seconds)})")
