"""Many agents through Retinue and through its peers.

Each agent takes ten streamed turns: nine of 100 deltas and a `read` of 4 KB, then one of 200 deltas. The last reply
is held until every agent has asked for it, so that all are alive with a full history.
"""

import shutil
import subprocess
import sys
from functools import partial

from harness import HERE, INSTALLED, RETINUE, Cost, compare, lab

from retinue.testing import call


def command(name: str, url: str, agents: int, prompt: str) -> list[str]:
    if name == "retinue":
        return [RETINUE, "run", "--agent", "explore", "--max-concurrent", str(agents), "--json", *[prompt] * agents]
    if name == "retinue (shell)":
        return [RETINUE, "run", "--workspace", "scratch", "--max-concurrent", str(agents), *[prompt] * agents]
    if name == "retinue (library)":
        return [sys.executable, str(HERE / "with_library.py"), str(agents), prompt]
    if name.startswith("pi_"):  # Node looks for packages beside the script
        script = shutil.copy(HERE / f"peers/{name}.mjs", INSTALLED)
        return [f"{INSTALLED}/node/bin/node", str(script), url, str(agents), prompt]
    return [f"{INSTALLED}/peers/bin/python", f"{HERE}/peers/{name}.py", url, str(agents), prompt]


def measure(name: str, agents: int, turns: int = 10, api: str = "chat", *, tls: bool = False, **step: object) -> Cost:
    with lab(api, "[limits]\nmax_turns = 1000") as place:
        if tls:
            place.serve_tls()
        (place.work / "file.txt").write_text(("x" * 63 + "\n") * 64)
        model, read = place.model, call("read", path="file.txt") | {"filler": 100} | step
        prompt = "Go. " + model.script(*[read] * (turns - 1), {"filler": 200, "gate": "last"})

        def release() -> None:
            if model.stats["at:last"] == agents:
                model.open_gate("last")

        cost = place.measure(command(name, model.url, agents, prompt), release)
        whole_history = model.stats["request_bytes"] >= agents * 4096 * turns * (turns - 1) // 2
        if model.stats["requests"] != agents * turns or model.stats["rejected"] or not whole_history:
            raise RuntimeError(f"{name} did not do the work: {model.stats}")
        return cost


def fleet() -> None:
    names = "pi_core", "floor", "retinue", "retinue (library)"
    compare("256 agents, ten turns each", 3, {name: partial(measure, name, 256) for name in names})


def cold() -> None:
    names = "pi_core", "floor", "retinue", "retinue (library)"
    compare("One turn from a cold start", 15, {name: partial(measure, name, 1, 1) for name in names})


def peers() -> None:
    names = "pi_core", "pi_sdk", "openai_agents", "retinue"
    compare("256 agents, every peer", 1, {name: partial(measure, name, 256) for name in names})


def shapes() -> None:
    entrants = {
        f"256 agents, {api}": partial(measure, "retinue", 256, api=api) for api in ("chat", "responses", "messages")
    }
    entrants["256 agents, TLS"] = partial(measure, "retinue", 256, tls=True)
    entrants["64 agents, 10 ms a delta"] = partial(measure, "retinue", 64, pace=0.01)
    entrants["64 agents, a command a turn"] = partial(
        measure, "retinue (shell)", 64, **call("bash", command="cat file.txt")
    )
    entrants["1,000 agents"] = partial(measure, "retinue", 1000)
    entrants["one agent, 300 turns"] = partial(measure, "retinue", 1, 300)
    compare("Retinue on other shapes of work", 1, entrants)


def stalls() -> None:
    """The longest single step of the event loop, in CPU time, so that waiting for a core does not count."""
    for agents in 256, 1000:
        with lab() as place:
            (place.work / "file.txt").write_text(("x" * 63 + "\n") * 64)
            prompt = place.model.script(*[call("read", path="file.txt") | {"filler": 100}] * 9, {"filler": 200})
            argv = [sys.executable, HERE / "with_library.py", str(agents), prompt, "steps"]
            print(f"\nLongest steps with {agents} agents:", flush=True)
            subprocess.run(argv, cwd=place.work, env=place.env, check=True)
