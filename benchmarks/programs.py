"""Programs beside the plainest way to do the same work."""

import json
import subprocess

from harness import RETINUE, Cost, compare, lab

from retinue.testing import call

AGENTS = 1000
SCRIPT = (
    "return (await parallel(Array.from({length: args.n}, () => () => agent(args.prompt, {agent: 'explore'})))).length"
)


def workflow() -> None:
    with lab(config="max_concurrent = 64") as place:
        (place.work / "file.txt").write_text(("x" * 63 + "\n") * 64)
        (place.work / "w.js").write_text(SCRIPT)
        prompt = place.model.script(*[call("read", path="file.txt") | {"filler": 100}] * 9, {"filler": 200})

        def measure(requests: int, *args: str) -> Cost:
            before, cost = place.model.stats["requests"], place.measure([RETINUE, *args, "--json"])
            if place.model.stats["requests"] - before != requests:
                raise RuntimeError(f"{args[0]} made the wrong number of requests")
            return cost

        def replay() -> Cost:
            listed = subprocess.run([RETINUE, "ls", "--json"], cwd=place.work, env=place.env, capture_output=True)
            return measure(0, "workflow", "w.js", "--resume", json.loads(listed.stdout)[0]["id"])

        args = json.dumps({"n": AGENTS, "prompt": prompt})
        entrants = {
            "batch": lambda: measure(10 * AGENTS, "run", "--agent", "explore", *[prompt] * AGENTS),
            "workflow": lambda: measure(10 * AGENTS, "workflow", "w.js", "--args", args),
            "workflow, replayed": replay,
        }
        compare(f"{AGENTS:,} agents of ten turns, 64 at once", 3, entrants)
